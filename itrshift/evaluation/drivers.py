"""Which covariates drive the effect, and which the shift."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.estimate import root_mean_square
from itrshift.core.samples import Floats, Rows
from itrshift.core.seeds import generator
from itrshift.data.schema import Schema
from itrshift.scores.arm_means import ArmMeans
from itrshift.scores.shift import Shift

_ROWS = 300


@dataclass(frozen=True, eq=False)
class Predictors:
    """One fold's fitted models, and rows in random order that represent the target."""

    means: ArmMeans
    shift: Shift | None
    reference: Rows


def driver_table(predictors: Predictors, schema: Schema, seed: int) -> pd.DataFrame:
    """How far the fitted effect, and the log density ratio, move when a covariate is shuffled.

    Each figure is sqrt(mean squared change / 2) over the target, which for an additive model is
    the standard deviation of that covariate's own term.
    """
    rows = predictors.reference.take(np.arange(min(len(predictors.reference), _ROWS)))
    rng = generator(seed, "drivers")
    donors = rng.choice(len(rows), len(rows), p=rows.weight / rows.weight.sum())

    def fitted(X: Floats) -> tuple[Floats, Floats]:
        means, shift = predictors.means.given_shared(X), predictors.shift
        log_ratio = np.zeros(len(X)) if shift is None else np.log(shift.ratio(X))
        return means[:, 1:] - means[:, :1], log_ratio[:, None]

    def movement(name: str) -> list[float]:
        shuffled, features = rows.X.copy(), schema.features_of([name])
        shuffled[:, features] = rows.X[:, features][donors]
        changes = (after - before for after, before in zip(fitted(shuffled), intact, strict=True))
        return [root_mean_square(change * root_weight) / np.sqrt(2) for change in changes]

    root_weight = np.sqrt(rows.weight / rows.weight.mean())[:, None]
    intact = fitted(rows.X)
    table = pd.DataFrame(
        [movement(name) for name in schema.names],
        index=pd.Index(schema.names, name="covariate"),
        columns=["effect", "shift"],
    )
    return table.sort_values(["effect", "shift"], ascending=False)
