"""Links from an additive model's sum of terms to the mean outcome, with their likelihoods."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logit

from itrshift.core.samples import Floats, Trial


class Link:
    """The identity link with squared error, and the base of the others."""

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

    def refitted(self, sums: Floats, trial: Trial) -> Self:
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
