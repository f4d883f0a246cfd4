"""Covariates and outcomes to build designs from. Columns are numbered from 0."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from itrshift.core.samples import Floats, Mask

Outcome = Callable[[np.random.Generator, Floats, Floats], Floats]


@dataclass(frozen=True)
class Normal:
    """Standard normal columns, each correlated with the one before it.

    Attributes:
        p: The number of columns.
        correlation: Between neighbours.
        shift: The means of the first innovations. With a spread of 1, the source's effective sample
            size for this target is a share exp(-|shift|^2) of its rows.
        spread: The SD of those innovations.
    """

    p: int
    correlation: float = 0.0
    shift: tuple[float, ...] = ()
    spread: float = 1.0

    def __call__(self, rng: np.random.Generator, n: int) -> Floats:
        x = rng.standard_normal((self.p, n))
        for column, mean in enumerate(self.shift):
            x[column] = mean + self.spread * x[column]
        for column in range(1, self.p):
            x[column] *= np.sqrt(1 - self.correlation**2)
            x[column] += self.correlation * x[column - 1]
        return x.T

    def to(self, shift: Sequence[float], spread: float = 1.0) -> dict[str, Any]:
        """A design's ``source`` and ``target``: these columns, and their shifted copy."""
        return {"source": self, "target": replace(self, shift=tuple(shift), spread=spread)}


def as_uniform(x: Floats) -> Floats:
    """Normal columns, shown as uniform on (0, 1)."""
    return ndtr(x)


def as_chart(x: Floats) -> Floats:
    """Normal columns, shown in turn as an age, a skewed marker, a yes/no, a count and a flag."""
    kinds: list[Callable[[Floats], Floats | Mask]] = [
        lambda z: np.round(62 + 11 * z),
        lambda z: 40 * np.exp(0.6 * z),
        lambda z: z > 0.2,
        lambda z: np.clip(np.round(1.5 + 1.3 * z), 0, 5),
        lambda z: z > 1,
    ]
    return np.column_stack([kinds[at % len(kinds)](z) for at, z in enumerate(x.T)])


def normal_noise(sd: float) -> Outcome:
    """Add normal noise."""
    return lambda rng, mean, x: mean + sd * rng.standard_normal(len(mean))


def student_noise(rng: np.random.Generator, mean: Floats, x: Floats) -> Floats:
    """Add Student's t on 3 degrees of freedom."""
    return mean + rng.standard_t(3, len(mean))


def skewed_noise(rng: np.random.Generator, mean: Floats, x: Floats) -> Floats:
    """Add centred exponential noise whose SD grows with the first column."""
    return mean + (0.5 + 1.5 * ndtr(x[:, 0])) * (rng.standard_exponential(len(mean)) - 1)


def yes_or_no(rng: np.random.Generator, mean: Floats, x: Floats) -> Floats:
    """Draw 1 with the mean as its chance."""
    return (rng.random(len(mean)) < mean).astype(float)


def counts(rng: np.random.Generator, mean: Floats, x: Floats) -> Floats:
    """Draw overdispersed counts: Poisson, with a gamma frailty of variance 1/5."""
    return rng.poisson(mean * rng.gamma(5, 1 / 5, len(mean))).astype(float)


def from_arm_means(
    control: Callable[[Floats], Floats], treated: Callable[[Floats], Floats]
) -> dict[str, Any]:
    """A design's ``baseline`` and ``effect``, from the mean under each arm."""
    return {
        "baseline": lambda x: (control(x) + treated(x)) / 2,
        "effect": lambda x: treated(x) - control(x),
    }
