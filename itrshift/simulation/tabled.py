"""Designs built on a table of real covariates with simulated outcomes: IHDP and ACIC 2016."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats
from itrshift.simulation.design import Design
from itrshift.simulation.truth import Population

# A row is its covariates and then these.
_TREATED, _MU0, _MU1 = -3, -2, -1


def ihdp(folder: str | Path, replication: int, cost: float = 0.0) -> Design:
    """Hill's (2011) 747 infants, with a target that leans to low ``x1`` and high ``x5``.

    Args:
        folder: Holds ``ihdp/covariates.csv`` and ``ihdp/outcomes.npz``.
        replication: Whose response surface to use, from 1. The N(0, 1) noise is drawn afresh.
        cost: Taken off each treated outcome. Without one, nearly everyone gains from treatment.
    """
    table = pd.read_csv(_existing(folder, "ihdp/covariates.csv"))
    with np.load(_existing(folder, "ihdp/outcomes.npz")) as outcomes:
        mu0, mu1 = (outcomes[name][:, replication - 1] for name in ("mu0", "mu1"))
    rows = np.column_stack([table.drop(columns="treatment"), table["treatment"], mu0, mu1 - cost])
    lean = -0.9 - 0.9 * table["x1"] + 0.5 * table["x5"]
    return _split_design(rows, expit(lean.to_numpy()), n_source=500, n_target=200)


def acic2016(folder: str | Path, instance: int) -> Design:
    """Dorie et al.'s (2019) 4,802 births, with a target that leans to high ``x_1`` and ``x_6``.

    Args:
        folder: Holds ``acic2016/x.csv`` and ``acic2016/zymu_<instance>.csv``.
        instance: Whose treatments and surfaces to use. Its residuals are resampled as noise.
    """
    table = pd.read_csv(_existing(folder, "acic2016/x.csv"))
    truth = pd.read_csv(_existing(folder, f"acic2016/zymu_{instance}.csv"))
    X = pd.get_dummies(table, drop_first=True, dtype=float)
    residuals = np.r_[truth["y0"] - truth["mu0"], truth["y1"] - truth["mu1"]]
    residuals -= residuals.mean()
    lean = -0.5 + (table["x_1"] - 25) / 6 + (table["x_6"] - 130) / 60
    return _split_design(
        np.column_stack([X, truth[["z", "mu0", "mu1"]]]),
        expit(lean.to_numpy()),
        n_source=1500,
        n_target=500,
        outcome=lambda rng, mean, rows: mean + rng.choice(residuals, len(mean)),
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class _SplitDesign(Design):
    """Each replicate sends every row to one side by its own chance, so no row is seen twice.

    ``n_source`` and ``n_target`` are upper limits. The truth is the whole table, weighted by each
    row's chance of being in the target.
    """

    table: Floats
    target_chance: Floats

    def _rows(
        self, source_rng: np.random.Generator, target_rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        order = source_rng.permutation(len(self.table))
        in_target = source_rng.random(len(order)) < self.target_chance[order]
        source, target = order[~in_target][: self.n_source], order[in_target][: self.n_target]
        return self.table[source], self.table[target]

    def _population(self) -> Population:
        share = self.target_chance / self.target_chance.sum()
        return Population(self._observed(self.table), self._at("effect", self.table), share)


def _split_design(table: Floats, target_chance: Floats, **others: Any) -> Design:
    source_share = (1 - target_chance) / np.sum(1 - target_chance)
    return _SplitDesign(
        table=table,
        target_chance=target_chance,
        source=lambda rng, n: rng.choice(table, n, replace=False, p=source_share),
        effect=lambda rows: rows[:, _MU1] - rows[:, _MU0],
        baseline=lambda rows: (rows[:, _MU1] + rows[:, _MU0]) / 2,
        # Each row keeps the arm that it has in the table.
        propensity=lambda rows: rows[:, _TREATED],
        randomised=False,
        observe=lambda rows: rows[:, :_TREATED],
        **others,
    )


def _existing(folder: str | Path, name: str) -> Path:
    path = Path(folder) / name
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the data folder that holds {name}.")
    return path
