"""One form of a matrix, whatever its units, signs and column order.

Random draws, tie-breaks and non-convex searches all react to such accidents. Models that work on
the canonical form get the same bits, so they reach the same decisions.
"""

import zlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.parallel import row_blocks, thread_map
from itrshift.core.samples import Floats, Ints

_MOST_ROWS = 50_000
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
    def of(cls, *tables: Floats) -> Self:
        """Fit the map to the rows of some matrices, each (n, p). A long one is sampled."""
        step = max(-(-sum(map(len, tables)) // _MOST_ROWS), 1)
        found = []
        for column in range(tables[0].shape[1]):
            values = np.concatenate([X[::step, column] for X in tables], dtype=np.float64)
            if step > 1 and not np.fmin.reduce(values) < np.fmax.reduce(values):
                # The sample may have missed a rare level.
                values = np.concatenate([X[:, column] for X in tables], dtype=np.float64)
            if (affine := _centre_and_scale(values)) is not None:
                rounded = ((values - affine[0]) / affine[1]).astype(np.float32) + np.float32(0)
                found.append((zlib.crc32(np.nan_to_num(rounded, nan=np.inf).data), column, *affine))
        table = np.array(sorted(found)).reshape(-1, 4)
        return cls(table[:, 1].astype(np.intp), table[:, 2], table[:, 3])

    def __call__(self, *tables: Floats) -> Floats:
        """Map the rows of some matrices, stacked: C-ordered float32, (n, kept columns)."""
        ends = np.cumsum([len(X) for X in tables])
        mapped = np.empty((ends[-1], len(self.columns)), dtype=np.float32)

        def fill(block: tuple[Floats, Floats]) -> None:
            scaled = block[0].take(self.columns, axis=1) - self.centre
            scaled /= self.scale
            np.add(np.clip(scaled, -_FARTHEST, _FARTHEST, out=scaled), 0.0, out=block[1])

        pairs = zip(tables, np.split(mapped, ends[:-1]), strict=True)
        thread_map(fill, [(X[r], out[r]) for X, out in pairs for r in row_blocks(*X.shape)])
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
