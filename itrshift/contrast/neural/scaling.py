"""The unit-free forms in which a network sees covariates and outcomes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.canonical import Canonical, canonical_outcome
from itrshift.core.samples import Floats, Ints


@dataclass(frozen=True, eq=False)
class Features:
    """Centred canonical columns, and an indicator for each that had missing values in training.

    A missing value stands at the median. A column with two values gets a range of 1, not an SD
    of 1, which would let a rare level swamp its rows.
    """

    canonical: Canonical
    incomplete: Ints
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> Self:
        """Fit the map to a matrix, (n, p)."""
        canonical = Canonical.of(X)
        columns = canonical(X)
        incomplete = np.flatnonzero(np.isnan(columns).any(axis=0))
        filled = _filled(columns, incomplete)
        low, high = filled.min(axis=0), filled.max(axis=0)
        two_valued = ((filled == low) | (filled == high)).all(axis=0) & (high > low)
        centre = filled.mean(axis=0, dtype=np.float64).astype(np.float32)
        return cls(canonical, incomplete, centre, np.where(two_valued, high - low, np.float32(1)))

    def __call__(self, X: Floats) -> Floats:
        """Map rows to finite float32 features."""
        return (_filled(self.canonical(X), self.incomplete) - self.centre) / self.scale


def _filled(columns: Floats, incomplete: Ints) -> Floats:
    return np.hstack([np.nan_to_num(columns), np.isnan(columns[:, incomplete])], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Outcome:
    """``y = centre + scale * z``, where z is 0 or 1 for two values and standardised otherwise."""

    centre: float
    scale: float
    binary: bool

    @classmethod
    def of(cls, y: Floats) -> tuple[Self, Floats]:
        """Fit the map, and return z with it."""
        low, high = float(y.min()), float(y.max())
        if ((y == low) | (y == high)).all():
            # A constant outcome has scale 0, so it is predicted exactly.
            return cls(low, high - low, binary=True), (y > low).astype(np.float64)
        z, median, scale = canonical_outcome(y)
        return cls(median + scale * float(z.mean()), scale, binary=False), z - z.mean()
