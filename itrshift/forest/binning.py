"""Covariates as 16-bit codes, so that the trees know nothing of units or missing values."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.canonical import Canonical
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints

# Rows of codes are padded to whole vectors of this many.
CODES_PER_VECTOR = 16
_TOP = np.iinfo(np.uint16).max
# The gap that keeps missing values in a histogram cell of their own, even in a small node.
_GAP = _TOP // 8
_KNOTS = 257
_CHUNK_ROWS = 8192


@dataclass(frozen=True, eq=False)
class Binning:
    """An increasing map from each covariate to 0..65535, half by rank and half by value.

    Ranks alone would squeeze the tails into one cell of a histogram, and values alone would let an
    outlier squeeze all the rest. A covariate with missing values gets two columns of codes, one
    with the missing rows lowest and one with them highest, so a split can send them either way or
    set them apart (Twala, Jones & Hand 2008). Where training saw none missing, a missing value is
    taken as the median.

    Attributes:
        canonical: The unit-free form that the knots refer to.
        knots: For each canonical column, increasing values and their codes, (2, knots).
        incomplete: The canonical columns that had missing values.
    """

    canonical: Canonical
    knots: list[Floats]
    incomplete: Ints

    @classmethod
    def of(cls, X: Floats) -> Self:
        """Fit the map to a matrix, (n, p)."""
        canonical = Canonical.of(X)
        columns = canonical(X).T
        return cls(
            canonical, thread_map(_knots, columns), np.flatnonzero(np.isnan(columns).any(axis=1))
        )

    @property
    def features(self) -> Ints:
        """The column of X behind each column of codes."""
        return np.concatenate([self.canonical.columns, self.canonical.columns[self.incomplete]])

    def __call__(self, X: Floats) -> Ints:
        """The codes of some rows: uint16, (n, code columns and padding)."""
        width = -(-len(self.features) // CODES_PER_VECTOR) * CODES_PER_VECTOR
        codes = np.zeros((len(X), width), dtype=np.uint16)

        def encode(start: int) -> None:
            values = self.canonical(X[start : start + _CHUNK_ROWS])
            chunk = codes[start : start + _CHUNK_ROWS]
            missing = np.isnan(values)
            values[missing] = 0
            for column, knots in enumerate(self.knots):
                chunk[:, column] = np.interp(values[:, column], *knots)
            for twin, column in enumerate(self.incomplete, len(self.knots)):
                chunk[:, twin] = np.where(missing[:, column], _TOP, chunk[:, column])
                chunk[missing[:, column], column] = 0

        thread_map(encode, range(0, len(X), _CHUNK_ROWS))
        return codes


def _knots(column: Floats) -> Floats:
    seen = np.sort(column[~np.isnan(column)])
    ranks = np.linspace(0, len(seen) - 1, _KNOTS).round().astype(np.intp)
    values = np.unique(seen[ranks])
    middle_rank = seen.searchsorted(values, "left") + seen.searchsorted(values, "right")
    position = (_spread(middle_rank) + _spread(values.astype(np.float64))) / 2
    return np.stack([values, _GAP + position * (_TOP - 2 * _GAP)])


def _spread(increasing: Floats | Ints) -> Floats:
    return (increasing - increasing[0]) / ((increasing[-1] - increasing[0]) or 1)
