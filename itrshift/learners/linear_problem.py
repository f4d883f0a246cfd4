"""The reward of a linear rule on a set of rows, and its exact maximum along a line.

A rule is an array of coefficients, (1 + q, K): the intercepts, then a row for each design column.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from itrshift.core.estimate import effective_size
from itrshift.core.lazy import on_first_use
from itrshift.core.samples import Floats, Ints
from itrshift.learners.budget import SHARE_SLACK

# Scores have an SD near 1 and come from float32 columns: closer than this, they are tied.
_ROUNDING = 2e-6


@dataclass(frozen=True, eq=False)
class Candidate:
    """A rule that meets the budget, the covariates that it uses, and what it does on each row."""

    coefficients: Floats
    terms: Ints
    arm: Ints
    earned: Floats

    @on_first_use
    def value(self) -> float:
        """The total reward."""
        return float(self.earned.sum())


@dataclass(frozen=True, eq=False)
class Payoff:
    """What is gained and spent on each row.

    Attributes:
        reward: (K, n), with row weights multiplied in.
        share: The share of the population that each row stands for, (n,).
        budget: The largest total share that may leave control, or None.
    """

    reward: Floats
    share: Floats
    budget: float | None

    def best_step(
        self, scores: Floats, arm: int, direction: Floats | None = None, rounding: float = _ROUNDING
    ) -> float:
        """The t for which adding ``t * direction`` to one arm's scores earns most, exactly.

        Each row changes its arm at one t, so one sort gives the reward between all such points.
        The answer is midway between two of them, and is 0 if no t meets the budget.

        Args:
            scores: (K, n).
            arm: The arm whose scores move.
            direction: (n,), or None for the intercept.
            rounding: Points closer than this are not separated.
        """
        rival, rival_score = best_arm(scores, without=arm)
        margin = scores[arm] - rival_score
        gain = self.reward[arm] - self.reward[rival, np.arange(len(rival))]
        cost = self.share * (int(arm > 0) - (rival > 0))
        spent = self.share @ (rival > 0)
        if direction is None:
            points = -margin
        else:
            moves = np.abs(direction) > _ROUNDING
            spent += cost @ np.where(moves, direction < 0, margin > 0)
            if not moves.any():
                return 0.0
            sign = np.sign(direction[moves])
            points = -margin[moves] / direction[moves]
            gain, cost = sign * gain[moves], sign * cost[moves]
        order = np.argsort(points)
        points = points[order]
        value = np.concatenate([[0.0], np.cumsum(gain[order])])
        value[1:-1][points[1:] - points[:-1] <= rounding] = -np.inf
        if self.budget is not None:
            spending = spent + np.concatenate([[0.0], np.cumsum(cost[order])])
            value[spending > self.budget + SHARE_SLACK] = -np.inf
        if np.isinf(best := value.max()):
            return 0.0
        edges = np.concatenate([[-np.inf], points, [np.inf]])
        ties = np.flatnonzero(value >= best - 1e-11)
        gap = ties[np.maximum(edges[ties], -edges[ties + 1]).argmin()]
        if gap == 0:
            return min(float(points[0]) - 1, 0.0)
        if gap == len(points):
            return max(float(points[-1]) + 1, 0.0)
        return float(edges[gap] + edges[gap + 1]) / 2


@dataclass(frozen=True, eq=False)
class Problem(Payoff):
    """A payoff with the rows' design columns.

    Attributes:
        columns: The design matrix, transposed: float32, (q, n).
        covariate_of: The covariate behind each column, (q,), numbered from 0.
    """

    columns: Floats
    covariate_of: Ints

    @on_first_use
    def size(self) -> float:
        """The effective number of rows."""
        return effective_size(self.share)

    @on_first_use
    def n_covariates(self) -> int:
        """The number of covariates."""
        return int(self.covariate_of.max(initial=-1)) + 1

    @on_first_use
    def mean(self) -> Floats:
        """The columns' weighted means."""
        return self.columns @ self.share

    @on_first_use
    def covariance(self) -> Floats:
        """The columns' weighted covariance, (q, q)."""
        scaled = (self.columns - self.mean[:, None]) * np.sqrt(self.share)
        return scaled @ scaled.T

    def columns_of(self, terms: Ints) -> Ints:
        """The columns of some covariates."""
        wanted = np.zeros(self.n_covariates, dtype=bool)
        wanted[terms] = True
        return np.flatnonzero(wanted[self.covariate_of])

    def scores(self, coefficients: Floats) -> Floats:
        """Each arm's score, (K, n)."""
        used = np.flatnonzero(coefficients[1:].any(axis=1))
        return coefficients[0][:, None] + coefficients[1 + used].T @ self.columns[used].astype(
            float
        )

    def settled(self, coefficients: Floats) -> Candidate:
        """The rule with these slopes and the best intercepts, one at a time, within the budget."""
        coefficients, scores = coefficients.copy(), self.scores(coefficients)
        n_arms = len(scores)
        # Control comes first, because its intercept can always meet the budget.
        for arm in [0] if n_arms == 2 else [*range(n_arms), 0]:
            step = self.best_step(scores, arm)
            scores[arm] += step
            coefficients[0, arm] += step
        chosen = best_arm(scores)[0]
        terms = np.unique(self.covariate_of[coefficients[1:].any(axis=1)])
        return Candidate(coefficients, terms, chosen, self.reward[chosen, np.arange(len(chosen))])

    def polished(self, rule: Candidate, sweeps: int, rng: np.random.Generator) -> Candidate:
        """Climb by exact line searches, along each column in use and along random mixtures."""
        used = np.concatenate([[0], 1 + self.columns_of(rule.terms)])
        matrix = np.vstack([np.ones(len(self.share)), self.columns[used[1:] - 1]])
        coefficients, scores = rule.coefficients.copy(), self.scores(rule.coefficients)
        for sweep in range(sweeps):
            lines = rng.normal(size=(len(used),) * 2) if sweep else np.eye(len(used))
            for line in lines:
                direction = line @ matrix
                for arm in range(len(scores)) if len(scores) > 2 else [1]:
                    step = self.best_step(scores, arm, direction)
                    scores[arm] += step * direction
                    coefficients[used, arm] += step * line
        return self.settled(self.normalised(coefficients))

    def normalised(self, coefficients: Floats) -> Floats:
        """The same rule, with control's entries 0 and slopes of length 1."""
        relative = coefficients - coefficients[:, :1]
        return relative / (np.linalg.norm(relative[1:]) or 1.0)

    def thinned(self, most: int, rng: np.random.Generator) -> Self:
        """A smaller problem with the same expected totals."""
        rows, factor = thin(self.share, np.ptp(self.reward, axis=0), most, rng)
        if len(rows) == len(self.share):
            return self
        share = self.share[rows] * factor
        return replace(
            self,
            reward=np.ascontiguousarray(self.reward[:, rows] * factor),
            share=share / share.sum(),
            columns=np.ascontiguousarray(self.columns[:, rows]),
        )


def best_arm(scores: Floats, without: int | None = None) -> tuple[Ints, Floats]:
    """Each row's first best arm and its score. Far quicker than argmax down a few long rows."""
    first, *others = (arm for arm in range(len(scores)) if arm != without)
    chosen, best = np.full(scores.shape[1], first), scores[first]
    for arm in others:
        chosen = np.where(scores[arm] > best, arm, chosen)
        best = np.maximum(best, scores[arm])
    return chosen, best


def thin(weight: Floats, stake: Floats, most: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Draw at most about ``most`` rows, favouring a large weight or stake, and none of weight 0.

    Returns:
        The rows, and the inverse of each one's chance of being drawn.
    """
    rows = np.flatnonzero(weight > 0)
    if len(rows) <= most:
        return rows, np.ones(len(rows))
    importance = weight / weight.sum() + stake / (stake.sum() or 1.0)
    # Priority sampling (Duffield, Lund and Thorup 2007).
    priority = importance / (1 - rng.random(len(weight)))
    cutoff = np.partition(priority, -most - 1)[-most - 1]
    rows = np.flatnonzero(priority > cutoff)
    return rows, np.maximum(cutoff / importance[rows], 1.0)
