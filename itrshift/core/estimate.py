"""Estimates and their standard errors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from itrshift.core.samples import Floats, Ints

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A value, its standard error and its 95% interval."""

    value: float
    se: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, *parts: "Variance") -> Self:
        """Build the interval from independent parts of the variance.

        The quantile is Student's, on Satterthwaite's degrees of freedom, so it widens when a few
        clusters carry the variance.
        """
        from scipy.special import stdtrit

        se = float(np.hypot.reduce([part.se for part in parts], initial=0.0))
        if se == 0:
            return cls(float(value), 0.0, float(value), float(value))
        freedom = 1 / max(sum((part.se / se) ** 4 / part.freedom for part in parts), 1e-12)
        margin = se * float(stdtrit(freedom, (1 + CONFIDENCE) / 2))
        return cls(float(value), se, float(value - margin), float(value + margin))

    def named(self, name: str) -> dict[str, float]:
        """The four numbers as a table's columns: name, name_se, name_low and name_high."""
        return dict(zip((name, f"{name}_se", f"{name}_low", f"{name}_high"), self, strict=True))

    def times(self, factor: float) -> "Estimate":
        """The estimate of a multiple of the same quantity."""
        low, high = sorted((self.low * factor, self.high * factor))
        return Estimate(self.value * factor, self.se * abs(factor), low, high)


@dataclass(frozen=True)
class Variance:
    """One sample's share of the uncertainty: a standard error and its degrees of freedom."""

    se: float
    freedom: float

    def times(self, factor: float) -> "Variance":
        """The uncertainty of a multiple of the same quantity."""
        return Variance(self.se * abs(factor), self.freedom)


def weighted_mean(
    values: Floats, weight: Floats | None = None, groups: Ints | None = None
) -> tuple[float, Variance]:
    """A weighted mean and its sandwich variance, with centred terms summed by cluster.

    Each cluster's term is inflated for the pull it has on the mean it is centred by (the CR2
    correction), which for equal weights gives the usual n / (n - 1).
    """
    share = np.full(len(values), 1 / len(values)) if weight is None else weight / weight.sum()
    mean = float(np.sum(share * values))
    terms = share * (values - mean)
    if groups is not None:
        terms, share = np.bincount(groups, terms), np.bincount(groups, share)
    largest = np.abs(terms).max()
    if largest == 0:
        return mean, Variance(0.0, np.inf)
    squares = np.sum((terms / largest) ** 2 / np.maximum(1 - share, 1e-12))
    return mean, Variance(float(largest * np.sqrt(squares)), max(effective_size(share) - 1, 1.0))


def effective_size(weight: Floats) -> float:
    """Kish's effective sample size, (sum w)^2 / sum w^2, or 0 where there is no weight."""
    relative = weight / (weight.max() or 1.0)
    return float(relative.sum() ** 2 / max(np.sum(relative**2), 1.0))


def root_mean_square(values: Floats) -> float:
    """sqrt(mean(values^2)), without overflow."""
    largest = np.abs(values).max() or 1.0
    return float(largest * np.sqrt(np.mean((values / largest) ** 2)))
