"""One form of a matrix, whatever its units, signs and column order.

Random draws, tie-breaks and non-convex searches all react to such accidents. Models that work on
the canonical form get the same bits, so they reach the same decisions.
"""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.samples import Floats, Ints

_CHUNK_ROWS = 16_384
# Far beyond any useful extrapolation, and its square is still a finite float32.
_FARTHEST = 1e15


@dataclass(frozen=True, eq=False)
class Canonical:
    """The map ``z[:, j] = (X[:, columns[j]] - centre[j]) / scale[j]``, rounded to float32.

    Constant columns are dropped, so there may be none. A scale can be negative. The centre is a
    median and NaN stays NaN. Rounding is what removes the last-bit traces of the units.
    """

    columns: Ints
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, X: Floats) -> Self:
        """Fit the map to a matrix, (n, p)."""
        found = []
        for column in range(X.shape[1]):
            values = np.array(X[:, column], dtype=np.float64)
            if (affine := _centre_and_scale(values)) is not None:
                rounded = ((values - affine[0]) / affine[1]).astype(np.float32) + np.float32(0)
                found.append((zlib.crc32(np.nan_to_num(rounded, nan=np.inf).data), column, *affine))
        table = np.array(sorted(found)).reshape(-1, 4)
        return cls(table[:, 1].astype(np.intp), table[:, 2], table[:, 3])

    def __call__(self, X: Floats) -> Floats:
        """Map rows to the canonical form: C-ordered float32, (n, kept columns)."""
        mapped = np.empty((len(X), len(self.columns)), dtype=np.float32)
        for start in range(0, len(X), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            scaled = (X[rows][:, self.columns] - self.centre) / self.scale
            mapped[rows] = np.clip(scaled, -_FARTHEST, _FARTHEST) + 0.0
        return mapped


def canonical_outcome(y: Floats) -> tuple[Floats, float, float]:
    """Return ``(z, centre, scale)`` with ``y = centre + scale * z`` to float32 precision.

    The scale is positive, so larger stays better. z is float64.
    """
    centre, scale = _centre_and_scale(y) or (float(np.nanmax(y)), 1.0)
    return rounded((y - centre) / abs(scale)), centre, abs(scale)


def rounded(values: Floats) -> Floats:
    """Round unit-free numbers to float32 precision, keeping float64 for the arithmetic."""
    return values.astype(np.float32).astype(np.float64)


def _centre_and_scale(values: Floats) -> tuple[float, float] | None:
    seen = values[~np.isnan(values)]
    if len(seen) == 0:
        return None
    differs = seen != seen[0]
    if not differs.any():
        # Constant where it is seen: only its being missing can still tell rows apart.
        return (float(seen[0]), abs(float(seen[0])) or 1.0) if len(seen) < len(values) else None
    sign = 1.0 if seen[differs.argmax()] > seen[0] else -1.0
    middle = len(seen) // 2
    centre = sign * np.partition(sign * seen, middle)[middle]
    widest = np.abs(seen - centre).max()
    return float(centre), float(sign * widest * np.std((seen - centre) / widest))
