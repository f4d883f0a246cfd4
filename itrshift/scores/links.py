"""Links from an additive model's sum of terms to the mean outcome, with their likelihoods."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial
from scipy.special import expit, kl_div, logit

from itrshift.core.samples import Floats, Trial

_HIGHEST_DEGREE = 5


class Link:
    """The identity link with squared error, and the base of the others."""

    # Curves and products would imitate a fitted link, so they wait until it has taken shape.
    steps_with_lines_only = 0

    def mean(self, sums: Floats) -> Floats:
        """The mean outcome."""
        return sums

    def start(self, mean: float) -> float:
        """The sum that gives this mean."""
        return mean

    def derivatives(self, sums: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The slope and the curvature of each row's log likelihood, for a dispersion of 1."""
        return y - sums, np.ones(len(y))

    def deviance(self, sums: Floats, trial: Trial) -> float:
        """Minus twice the log likelihood, for a dispersion of 1."""
        return float(trial.weight @ (trial.y - self.mean(sums)) ** 2)

    def dispersion(self, deviance: float, freedom: float) -> float:
        """The variance of the noise."""
        return max(deviance / max(freedom, 1), 1e-8)

    def refitted(self, sums: Floats, trial: Trial) -> "Link":
        """The link that best suits these sums, if it has anything to fit."""
        return self


@dataclass(frozen=True)
class Logit(Link):
    """The logistic link, for outcomes in 0..1 with mean ``rate``."""

    rate: float

    def mean(self, sums: Floats) -> Floats:
        return expit(sums)

    def start(self, mean: float) -> float:
        return float(logit(np.clip(mean, 1e-9, 1 - 1e-9)))

    def derivatives(self, sums: Floats, y: Floats) -> tuple[Floats, Floats]:
        mean = expit(sums)
        # Under separation the curvature vanishes, and the evidence for the term would go with it.
        return y - mean, np.maximum(mean * (1 - mean), 0.02 * self.rate * (1 - self.rate) + 1e-12)

    def deviance(self, sums: Floats, trial: Trial) -> float:
        return 2 * float(trial.weight @ (np.logaddexp(0, sums) - trial.y * sums))

    def dispersion(self, deviance: float, freedom: float) -> float:
        return 1.0


@dataclass(frozen=True)
class Log(Link):
    """The log link with a quasi-Poisson likelihood, for outcomes in 0..top with mean 1."""

    top: float

    def mean(self, sums: Floats) -> Floats:
        # Straight beyond the largest outcome, so that an outlying row cannot overflow.
        beyond = np.maximum(sums - np.log(self.top), 0)
        return np.exp(np.maximum(sums - beyond, -50)) * (1 + beyond)

    def start(self, mean: float) -> float:
        return float(np.log(max(mean, 1e-9)))

    def derivatives(self, sums: Floats, y: Floats) -> tuple[Floats, Floats]:
        mean = self.mean(sums)
        return y - mean, np.maximum(mean, 0.02)

    def deviance(self, sums: Floats, trial: Trial) -> float:
        return 2 * float(trial.weight @ kl_div(trial.y, self.mean(sums)))


@dataclass(frozen=True, eq=False)
class FittedLink(Link):
    """A link learned from the data, which makes a single-index model (Ichimura 1993).

    It is a polynomial, of the degree that BIC prefers, continued straight beyond its domain.
    """

    curve: Polynomial | None = None
    steps_with_lines_only = 3

    def mean(self, sums: Floats) -> Floats:
        if self.curve is None:
            return sums
        inside = np.clip(sums, *self.curve.domain)
        return self.curve(inside) + self.curve.deriv()(inside) * (sums - inside)

    def derivatives(self, sums: Floats, y: Floats) -> tuple[Floats, Floats]:
        if self.curve is None:
            return super().derivatives(sums, y)
        slope = self.curve.deriv()(np.clip(sums, *self.curve.domain))
        return slope * (y - self.mean(sums)), slope**2 + 1e-9

    def refitted(self, sums: Floats, trial: Trial) -> Link:
        n, domain = len(sums), np.array([sums.min(), sums.max()])
        most = min(_HIGHEST_DEGREE, len(np.unique(sums)) // 20)
        if most < 2 or np.ptp(domain) < 1e-3:
            return FittedLink()
        root = np.sqrt(trial.weight)
        powers = np.vander((2 * sums - domain.sum()) / np.ptp(domain), most + 1, increasing=True)
        orthogonal, triangle = np.linalg.qr(powers * root[:, None])
        parts = (root * trial.y) @ orthogonal
        left = np.maximum(trial.weight @ trial.y**2 - np.cumsum(parts**2), 1e-9)
        size = 2 + np.argmin((n * np.log(left) + np.log(n) * np.arange(most + 1))[1:])
        if size == 2:
            return FittedLink()
        coefficients = np.linalg.lstsq(triangle[:size, :size], parts[:size])[0]
        return FittedLink(Polynomial(coefficients, domain))
