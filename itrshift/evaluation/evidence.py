"""The doubly robust transport estimator, which every reported number goes through.

For a choice h(x) of arms, with arm means m, doubly robust scores G and density ratio w:

    estimate = mean over the target of h.m  +  w-weighted mean over the source of h.(G - m)

The two means are independent, so their variances add. It is consistent if m is right, or if both
w and the propensity are.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Literal

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.estimate import (
    Estimate,
    Variance,
    effective_size,
    root_mean_square,
    weighted_mean,
)
from itrshift.core.samples import Floats, Mask, Moments, Rows, Trial

Using = Literal["source", "trial", "pooled"]


@dataclass(frozen=True, eq=False)
class Paired:
    """An array for the source rows and its like for the target rows.

    Where the target has no rows of its own, the source's stand in for them.
    """

    source: Floats
    target: Floats

    def __sub__(self, other: "Paired") -> "Paired":
        return Paired(self.source - other.source, self.target - other.target)


@dataclass(frozen=True, eq=False)
class Gaps:
    """Where the fitted means are extrapolation that no residual can check.

    Attributes:
        outside: Target rows unlike any source row, (m,).
        unobserved: Arms that people like a source row almost never have with an outcome, (n, K).
    """

    outside: Mask
    unobserved: Mask


@dataclass(frozen=True, eq=False)
class Evidence:
    """Each row's terms, none from a model that saw the row.

    Attributes:
        source: The source rows.
        target: The target.
        ratio: w at the source rows, (n,).
        scores: G at the source rows, (n, K).
        means: m given the shared features, (n, K) and (m, K).
        target_scores: G from the target's own trial, (m, K), or None.
        propensity: Each arm's probability at the source rows, (n, K), for diagnostics.
        gaps: Where the source has nothing to say, if that is to widen the intervals.
    """

    source: Trial
    target: Rows | Moments | None
    ratio: Floats
    scores: Floats
    means: Paired
    target_scores: Floats | None = None
    propensity: Floats | None = None
    gaps: Gaps | None = None

    @property
    def source_weight(self) -> Floats:
        """Weights that make the source look like the target, (n,)."""
        return self.ratio * self.source.weight

    @property
    def target_weight(self) -> Floats:
        """The weights of the rows that represent the target."""
        return self.target.weight if isinstance(self.target, Rows) else self.source_weight

    def everyone(self, arm: int, share: float = 1.0) -> Paired:
        """The choice that gives an arm to a random share of all rows, and control to the rest."""
        n_arms = self.source.n_arms
        row = share * np.eye(n_arms)[arm] + (1 - share) * np.eye(n_arms)[0]
        means = self.means
        return Paired(
            np.broadcast_to(row, means.source.shape), np.broadcast_to(row, means.target.shape)
        )

    def mean(
        self,
        choice: Paired,
        *,
        less: Floats | None = None,
        among: Paired | None = None,
        using: Using = "source",
    ) -> Estimate:
        """The target's mean of sum_k h_k(x) (outcome under arm k - less_k).

        Args:
            choice: h, (n, K) and (m, K): each arm's probability, or a difference of two such.
            less: What to take off each arm's outcome, such as its cost, (K,).
            among: How far each row belongs to a subgroup, to which the mean is then confined.
            using: Whose outcomes to use: the source's, the target trial's, or both.
        """
        less = np.zeros(self.source.n_arms) if less is None else less
        if not isinstance(self.target, Rows):
            values = _dot(choice.source, self.scores - less)
            value, variances = self._source_mean(values, None if among is None else among.source)
            return Estimate.of(value, *variances, self._extrapolation(choice, among))
        fitted = _dot(choice.target, self.means.target - less)
        weight = self.target.weight if among is None else self.target.weight * among.target
        from_source, source_variance = self._source_correction(choice, among)
        share = 1.0
        from_target: Floats = np.zeros(len(fitted))
        if using != "source":
            from_target = self._target_residuals(choice)
            target_se = weighted_mean(from_target, weight, self.target.groups)[1].se
            total = np.hypot(target_se, source_variance.se)
            share = (target_se / total) ** 2 if using == "pooled" and total > 0 else 0.0
        value, variance = weighted_mean(
            fitted + (1 - share) * from_target, weight, self.target.groups
        )
        doubts = (source_variance, self._extrapolation(choice, among))
        return Estimate.of(value + share * from_source, variance, *(d.times(share) for d in doubts))

    def contrast_shift(self, choice: Paired) -> Estimate:
        """What the target's trial shows along h, less what the source implies. 0 if they agree."""
        residuals = self._target_residuals(choice)
        assert isinstance(self.target, Rows)
        own, own_variance = weighted_mean(residuals, self.target.weight, self.target.groups)
        implied, implied_variance = self._source_correction(choice, None)
        return Estimate.of(own - implied, own_variance, implied_variance)

    def _source_correction(self, choice: Paired, among: Paired | None) -> tuple[float, Variance]:
        residuals = _dot(choice.source, self.scores - self.means.source)
        weight = self.source_weight if among is None else self.source_weight * among.source
        return weighted_mean(residuals, weight, self.source.groups)

    def _target_residuals(self, choice: Paired) -> Floats:
        if self.target_scores is None:
            raise InputError(
                "This needs the target's own trial: pass X_target=Target(X, y=..., treatment=...)."
            )
        return _dot(choice.target, self.target_scores - self.means.target)

    def _source_mean(self, values: Floats, member: Floats | None) -> tuple[float, list[Variance]]:
        weight = self.source_weight
        member = np.ones(len(values)) if member is None else member
        value, variance = weighted_mean(values, weight * member, self.source.groups)
        if not isinstance(self.target, Moments):
            return value, [variance]
        # Balancing fixes the means of g, so only what g leaves unexplained is the source's noise.
        # What g does explain carries the noise of the published means instead.
        influence = member * (values - value) / np.average(member, weights=weight)
        g = self.target.source - np.average(self.target.source, axis=0, weights=weight)
        g /= np.maximum(np.abs(g).max(axis=0), np.finfo(float).tiny)
        root = np.sqrt(weight)
        slopes, _, rank, _ = np.linalg.lstsq(g * root[:, None], influence * root)
        explained = g @ slopes
        size = effective_size(weight)
        unexplained = weighted_mean(influence - explained, weight, self.source.groups)[1]
        published = np.sqrt(np.average(explained**2, weights=weight) / self.target.size)
        return value, [
            unexplained.times(np.sqrt(size / max(size - rank, 1))),
            Variance(float(published), np.inf),
        ]

    def _extrapolation(self, choice: Paired, among: Paired | None) -> Variance:
        """Doubt that the residuals cannot show, because few or no source rows are there.

        A share q of the target, with r source rows behind it, adds a standard error of
        q s / (1 + r), where s is the spread of outcomes and effects. It fades fast as rows come.
        """
        if self.gaps is None:
            return Variance(0.0, np.inf)
        source, gaps = self.source, self.gaps
        behind = self.source_weight * (1 if among is None else among.source)
        aimed = self.target_weight * (1 if among is None else among.target)
        at_stake, in_gaps = _largest(choice.target), choice.source * gaps.unobserved
        seen = np.where(np.isnan(source.y), 0, behind)
        own = np.arange(len(source)), source.arm
        parts = [
            (np.average(at_stake * gaps.outside, weights=aimed), np.zeros(1)),
            (np.average(_largest(in_gaps), weights=behind), seen * np.abs(in_gaps[own])),
        ]
        if self.target is not None:
            parts.append((np.average(at_stake, weights=aimed), seen * _largest(choice.source)))
        shares = [share / (1 + effective_size(rows)) for share, rows in parts]
        return Variance(float(np.hypot.reduce(shares) * self._spread), np.inf)

    @cached_property
    def _spread(self) -> float:
        source, means = self.source, self.means.source
        residuals = (source.y - means[np.arange(len(source)), source.arm])[~np.isnan(source.y)]
        effects = means[:, 1:] - means[:, :1]
        return float(
            np.hypot(root_mean_square(residuals), root_mean_square(effects - effects.mean(axis=0)))
        )


def _largest(choice: Floats) -> Floats:
    return reduce(np.maximum, np.abs(choice).T)


def _dot(choice: Floats, values: Floats) -> Floats:
    return np.einsum("ik,ik->i", choice, values)
