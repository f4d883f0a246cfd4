"""The probability of each arm, where it is not known. Clipping has its one home here."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from itrshift.core.samples import Floats, Mask, Trial
from itrshift.scores.probability import fit_probability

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

    def was_clipped(self, probabilities: Floats) -> Mask:
        """Which rows of a prediction sit on the floor."""
        return (probabilities <= self.floor * (1 + 1e-9)).any(axis=1)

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
