"""The outcome's scale, and the link that suits its kind."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.canonical import canonical_outcome, rounded
from itrshift.core.samples import Floats
from itrshift.scores.links import Link, Log, Logit

_SKEWED = 1.0
_PILED_UP = 0.05


@dataclass(frozen=True)
class Outcome:
    """The map ``y = origin + unit * z`` to a form that is free of units and direction.

    Attributes:
        origin: Where z is 0.
        unit: May be negative.
        link: Logistic for two values, where z is 0 or 1; log for a skewed outcome, where z starts
            at 0 and has mean 1; otherwise None.
        bounds: The range that a mean of z cannot leave.
    """

    origin: float
    unit: float
    link: Link | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, y: Floats) -> Self:
        """Recognise the kind of outcome."""
        z, centre, scale = canonical_outcome(y)
        if np.ptp(z) == 0:
            return cls(centre, scale, bounds=(0, 0))
        other = y[y != y[0]]
        if np.ptp(other) == 0:
            return cls(y[0], other[0] - y[0], Logit(len(other) / len(y)), (0, 1))
        skew = np.mean((z - z.mean()) ** 3)
        if abs(skew) < _SKEWED:
            return cls(centre, scale)
        edge = y.min() if skew > 0 else y.max()
        unit = float(np.mean(y - edge))
        lowest = 0 if np.mean(y == edge) > _PILED_UP else -np.inf
        return cls(edge, unit, Log(float(np.float32(np.ptp(y) / abs(unit)))), (lowest, np.inf))

    @property
    def is_bounded(self) -> bool:
        """Whether many outcomes sit on an edge, as yes/no outcomes, counts and spending do."""
        return self.bounds[0] == 0

    def plain(self, y: Floats) -> Floats:
        """From y to z."""
        return rounded((y - self.origin) / self.unit)

    def in_units(self, means: Floats) -> Floats:
        """From means of z to means of y."""
        return self.origin + self.unit * np.clip(means, *self.bounds)
