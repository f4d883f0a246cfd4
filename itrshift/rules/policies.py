"""The two shapes of rule, on arrays of features in the user's units."""

from dataclasses import dataclass

import numpy as np

from itrshift.core.samples import Floats


@dataclass(frozen=True, eq=False)
class LinearPolicy:
    """Score = intercept + the sum over features of slope * x, or of ``if_missing`` where x is NaN.

    Attributes:
        intercept: (K,). Control's entries, here and below, are 0.
        slope: (p, K).
        if_missing: (p, K).
    """

    intercept: Floats
    slope: Floats
    if_missing: Floats

    def scores(self, X: Floats) -> Floats:
        """Each arm's score, (n, K)."""
        total = np.tile(self.intercept.astype(float), (len(X), 1))
        # Term by term, so that a row's score does not depend on the rows beside it.
        for feature in np.flatnonzero((self.slope != 0).any(1) | (self.if_missing != 0).any(1)):
            x = X[:, feature, None]
            total += np.where(np.isnan(x), self.if_missing[feature], x * self.slope[feature])
        return total


@dataclass(frozen=True)
class Leaf:
    """The end of a branch: a score for each arm, with control's 0."""

    arm_scores: tuple[float, ...]

    def scores(self, X: Floats) -> Floats:
        """Each arm's score, (n, K)."""
        return np.tile(np.array(self.arm_scores, dtype=float), (len(X), 1))


@dataclass(frozen=True)
class Split:
    """A row goes left if the sum of its ``features`` is at most ``threshold``.

    A number is one feature. A set of levels is several of one category's 0/1 features, with a
    threshold of 0.5: members of the set go right. A threshold of infinity splits on missingness.
    """

    features: tuple[int, ...]
    threshold: float
    missing_left: bool
    left: "Split | Leaf"
    right: "Split | Leaf"

    def scores(self, X: Floats) -> Floats:
        """Each arm's score, (n, K)."""
        x = X[:, self.features].sum(axis=1)
        goes_left = np.where(np.isnan(x), self.missing_left, x <= self.threshold)
        return np.where(goes_left[:, None], self.left.scores(X), self.right.scores(X))
