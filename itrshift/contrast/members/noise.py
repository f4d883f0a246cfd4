"""Weights for unequal noise, and a tamer outcome for heavy tails. The estimand stays the mean."""

import numpy as np

from itrshift.core.samples import Floats, Trial
from itrshift.scores.additive import fit_additive
from itrshift.scores.folded import Folded
from itrshift.scores.links import Link

# A remedy must promise to cut the variance to this share, since it also has costs.
_WORTH_WEIGHTING = 0.7
_WORTH_CLIPPING = 0.85
_LEAST_SPREAD = 0.45
_CLIP_AT = 1.5
_MEDIAN_OF_HALF_NORMAL = 0.6745
_SKEW_ERRORS = 2.5


def noise_spread(data: Folded, residual: Floats) -> Floats | None:
    """The relative size of the noise at each row, held out; None if it is about equal."""
    trial = data.trial
    size = np.minimum(np.abs(residual), np.quantile(np.abs(residual), 0.99))
    typical = np.average(size, weights=trial.weight)
    if typical < 1e-6:
        return None
    by_arm = fit_additive(data.having(y=size / typical), Link())[1]
    spread = np.maximum(by_arm[np.arange(len(trial)), trial.arm], _LEAST_SPREAD)
    share = trial.weight / trial.weight.sum()
    return spread if 1 / (share @ spread**2) / (share @ spread**-2) < _WORTH_WEIGHTING else None


def tamed(trial: Trial, residual: Floats, spread: Floats) -> Floats | None:
    """Huber's pseudo-outcome, ``fit + clip(residual) / P(not clipped)``; None if it is unwise.

    Clipping leaves the mean alone only where the tails balance, so it is refused if what it cuts
    off leans one way, in any arm or along any covariate.
    """
    standard = (residual / spread)[trial.weight > 0]
    limit = _CLIP_AT * np.median(np.abs(standard)) / _MEDIAN_OF_HALF_NORMAL
    inside = np.mean(np.abs(standard) <= limit)
    variance = np.mean(np.minimum(standard**2, limit**2)) / inside**2
    if limit < 1e-6 or variance > _WORTH_CLIPPING * np.mean(standard**2):
        return None
    clipped = np.clip(residual, -limit * spread, limit * spread)
    cut_off = trial.weight * (residual - clipped)
    for arm in range(trial.n_arms):
        rows = (trial.arm == arm) & (cut_off != 0)
        sides = np.column_stack([np.ones(rows.sum()), np.nan_to_num(np.sign(trial.X[rows]))])
        lean = np.abs(cut_off[rows] @ sides) / (np.sqrt(cut_off[rows] ** 2 @ sides**2) + 1e-12)
        if lean[0] > _SKEW_ERRORS or lean.max() > 1 + np.sqrt(2 * np.log(trial.n_arms * len(lean))):
            return None
    return trial.y - residual + clipped / inside
