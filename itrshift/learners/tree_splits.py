"""The splits that a tree may use. Rows fall into bins, and a split sends a set of bins left."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from itrshift.core.canonical import Canonical
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.rules.policies import Leaf, Split

MOST_ENUMERATED_LEVELS = 8


@dataclass(frozen=True, eq=False)
class Binned:
    """One covariate's bins and splits.

    Attributes:
        features: Its feature, or a category's several.
        bins: Each row's bin, (n,). Missing values have one of their own.
        left: For each split, the bins that go left, (splits, bins).
    """

    features: tuple[int, ...]
    bins: Ints
    left: Mask

    @classmethod
    def of_number(cls, feature: int, z: Floats, mass: Floats, most_cuts: int) -> Self:
        """Cut between all distinct values or, if they are too many, at weighted quantiles."""
        seen = ~np.isnan(z)
        distinct, rank = np.unique(z[seen], return_inverse=True)
        bin_of_rank = np.arange(len(distinct))
        if len(distinct) > most_cuts + 1:
            weight = np.bincount(rank, mass[seen])
            for _ in range(4):  # A very common value, such as 0, needs only one bin.
                weight = np.minimum(weight, weight.sum() / (most_cuts + 1))
            quantile = (np.cumsum(weight) - weight / 2) / weight.sum()
            bin_of_rank = np.unique(
                np.minimum(quantile * (most_cuts + 1) + 1e-9, most_cuts).astype(int),
                return_inverse=True,
            )[1]
        n_bins = int(bin_of_rank.max(initial=-1)) + 1
        bins = np.full(len(z), n_bins, dtype=np.uint16)
        bins[seen] = bin_of_rank[rank]
        left = np.tri(n_bins, n_bins + 1, dtype=bool)
        if seen.all():
            return cls((feature,), bins, left[:-1])
        with_missing = left[-2::-1] | (np.arange(n_bins + 1) == n_bins)
        return cls((feature,), bins, np.vstack([left, with_missing]))

    @classmethod
    def of_category(cls, features: list[int], X: Floats, mass: Floats, reward: Floats) -> Self:
        """Every set of a few levels. Of many: each alone, and each cut in an order by effect."""
        level = _levels(X, features)
        present, first, code = np.unique(level, return_index=True, return_inverse=True)
        # Numbered by first appearance, so that the levels' names make no difference.
        bins, n_bins = np.argsort(np.argsort(first))[code], len(present)
        if n_bins <= MOST_ENUMERATED_LEVELS:
            count = np.arange(1, 2 ** (n_bins - 1))
            # In Gray code, each set differs from the last by one level.
            left = ((count ^ (count >> 1))[:, None] >> np.arange(n_bins)) & 1 > 0
        else:
            means = [np.bincount(bins, arm) / np.bincount(bins, mass) for arm in reward.T]
            ranks = [
                np.argsort(np.argsort(a - b, kind="stable")) for a, b in combinations(means, 2)
            ]
            cuts = np.arange(2, n_bins - 1)[:, None]
            left = np.vstack([np.eye(n_bins, dtype=bool), *(rank < cuts for rank in ranks)])
        return cls(tuple(features), bins.astype(np.uint16), left)

    def as_policy(
        self, X: Floats, mass: Floats, goes_left: Mask, branches: tuple[Split | Leaf, Split | Leaf]
    ) -> Split:
        """The split, in the user's units, that parts a node's rows in this way.

        Missing values, and levels, that the node never saw follow the greater weight.
        """
        x = X[:, self.features].sum(axis=1)
        missing, heavier = np.isnan(x), bool(mass[goes_left].sum() >= mass[~goes_left].sum())
        missing_goes = bool(goes_left[missing][0]) if missing.any() else heavier
        features, sides = self.features, [x[~missing & goes_left], x[~missing & ~goes_left]]
        if min(map(len, sides)) == 0:
            threshold, keep = np.inf, not missing_goes
        elif len(features) > 1:
            side_of_level = np.full(len(features) + 2, heavier)
            side_of_level[_levels(X, list(features))] = goes_left
            threshold, keep = 0.5, bool(side_of_level[0])
            features = tuple(np.array(features)[side_of_level[1:-1] != keep].tolist())
        else:
            keep = bool(sides[0][0] < sides[1][0])
            low, high = sides if keep else sides[::-1]
            threshold = _short_midpoint(float(low.max()), float(high.min()))
        left, right = branches if keep else branches[::-1]
        return Split(features, threshold, missing_goes == keep, left, right)


def binned_covariates(
    X: Floats, covariate_of: tuple[int, ...], mass: Floats, reward: Floats, most_cuts: int
) -> list[Binned]:
    """Bin each covariate that can part the rows, in an order that ignores units and position."""
    canonical, owner = Canonical.of(X), np.array(covariate_of)
    z = np.ascontiguousarray(canonical(X).T)
    binned: dict[int, Binned] = {}
    for position, feature in enumerate(canonical.columns.tolist()):
        covariate = covariate_of[feature]
        features = np.flatnonzero(owner == covariate).tolist()
        if len(features) == 1:
            binned[covariate] = Binned.of_number(feature, z[position], mass, most_cuts)
        elif covariate not in binned:
            binned[covariate] = Binned.of_category(features, X, mass, reward)
    # With nothing that varies, one split that parts no rows lets the search run as usual.
    idle = Binned((), np.zeros(len(X), dtype=np.uint16), np.ones((1, 1), dtype=bool))
    return [covariate for covariate in binned.values() if len(covariate.left)] or [idle]


def _levels(X: Floats, features: list[int]) -> Ints:
    """0 for the baseline, 1 onward for the features, and one more for missing."""
    level = X[:, features] @ np.arange(1.0, len(features) + 1)
    return np.nan_to_num(level, nan=len(features) + 1).astype(np.intp)


def _short_midpoint(low: float, high: float) -> float:
    """The number with fewest digits within 1% of the gap from its middle.

    A rounder number further off would make decisions depend on the units.
    """
    middle = low / 2 + high / 2
    shortened = (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 18)))
    near = next(value for value in shortened if abs(value - middle) <= high / 100 - low / 100)
    return near if low <= near < high else low
