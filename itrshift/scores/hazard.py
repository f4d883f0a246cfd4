"""Hazards on a grid of steps, for events and for censoring alike.

A row is at risk from step 0 to its ``last`` step (-1 for never), and may have ``ended`` there.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from itrshift.core.samples import Floats, Ints, Mask, Trial
from itrshift.scores.probability import fit_probability

_MOST_EPOCHS = 4
_ENDINGS_PER_EPOCH = 40
_FEWEST_ENDINGS = 10
_STEEPEST_SLOPE = 2.5
_WIDEST_LOG_RISK = 8.0


@dataclass(frozen=True, kw_only=True, eq=False)
class Spells(Trial):
    """Rows with the step at which each leaves the risk set.

    Attributes:
        last: The last step at risk, (n,).
        ended: Whether the row ended at that step, (n,).
        n_steps: The number of steps.
    """

    last: Ints
    ended: Mask
    n_steps: int

    def totals(self, values: Floats) -> tuple[Floats, Floats]:
        """By step, the weighted sum of values over rows that end, and over rows at risk."""
        weighted = self.weight * values
        ending, leaving = (
            np.bincount(self.last + 1, mass, self.n_steps + 1)[1:].astype(np.float64)
            for mass in (weighted * self.ended, weighted)
        )
        return ending, np.cumsum(leaving[::-1])[::-1]

    def exposure(self, risk: Floats) -> Floats:
        """The total risk by step. Those who end count for half of it, much as in Efron's ties."""
        ending, at_risk = self.totals(risk)
        return np.maximum(at_risk - ending / 2, 1e-300)


@dataclass(frozen=True, eq=False)
class Hazard:
    """P(no ending at step k | at risk) = exp(-baseline[k] * exp(slope[k] * score)).

    The slope may change a few times, so hazards need not be proportional throughout. With a
    constant score this is Kaplan and Meier's estimate.
    """

    baseline: Floats
    slope: Floats

    @classmethod
    def fit(cls, spells: Spells, score: Floats) -> Self:
        """Fit to one arm."""
        slope = _slopes(spells, score)
        ending, at_risk = spells.totals(np.ones(len(spells)))
        baseline = np.zeros(spells.n_steps)
        risks = {value: np.exp(value * score) for value in np.unique(slope)}
        for step in np.flatnonzero(ending):
            rows = spells.last >= step
            risk, share = risks[slope[step]][rows], spells.weight[rows] / at_risk[step]
            wanted = -np.log(max(1 - ending[step] / at_risk[step], 1e-12))
            baseline[step] = wanted / (share @ risk)
            # That expects as many endings as there were only if they are few.
            for _ in range(5 if wanted > 0.03 else 0):
                baseline[step] *= wanted / -np.log(share @ np.exp(-baseline[step] * risk))
        return cls(baseline, slope)

    def survival(self, score: Floats) -> Floats:
        """The chance of passing each step, having reached it; (steps, n)."""
        return np.exp(-self.baseline[:, None] * np.exp(self.slope[:, None] * score))


def log_risk(spells: Spells, seed: int) -> Floats:
    """Each row's log relative hazard, given covariates and arm, fitted without its cluster; (n,).

    A relative hazard is the ratio of two densities: of the rows that end, and of all rows weighted
    by their cumulative baseline hazard. So a classifier of one against the other finds it.
    """
    score = np.zeros(len(spells))
    if spells.ended.sum() < _FEWEST_ENDINGS:
        return score
    rows = np.r_[np.arange(len(spells)), np.flatnonzero(spells.ended)]
    features = np.column_stack([spells.X, np.eye(spells.n_arms)[spells.arm, 1:]])[rows]
    groups = rows if spells.groups is None else spells.groups[rows]
    is_ending = np.arange(len(rows)) >= len(spells)
    # The first baseline ignores that the riskiest rows leave first, and the second corrects it.
    for _ in range(2):
        mass = np.r_[_cumulative_baseline(spells, score), np.ones(spells.ended.sum())]
        weight = mass * spells.weight[rows]
        if not weight.any():
            break
        model = fit_probability(features, is_ending, weight=weight, groups=groups, seed=seed)
        if model.is_constant:
            break
        score = logit(model.held_out[: len(spells)]).clip(-_WIDEST_LOG_RISK, _WIDEST_LOG_RISK)
    return score


def _cumulative_baseline(spells: Spells, score: Floats) -> Floats:
    """Breslow's estimate, within each row's arm, up to the time when the row leaves."""
    cumulative = np.empty(len(spells))
    for arm in np.unique(spells.arm):
        rows = spells.arm == arm
        own = spells.take(rows)
        steps = np.r_[0, own.totals(np.ones(len(own)))[0] / own.exposure(np.exp(score[rows]))]
        cumulative[rows] = np.cumsum(steps)[own.last + 1] - own.ended * steps[own.last + 1] / 2
    return cumulative


def _slopes(spells: Spells, score: Floats) -> Floats:
    """Cox's slope on the score, within each of a few epochs that share the endings equally."""
    counts = np.bincount(spells.last[spells.ended], minlength=spells.n_steps)
    n_epochs = min(counts.sum() // _ENDINGS_PER_EPOCH, _MOST_EPOCHS)
    slope = np.ones(spells.n_steps)
    if n_epochs == 0 or np.ptp(score) == 0:
        return slope
    epoch = ((np.cumsum(counts) - counts / 2) * n_epochs // counts.sum()).clip(max=n_epochs - 1)
    ending, ending_score = spells.totals(np.ones(len(spells)))[0], spells.totals(score)[0]

    def loss(value: float, steps: Mask) -> float:
        by_step = ending * np.log(spells.exposure(np.exp(value * score))) - value * ending_score
        return float(by_step[steps].sum())

    # Never negative: held-out scores of pure noise are anti-correlated with their own outcomes.
    search = {"bounds": (0, _STEEPEST_SLOPE), "options": {"xatol": 0.01}}
    for number in np.unique(epoch):
        slope[epoch == number] = minimize_scalar(loss, args=(epoch == number,), **search).x
    return slope
