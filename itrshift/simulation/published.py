"""The designs of the published simulations.

A and B are Liang & Zhao's Tables 1 and 2, C is Mo, Qi & Liu's mean shift, and D is Kallus's poor
overlap. A, B and C have 1,000 source rows, 10 covariates, a fair coin for treatment and
Y = 1 + mean(x) + (T - 1/2) C + N(0, 1). Their linear rules are scored exactly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtr

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats
from itrshift.rules.policies import LinearPolicy
from itrshift.simulation.design import Design
from itrshift.simulation.truth import Population, Truth, linear_policy

MIXTURES = (0.1, 0.25, 0.5, 0.75, 0.9)
MEAN_SHIFTS = ((0, 0), (0, 0.734), (0, 1.469), (0, 1.958), (1.958, 1.469), (1.958, 1.958))

_SOURCE_MIXTURE = 0.75
_N_COVARIATES = 10


def design_a(p_mix: float = 0.1) -> Design:
    """Covariate shift only: C = x2 - (x1^3 - 2 x1), with 50 target rows.

    A row is N(0, I) with probability ``p_mix`` (0.75 in the source), and is otherwise centred on
    (1.958, 1.958, 0, ...).
    """
    mixture = partial(_Mixture.of_two, (0, 0), (1.958, 1.958))
    return _normal_design(mixture(_SOURCE_MIXTURE), mixture(p_mix), _CUBIC, n_target=50)


def design_b(p_mix: float = 0.1) -> Design:
    """Contrast shift: C = -1.5 (2 xi - 1) - 2 x1 + x2 for a hidden class xi, with 50 target rows.

    xi is 1 with probability ``p_mix`` (0.75 in the source). Then the row is centred on
    (-1/2, 1/2, 0, ...), and otherwise on the opposite point, as in the authors' code.
    """
    mixture = partial(_Mixture.of_two, (-0.5, 0.5), (0.5, -0.5))
    contrast = _Contrast(by_class=(-1.5, 1.5), linear=-2.0, cubic=0.0)
    return _normal_design(mixture(_SOURCE_MIXTURE), mixture(p_mix), contrast, n_target=50)


def design_c(shift: Sequence[float] = (1.958, 1.958)) -> Design:
    """Mean shift from N(0, I) to N((shift, 0, ...), I): design A's contrast, 200 target rows."""
    if np.shape(shift) != (2,) or not np.isfinite(shift).all():
        raise InputError(f"shift is {shift!r}. Give the target's means of x1 and x2.")
    source, target = _Mixture((1.0,), ((0, 0),)), _Mixture((1.0,), (tuple(shift),))
    return _normal_design(source, target, _CUBIC, n_target=200)


def design_d(power: float = 1.0, *, misspecified: bool = False) -> Design:
    """Poor overlap: x is uniform on (-1, 1)^2, e = Phi(3.5 x1), mu_0 = x1, C = x1 + x2 + 1/4.

    Args:
        power: The target draws sign(x) |x|^power. Kallus uses 1, 2 and 1/2.
        misspecified: Show methods only sign(x) |x|^(1/2), in which the best rule is not linear.
    """
    if not 0 < power < np.inf:
        raise InputError(f"power is {power!r}. Give a positive number; 1 means no shift.")

    def effect(x: Floats) -> Floats:
        return x[:, 0] + x[:, 1] + 0.25

    return Design(
        source=lambda rng, n: rng.uniform(-1, 1, (n, 2)),
        target=lambda rng, n: _signed_power(rng.uniform(-1, 1, (n, 2)), power),
        effect=effect,
        baseline=lambda x: x[:, 0] + effect(x) / 2,
        propensity=lambda x: ndtr(3.5 * x[:, 0]),
        observe=partial(_signed_power, power=0.5) if misspecified else None,
        n_truth=100_000,
    )


def _signed_power(x: Floats, power: float) -> Floats:
    return np.sign(x) * np.abs(x) ** power


@dataclass(frozen=True)
class _Mixture:
    """Unit normals that differ in their first two means. A drawn row ends with its class."""

    shares: tuple[float, ...]
    means: tuple[tuple[float, ...], ...]

    @classmethod
    def of_two(
        cls, first: tuple[float, ...], second: tuple[float, ...], share: float
    ) -> "_Mixture":
        if not 0 <= share <= 1:
            raise InputError(f"p_mix is {share!r}. Give a probability, from 0 to 1.")
        return cls((share, 1 - share), (first, second))

    def __call__(self, rng: np.random.Generator, n: int) -> Floats:
        rows = rng.standard_normal((n, _N_COVARIATES + 1))
        rows[:, -1] = classes = rng.choice(len(self.shares), n, p=self.shares)
        rows[:, :2] += np.array(self.means)[classes]
        return rows


