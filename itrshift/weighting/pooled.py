"""The default weighting: source and target rows together stand for the target."""

import numpy as np
from scipy.special import expit, logit
from sklearn.base import BaseEstimator

from itrshift.core.canonical import Canonical, rounded
from itrshift.core.estimate import effective_size
from itrshift.core.samples import Floats, Mask, Rows
from itrshift.scores.basis import Basis
from itrshift.scores.models import Models
from itrshift.weighting.protocol import Weights

# Past this size the classifier itself sees any shift that could move a rule.
_MOST_BALANCED_ROWS = 5_000
_ENOUGH_TARGET_ROWS = 100_000
_MOST_MODIFIERS = 6
_LEAST_RELEVANCE = 0.04
_UNSEEN_SHIFT = 0.25
_NEWTON_STEPS = 4
_SCREENED_ROWS = 10_000


class PooledWeighting(BaseEstimator):
    """Weighs every row, source or target, by its probability of being a target row.

    The pooled rows have density proportional to ``n p_s + m p_t``, and the probability is
    ``m p_t / (n p_s + m p_t)``, so the product is the target's density. Unlike a density ratio,
    the weight never passes 1. Where the data show no shift it is constant. It is cut where the
    density ratio nears n, since no source row then supports the fitted effect.
    A target of 100,000 rows needs no help, and the source rows then get no weight.

    Args:
        balance: Move the weighted means of the effect's main modifiers toward the target's. A
            small target can hide from the classifier a shift that still changes the best rule.
        smooth: Learn from a smoothed bootstrap of the weighted rows, when they are few.
    """

    def __init__(self, *, balance: bool = True, smooth: bool = True) -> None:
        self.balance = balance
        self.smooth = smooth

    def weigh(self, models: Models) -> Weights:
        """Weigh the rows of both samples. A target without rows has only a density ratio."""
        source, target = models.study.source, models.study.target
        if not isinstance(target, Rows):
            return Weights(models.density_ratio)
        shift = models.shift
        chance = np.r_[shift.source_probability, shift.target_probability]
        if self.balance and len(target) <= _MOST_BALANCED_ROWS:
            weight = np.concatenate([rows.weight / rows.weight.mean() for rows in (source, target)])
            modifiers = _modifiers(models, target, rounded(weight * chance))
            chance = _tilted(chance, modifiers, np.arange(len(chance)) >= len(source), weight)
        if effective_size(target.weight) >= _ENOUGH_TARGET_ROWS:
            chance = np.r_[np.zeros(len(source)), np.ones(len(target))]
        trust = 1 / (1 + np.r_[shift.source_ratio, shift.target_ratio] / len(source))
        in_source, in_target = np.split(rounded(chance * trust), [len(source)])
        return Weights(in_source, in_target, self.smooth)


def _modifiers(models: Models, target: Rows, weight: Floats) -> Floats:
    """The standardised features that explain most of the fitted effects, (n + m, few)."""
    means, X = models.arm_means(), np.vstack([models.study.shared_X, target.X])
    rows = slice(None, None, 1 + len(X) // _SCREENED_ROWS)
    Z = Canonical.of(X[rows])(X)
    basis = Basis.of(Z[rows], n_curves=2)
    effects = np.vstack([means.source, means.target])[rows]
    effects = effects - effects.mean(axis=1, keepdims=True)
    share = weight[rows] / (weight[rows].sum() or 1)
    functions = basis(Z[rows]).astype(np.float64)
    functions -= (functions @ share)[:, None]
    covariance = functions * share @ (effects - share @ effects)
    explained = np.sum(covariance**2, axis=1) / (functions**2 @ share + 1e-9)
    # A flag for missing values may stand for a blank in the target alone, which is no shift.
    lines = np.intersect1d(basis.first, basis.lines)
    relevance = np.add.reduceat(explained, lines)
    best = np.argsort(-relevance, kind="stable")[:_MOST_MODIFIERS]
    best = best[relevance[best] > _LEAST_RELEVANCE * relevance.max(initial=0)]
    Z = Z[:, np.searchsorted(basis.first, lines[best], side="right") - 1]
    return np.clip(np.nan_to_num(Z - np.nanmean(Z, axis=0)), -5, 5).astype(np.float64)


def _tilted(chance: Floats, features: Floats, is_target: Mask, weight: Floats) -> Floats:
    """Add a ridge logistic regression on the features to the log odds."""
    design = np.column_stack([np.ones(len(chance)), features])
    ridge = np.eye(design.shape[1]) / _UNSEEN_SHIFT**2
    log_odds, slopes = logit(chance), np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        hessian = design.T * (weight * chance * (1 - chance)) @ design + ridge
        slopes += np.linalg.solve(hessian, weight * (is_target - chance) @ design - ridge @ slopes)
        chance = expit(log_odds + design @ slopes)
    return chance
