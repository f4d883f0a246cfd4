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
_ROUNDS = 4
_EM_STEPS = 20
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
        information = _profiled(likelihood, free)[1].diagonal().astype(np.float64)
        order = np.maximum(terms.basis.order[terms.factors[0, free:]], 1)
        variance = np.hstack([np.outer(order**-decay, _SCALES) for decay in _DECAYS])
        ratio = variance * (np.maximum(information, 0) / likelihood.hessian[0, 0])[:, None]
        self.kept_share = ratio / (1 + ratio)
        self.occam = -np.add.reduceat(np.log1p(ratio), self.bounds[:-1]) / 2
        self.odds = np.outer(np.full(len(noise), 0.1), _SLAB_PRIOR)
        self.posterior = np.zeros_like(self.odds)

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

        def sweep(n_sweeps: int) -> None:
            log_odds = self.occam + np.log(self.odds)
            prior = self.bounds, self.kept_share, log_odds, self.noise
            _sweep(hessian, inverse, *prior, n_sweeps, gradient, owned, posterior)

        for _ in range(_ROUNDS if learn else 0):
            sweep(2)
            _fit_odds(self.terms.family, *self.terms.kinship(self.inclusion), posterior, self.odds)
        sweep(_MOST_SWEEPS)
        moved = free_step - free_slope @ (owned - likelihood.around[free:])
        return np.r_[likelihood.around[:free] + moved, owned]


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


@kernel(fastmath=True)
def _fit_odds(
    family: Ints, related: Floats, n_untried: Floats, posterior: Floats, odds: Floats
) -> None:
    """EM for the prior odds of each slab against the spike. Writes to the last two arguments.

    Args:
        family: Each term's family.
        related: The probability that each term has relatives in the model.
        n_untried: Terms that the screen kept out, without and with relatives; (2, families).
            They count as absent.
        posterior: (terms, slabs).
        odds: The prior odds that gave that posterior, (terms, slabs).
    """
    n_terms, n_slabs = odds.shape
    for _ in range(_EM_STEPS):
        slabs = np.zeros((n_untried.shape[1], n_slabs))
        present, tried = np.zeros(n_untried.shape), n_untried.copy()
        for term in range(n_terms):
            inclusion = 0.0
            for slab in range(n_slabs):
                slabs[family[term], slab] += posterior[term, slab]
                inclusion += posterior[term, slab]
            for has_kin, share in enumerate((1 - related[term], related[term])):
                present[has_kin, family[term]] += share * inclusion
                tried[has_kin, family[term]] += share
        for term in range(n_terms):
            f = family[term]
            # The added counts are the priors of the mixing weights.
            alone = (present[0, f] + 0.5) / (tried[0, f] + 3)
            rate = alone + related[term] * ((present[1, f] + 1) / (tried[1, f] + 3) - alone)
            each = rate / (1 - rate) / (present[0, f] + present[1, f] + 3)
            absent, total = 1.0, 0.0
            for slab in range(n_slabs):
                absent -= posterior[term, slab]
                new = each * (slabs[f, slab] + 3 * _SLAB_PRIOR[slab])
                posterior[term, slab] *= new / odds[term, slab]
                odds[term, slab] = new
                total += posterior[term, slab]
            for slab in range(n_slabs):
                posterior[term, slab] /= total + max(absent, 0.0)