@dataclass(frozen=True)
class _Contrast:
    """C = by_class[class] + linear * x1 + cubic * x1^3 + x2."""

    by_class: tuple[float, float]
    linear: float
    cubic: float

    def __call__(self, rows: Floats) -> Floats:
        x1, offset = rows[:, 0], np.array(self.by_class)[rows[:, -1].astype(np.intp)]
        return offset + (self.linear + self.cubic * x1 * x1) * x1 + rows[:, 1]


_CUBIC = _Contrast(by_class=(0.0, 0.0), linear=2.0, cubic=-1.0)


@dataclass(frozen=True, eq=False)
class _MixtureTruth(Truth):
    """Linear rules in closed form, and other rules on drawn rows."""

    mixture: _Mixture
    contrast: _Contrast
    draw_population: Callable[[], Population]

    @cached_property
    def population(self) -> Population:
        return self.draw_population()

    @property
    def average_effect(self) -> float:
        return self.linear_gain(np.r_[1.0, np.zeros(_N_COVARIATES)])

    def linear_gain(self, coefficients: Floats) -> float:
        """Within a class the rule is z > cut for a standard normal z = u'(x - mean).

        Write C in Hermite polynomials of x - mean. Then E[He_k(x1 - mean1) | z] = u1^k He_k(z),
        and He_k(z) integrates over z > cut to He_(k-1)(cut) times the normal density at the cut.
        """
        length = float(np.linalg.norm(coefficients[1:]))
        (mean1, mean2), contrast = np.array(self.mixture.means).T, self.contrast
        if length > 0:
            u1, u2 = coefficients[1:3] / length
            cut = np.clip(-coefficients[0] / length - u1 * mean1 - u2 * mean2, -40, 40)
        else:
            u1, u2, cut = 0.0, 0.0, np.full(len(mean1), -40 if coefficients[0] > 0 else 40)
        level = np.array(contrast.by_class[: len(mean1)]) + mean2
        level += contrast.linear * mean1 + contrast.cubic * (mean1**3 + 3 * mean1)
        tilt = u2 + u1 * (contrast.linear + 3 * contrast.cubic * (mean1**2 + 1))
        tilt += contrast.cubic * (3 * mean1 * u1**2 * cut + u1**3 * (cut**2 - 1))
        by_class = level * ndtr(-cut) + tilt * np.exp(-(cut**2) / 2) / np.sqrt(2 * np.pi)
        return float(np.dot(self.mixture.shares, by_class))

    def _best_linear_policy(self) -> LinearPolicy:
        # The other covariates are independent noise, which cannot help, so a rule is a line in the
        # plane: an angle and an offset.
        def coefficients(line: Sequence[float]) -> Floats:
            return np.r_[line[1], np.cos(line[0]), np.sin(line[0]), np.zeros(_N_COVARIATES - 2)]

        def loss(line: Sequence[float]) -> float:
            return -self.linear_gain(coefficients(line))

        reach = np.abs(self.mixture.means).sum(axis=1).max() + 3
        grid = product(
            np.linspace(0, 2 * np.pi, 36, endpoint=False), np.linspace(-reach, reach, 25)
        )
        climbs = [minimize(loss, line) for line in sorted(grid, key=loss)[:12]]
        return linear_policy(coefficients(min(climbs, key=lambda climb: climb.fun).x))


class _NormalDesign(Design):
    @cached_property
    def truth(self) -> Truth:
        # A variant made with ``replace`` may have lost the closed form.
        target, effect = self.target or self.source, self.effect
        known = isinstance(target, _Mixture) and isinstance(effect, _Contrast)
        if known and self.observe is _without_class:
            return _MixtureTruth(target, effect, self._population)  # type: ignore[arg-type]
        return self._population()


def _normal_design(source: _Mixture, target: _Mixture, effect: _Contrast, n_target: int) -> Design:
    return _NormalDesign(
        source=source,
        target=target,
        effect=effect,
        baseline=lambda rows: 1 + _without_class(rows).mean(axis=1),
        observe=_without_class,
        n_target=n_target,
        n_truth=1_000_000,
    )


def _without_class(rows: Floats) -> Floats:
    return rows[:, :-1]
