"""Posterior means under a spike-and-slab prior that is learned from the data.

Each term is absent, or normal with one of a grid of variances; a curve also has one of two degrees
of smoothness. The mixing weights are fitted for each family of terms by variational EM, as in Kim,
Wang, Carbonetto and Stephens (2024), so one model serves sparse and dense truths. A term whose
relatives are in the model has its own, usually higher, rate of inclusion.
"""

from dataclasses import dataclass

import numpy as np

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats, Ints
from itrshift.scores.terms import Terms

# Prior variances, in units of the sampling variance of a typical coefficient.
_SCALES = 3.0 * 5.0 ** np.arange(9)
_DECAYS = (2.0, 6.0)
_SLAB_PRIOR = np.tile(0.75 ** np.arange(len(_SCALES)), len(_DECAYS))
_SLAB_PRIOR /= _SLAB_PRIOR.sum()
_EM_STEPS = 8
_MOST_SWEEPS = 60


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A log likelihood, to second order around some coefficients."""

    around: Floats
    gradient: Floats
    hessian: Floats


class Shrinkage:
    """The prior over a set of terms.

    Args:
        terms: The terms.
        likelihood: The likelihood of all rows, which fixes the scale of the prior.
        noise: For each term, the variance of its score over what the Hessian implies.
    """

    def __init__(self, terms: Terms, likelihood: Quadratic, noise: Floats) -> None:
        self.terms, self.noise = terms, noise
        free = terms.n_arms
        self.bounds = terms.bounds - free
        self.information = _profiled(likelihood, free)[1].diagonal().astype(np.float64)
        order = np.maximum(terms.basis.order[terms.factors[0, free:]], 1)
        variance = np.hstack([np.outer(order**-decay, _SCALES) for decay in _DECAYS])
        ratio = variance * (np.maximum(self.information, 0) / likelihood.hessian[0, 0])[:, None]
        self.kept_share = ratio / (1 + ratio)
        self.occam = -np.add.reduceat(np.log1p(ratio), self.bounds[:-1]) / 2
        self.posterior = np.outer(np.full(len(noise), 0.05), _SLAB_PRIOR)
        self.log_odds = self.occam

    @property
    def inclusion(self) -> Floats:
        """Each term's posterior probability of being in the model."""
        return self.posterior.sum(axis=1)

    @property
    def freedom(self) -> float:
        """The effective number of coefficients."""
        by_term = np.add.reduceat(self.kept_share, self.bounds[:-1])
        return self.terms.n_arms + float(np.sum(by_term * self.posterior))

    def solve(self, likelihood: Quadratic, *, learn: bool = False) -> Floats:
        """The posterior mean of the coefficients. With ``learn``, fit the prior on the way."""
        free = self.terms.n_arms
        gradient, hessian, free_step, free_slope = _profiled(likelihood, free)
        owned = likelihood.around[free:].copy()
        # Rounding leaves a trace of information in a column that these rows do not have.
        usable = hessian.diagonal() > 1e-5 * likelihood.hessian.diagonal()[free:]
        inverse = usable / np.where(usable, hessian.diagonal(), 1).astype(np.float64)
        posterior = self.posterior if learn else self.posterior.copy()
        for n_sweeps in [2] * (_EM_STEPS if learn else 0) + [_MOST_SWEEPS]:
            if learn:
                self.log_odds = self.occam + self._prior_log_odds()
            _sweep(
                hessian, inverse, self.bounds, self.kept_share, self.log_odds, self.noise,
                n_sweeps, gradient, owned, posterior,
            )  # fmt: skip
        moved = free_step - free_slope @ (owned - likelihood.around[free:])
        return np.r_[likelihood.around[:free] + moved, owned]

    def _prior_log_odds(self) -> Floats:
        """One EM step: the log odds of each slab against the spike, (terms, slabs)."""
        family, inclusion = self.terms.family, self.inclusion
        twin, one, other = np.r_[inclusion, 0][self.terms.relatives]
        related = np.maximum(twin, one * other)
        member = (family == np.arange(6)[:, None]).astype(np.float64)
        with_kin = (member @ (related * inclusion) + 1) / (member @ related + 3)
        n_alone = member @ (1 - related) + self.terms.n_untried
        alone = (member @ ((1 - related) * inclusion) + 0.5) / (n_alone + 3)
        rate = related * with_kin[family] + (1 - related) * alone[family]
        slabs = member @ self.posterior + 3 * _SLAB_PRIOR
        slabs /= slabs.sum(axis=1, keepdims=True)
        return np.log(rate / (1 - rate))[:, None] + np.log(slabs)[family]


def _profiled(likelihood: Quadratic, free: int) -> tuple[Floats, Floats, Floats, Floats]:
    """Maximise out the free coefficients: what is left, and how they follow the others."""
    gradient, hessian = likelihood.gradient, likelihood.hessian
    inverse = np.linalg.pinv(hessian[:free, :free].astype(np.float64), rcond=1e-7, hermitian=True)
    slope = inverse @ hessian[:free, free:]
    left = hessian[free:, free:] - np.dot(hessian[free:, :free], slope.astype(np.float32))
    return gradient[free:] - gradient[:free] @ slope, left, inverse @ gradient[:free], slope


@kernel(fastmath=True)
def _sweep(
    hessian: Floats,
    inverse: Floats,
    bounds: Ints,
    kept_share: Floats,
    log_odds: Floats,
    noise: Floats,
    n_sweeps: int,
    gradient: Floats,
    coefficients: Floats,
    posterior: Floats,
) -> None:
    """Coordinate ascent over terms. Writes to the last three arguments."""
    n_slabs = log_odds.shape[1]
    for _ in range(n_sweeps):
        progress = 0.0
        for term in range(len(noise)):
            odds = posterior[term]
            for slab in range(n_slabs):
                odds[slab] = log_odds[term, slab]
            for c in range(bounds[term], bounds[term + 1]):
                score = gradient[c] + hessian[c, c] * coefficients[c]
                for slab in range(n_slabs):
                    odds[slab] += score**2 * inverse[c] / (2 * noise[term]) * kept_share[c, slab]
            top = 0.0
            for slab in range(n_slabs):
                top = max(top, odds[slab])
            total = np.exp(-top)
            for slab in range(n_slabs):
                odds[slab] = np.exp(max(odds[slab] - top, -50.0))
                total += odds[slab]
            for slab in range(n_slabs):
                odds[slab] /= total
            for c in range(bounds[term], bounds[term + 1]):
                kept = 0.0
                for slab in range(n_slabs):
                    kept += odds[slab] * kept_share[c, slab]
                score = gradient[c] + hessian[c, c] * coefficients[c]
                step = kept * score * inverse[c] - coefficients[c]
                gain = step**2 * hessian[c, c] / noise[term]
                if gain > 1e-5 or inverse[c] == 0:
                    progress += gain
                    coefficients[c] += step
                    for other in range(len(gradient)):
                        gradient[other] -= step * hessian[c, other]
        if progress < 0.003:
            return
