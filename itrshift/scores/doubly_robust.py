"""Doubly robust scores, corrected for the arm received and for missing outcomes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from itrshift.core.lazy import on_first_use
from itrshift.core.samples import Floats, Mask, Trial
from itrshift.scores.probability import fit_probability
from itrshift.scores.propensity import Propensity, estimate_propensity

_RESPONSE_FLOOR = 0.02
# In smaller strata, a row's pull on its own stratum's mean would bias the scores.
_SMALLEST_CENTRED_STRATUM = 20


@dataclass(frozen=True, eq=False)
class Chances:
    """How likely each row was to be seen as it was.

    Attributes:
        propensity: Each arm's probability, (n, K).
        response: The probability that the outcome is recorded, given covariates and arm, (n,).
        clipped: Rows whose estimated propensity was clipped, (n,).
        unobserved: Arms that people like the row almost never have with an outcome, (n, K).
    """

    propensity: Floats
    response: Floats
    clipped: Mask
    unobserved: Mask

    def inverse(self, trial: Trial) -> Floats:
        """1 / P(own arm and a recorded outcome), and 0 where the outcome is missing, (n,)."""
        own = self.propensity[np.arange(len(trial)), trial.arm]
        return np.where(np.isnan(trial.y), 0.0, 1 / (own * self.response))


@dataclass(frozen=True, eq=False)
class Selection:
    """The models of who got which arm and whose outcome was recorded, fitted on first use."""

    trial: Trial
    seed: int

    def chances(self, rows: Trial | None = None) -> Chances:
        """For new rows of the same study, or else held-out for the training rows."""
        trial = self.trial if rows is None else rows
        propensity, response = trial.propensity, np.ones(len(trial))
        unobserved = np.zeros((len(trial), trial.n_arms), dtype=bool)
        if propensity is None:
            model = self._propensity
            propensity = model.held_out if rows is None else model.predict(rows.X)
            unobserved = model.on_floor(propensity)
        clipped = unobserved.sum(axis=1) > 0
        if (recorded := self._response) is not None:
            arms = np.eye(trial.n_arms)
            by_arm = np.column_stack([recorded.predict(_with_arm(trial, arm)) for arm in arms])
            floor = min(_RESPONSE_FLOOR, recorded.rate / 10)
            own = recorded.held_out if rows is None else by_arm[np.arange(len(trial)), trial.arm]
            response, unobserved = np.maximum(own, floor), unobserved | (by_arm <= floor)
        if trial.unfollowed is not None:
            unobserved = unobserved | trial.unfollowed[:, None]
        return Chances(propensity, response, clipped, unobserved)

    @on_first_use
    def _propensity(self) -> Propensity:
        return estimate_propensity(self.trial, self.seed)

    @on_first_use
    def _response(self) -> Any:
        trial, recorded = self.trial, ~np.isnan(self.trial.y)
        if recorded.all():
            return None
        X = _with_arm(trial, np.eye(trial.n_arms)[trial.arm])
        return fit_probability(
            X, recorded, weight=trial.weight, groups=trial.groups, seed=self.seed
        )


def doubly_robust_scores(trial: Trial, arm_means: Floats, chances: Chances) -> Floats:
    """Scores whose expectation given x is each arm's mean outcome, (n, K).

    score_k = m_k(x) + 1[arm = k, outcome recorded] (y - m_k(x)) / (P(k | x) P(recorded | x, k))
    """
    rows = np.arange(len(trial))
    scores = arm_means + _stratum_offsets(trial, trial.y - arm_means[rows, trial.arm])[:, None]
    residual = np.nan_to_num(trial.y - scores[rows, trial.arm])
    scores[rows, trial.arm] += residual * chances.inverse(trial)
    return scores


def _stratum_offsets(trial: Trial, residual: Floats) -> Floats:
    """What a stratum's rows share cancels between arms, so it must not count as noise."""
    if trial.strata is None:
        return np.zeros(len(trial))
    sizes = np.bincount(trial.strata, ~np.isnan(residual))
    means = np.bincount(trial.strata, np.nan_to_num(residual)) / np.maximum(sizes, 1)
    return np.where(sizes >= _SMALLEST_CENTRED_STRATUM, means, 0.0)[trial.strata]


def _with_arm(trial: Trial, indicators: Floats) -> Floats:
    return np.hstack([trial.X, np.broadcast_to(indicators, (len(trial), trial.n_arms))])
