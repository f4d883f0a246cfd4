"""Which covariates drive the effect, and which the shift."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.estimate import root_mean_square
from itrshift.core.parallel import row_blocks
from itrshift.core.samples import Floats, Rows
from itrshift.core.seeds import generator
from itrshift.data.schema import Schema
from itrshift.scores.arm_means import ArmMeans
from itrshift.scores.shift import Shift

_ROWS = 300
_SCREENING_ROWS = 25
_LEADERS = 20


@dataclass(frozen=True, eq=False)
class Predictors:
    """One fold's fitted models, and rows in random order that represent the target."""

    means: ArmMeans
    shift: Shift | None
    reference: Rows


def driver_table(predictors: Predictors, schema: Schema, seed: int) -> pd.DataFrame:
    """How far the fitted effect, and the log density ratio, move when a covariate is shuffled.

    Each figure is sqrt(mean squared change / 2) over the target, which for an additive model is
    the standard deviation of that covariate's own term. Of many covariates, a few rows pick out
    the leaders, and only those are measured closely.
    """
    many = len(schema.names) > 2 * _LEADERS
    table = _movements(predictors, schema, schema.names, _SCREENING_ROWS if many else _ROWS, seed)
    if many:
        leaders = table.nlargest(_LEADERS, "effect").index.union(
            table.nlargest(_LEADERS, "shift").index
        )
        table.update(_movements(predictors, schema, list(leaders), _ROWS, seed))
    return table.sort_values(["effect", "shift"], ascending=False)


def _movements(
    predictors: Predictors, schema: Schema, names: Sequence[str], n_rows: int, seed: int
) -> pd.DataFrame:
    reference, shift = predictors.reference, predictors.shift
    rows = reference.take(slice(n_rows))
    donors = generator(seed, "drivers").choice(
        len(reference), len(rows), p=reference.weight / reference.weight.sum()
    )
    root_weight = np.sqrt(rows.weight / (rows.weight.mean() or 1.0))[:, None]

    def fitted(X: Floats) -> tuple[Floats, Floats]:
        means = predictors.means.given_shared(X)
        log_ratio = np.zeros(len(X)) if shift is None else np.log(shift.ratio(X))
        return means[:, 1:] - means[:, :1], log_ratio[:, None]

    def movements(block: slice) -> Floats:
        # The first copy stays intact.
        copies = np.tile(rows.X, (1 + len(names[block]), 1, 1))
        for copy, name in zip(copies[1:], names[block], strict=True):
            features = schema.features_of([name])
            copy[:, features] = reference.X[donors[:, None], features]
        answers = (a.reshape(len(copies), len(rows), -1) for a in fitted(np.vstack(list(copies))))
        sizes = [[root_mean_square((b - a[0]) * root_weight) for b in a[1:]] for a in answers]
        return np.transpose(sizes) / np.sqrt(2)

    found = np.vstack([movements(block) for block in row_blocks(len(names), rows.X.size // 8)])
    return pd.DataFrame(found, pd.Index(names, name="covariate"), ["effect", "shift"])
