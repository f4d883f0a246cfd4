"""The one model of a binary probability: propensities, missing outcomes and target membership."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from itrshift.core.canonical import Canonical, rounded
from itrshift.core.samples import Floats, Ints, Mask, Trial
from itrshift.scores.additive import Additive, fit_additive
from itrshift.scores.folded import Folded
from itrshift.scores.links import Logit

# Covariates must improve the held-out log likelihood by this much, or they are ignored.
_LEAST_GAIN = 1.0
_NEAREST_TO_CERTAIN = 1e-9


@dataclass(frozen=True, eq=False)
class Probability:
    """A fitted P(label | x).

    Attributes:
        held_out: The probability at each training row, fitted without its cluster; (n,).
        rate: The weighted share of positive labels.
    """

    held_out: Floats
    rate: float
    _fitted: tuple[Canonical, Additive] | None = None

    @property
    def is_constant(self) -> bool:
        """Whether the data show no dependence on the covariates. Every probability is ``rate``."""
        return self._fitted is None

    def predict(self, X: Floats) -> Floats:
        """The probability at new rows, (n,)."""
        if self._fitted is None:
            return np.full(len(X), self.rate)
        canonical, model = self._fitted
        return _uncertain(model(canonical(X))[:, 0])


def fit_probability(
    X: Floats | tuple[Floats, ...],
    label: Mask | Ints,
    *,
    weight: Floats | None = None,
    groups: Ints | None = None,
    seed: int | None = 0,
) -> Probability:
    """Fit a sparse additive logistic model with lines, curves and products of covariates.

    Args:
        X: Features, (n, p), with NaN for missing; or the parts of that matrix, to save a copy.
        label: True or 1 for the positive rows, (n,).
        weight: Row weights; their scale carries no meaning.
        groups: Clusters, which are held out whole and discount the evidence.
        seed: Fixes the folds.
    """
    y = np.asarray(label, dtype=np.float64)
    weight = np.ones(len(y)) if weight is None else rounded(weight / weight[weight > 0].mean())
    rate = float(np.average(y, weights=weight))
    constant = Probability(np.full(len(y), rate), rate)
    tables = X if isinstance(X, tuple) else (X,)
    canonical = Canonical.of(*tables)
    if np.ptp(y[weight > 0]) == 0 or len(canonical.columns) == 0:
        return constant
    one_arm = np.zeros(len(y), dtype=np.intp)
    trial = Trial(X=canonical(*tables), y=y, arm=one_arm, n_arms=1, weight=weight, groups=groups)
    strata = (y != y[0]).astype(np.intp)
    model, held_out = fit_additive(Folded.of(trial, strata, seed), Logit(rate))
    chance = _uncertain(held_out[:, 0])
    gain = weight @ (xlogy(y, chance / rate) + xlogy(1 - y, (1 - chance) / (1 - rate)))
    return Probability(chance, rate, (canonical, model)) if gain > _LEAST_GAIN else constant


def _uncertain(chance: Floats) -> Floats:
    return np.clip(chance, _NEAREST_TO_CERTAIN, 1 - _NEAREST_TO_CERTAIN)
