"""The probability of each arm given the covariates. Clipping has its one home here."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from itrshift.core.canonical import rounded
from itrshift.core.samples import Floats, Mask, Rows, Trial
from itrshift.scores.probability import fit_probability
from itrshift.scores.projection import Smooth

FLOOR = 0.01


@dataclass(frozen=True, eq=False)
class Propensity:
    """Each arm against the rest, normalised and clipped.

    Attributes:
        models: One probability model for each arm; with two arms, only the second's.
        floor: Each arm's lowest probability, (K,): ``FLOOR``, or a tenth of a rare arm's share.
    """

    models: list[Any]
    floor: Floats

    @property
    def held_out(self) -> Floats:
        """Probabilities at the training rows, (n, K), each fitted without its own cluster."""
        return self._clipped([model.held_out for model in self.models])

    def predict(self, X: Floats) -> Floats:
        """Probabilities at new rows, (n, K)."""
        return self._clipped([model.predict(X) for model in self.models])

    def on_floor(self, probabilities: Floats) -> Mask:
        """Which entries of a prediction were clipped, (n, K)."""
        return probabilities <= self.floor * (1 + 1e-9)

    def _clipped(self, columns: list[Floats]) -> Floats:
        raw = np.column_stack([1 - columns[0], columns[0]] if len(columns) == 1 else columns)
        raised = np.maximum(raw / raw.sum(axis=1, keepdims=True), self.floor)
        return raised / raised.sum(axis=1, keepdims=True)


def estimate_propensity(trial: Trial, seed: int | None = 0) -> Propensity:
    """Fit the probability of each arm given the covariates."""
    models = [
        fit_probability(
            trial.X, trial.arm == code, weight=trial.weight, groups=trial.groups, seed=seed or 0
        )
        for code in range(trial.n_arms == 2, trial.n_arms)
    ]
    shares = np.bincount(trial.arm, minlength=trial.n_arms) / len(trial)
    return Propensity(models, np.minimum(FLOOR, shares / 10))


def assigned_by_covariates(trial: Trial, seed: int | None) -> Trial:
    """Reweight a trial so that the arm depends on nothing but the covariates.

    A known propensity e may follow something else, such as the site. A regression of the outcome
    on covariates and arm would then be confounded. Weights e(x) / e, for any function e(x), undo
    that; with e(x) the regression of e on the covariates they stay as near 1 as they can.
    """
    known = trial.propensity
    if known is None or not np.ptp(known, axis=0).any():
        return trial
    rows = Rows(X=trial.X, weight=trial.weight)
    log_odds = np.log(known[:, 1:] / known[:, :1])
    fitted = [Smooth.fit(rows, column, seed or 0).out_of_bag for column in log_odds.T]
    explained = softmax(np.column_stack([np.zeros(len(trial)), *fitted]), axis=1)
    correction = (explained / known)[np.arange(len(trial)), trial.arm]
    return replace(trial, weight=rounded(trial.weight * correction), propensity=explained)
