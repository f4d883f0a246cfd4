"""Retargeting (Kallus, 2020): learn where the arms overlap, whatever the target."""

from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import BaseEstimator

from itrshift.core.canonical import rounded
from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Trial
from itrshift.core.seeds import child_seed
from itrshift.weighting.protocol import Weights

if TYPE_CHECKING:
    from itrshift.scores.models import Models

# Squared residuals are noisy: leaves are large, and no row's variance may near 0 by luck.
_VARIANCE_LEAF = 40
_VARIANCE_TREES = 200
_VARIANCE_FLOOR = 0.05
_SMALLEST_PROPENSITY = 1e-100


@dataclass(frozen=True, eq=False)
class Retarget:
    """The weighting and the reference policy under which policy values are least noisy.

    Attributes:
        weight: omega, with mean 1, (n,).
        reference: rho, each arm's probability under the reference policy, (n, K). Values are
            measured against it, which moves no maximiser.
        variance: The largest variance, over arms, of an arm's score less the reference's, (n,).
    """

    weight: Floats
    reference: Floats
    variance: Floats


def retarget(propensity: Floats, variances: Floats | float = 1.0, pad: float = 0.0) -> Retarget:
    """Kallus's weights, omega = 1 / (4 * variance + 2 * pad).

    With zeta_a = variances_a / propensity_a, the reference minimises the largest of
    ``sum_a zeta_a (1[a = b] - rho_a)^2`` over arms b. Among J arms, rho_a = (1 - xi / zeta_a) / 2
    with xi = (J - 2) / sum_a (1 / zeta_a), and 4 * variance = sum_a zeta_a - (J - 2) xi. An arm
    whose rho would be negative is left out. Two arms of equal variance give omega = e (1 - e).

    Args:
        propensity: Each arm's probability, (n, K).
        variances: The outcome's variance under each arm, (n, K), or one number.
        pad: 0 is full retargeting, and infinity is none.
    """
    if not (isinstance(pad, Real) and pad >= 0):
        raise InputError(f"pad is {pad!r}. Give 0 for full retargeting, or more for less of it.")
    noise = variances / np.maximum(propensity, _SMALLEST_PROPENSITY)
    kept = np.ones(noise.shape, dtype=bool)
    while True:
        n_spare = kept.sum(axis=1) - 2
        xi = n_spare / np.sum(kept / noise, axis=1)
        quietest = np.where(kept, noise, np.inf).argmin(axis=1)
        # Among three arms or fewer, only rounding can make a share negative.
        rows = np.flatnonzero((noise[np.arange(len(noise)), quietest] < xi) & (n_spare > 1))
        if len(rows) == 0:
            break
        kept[rows, quietest[rows]] = False
    spread = np.sum(kept * noise, axis=1) - n_spare * xi
    weight = 1 / (spread + 2 * pad) if pad < np.inf else np.ones(len(spread))
    return Retarget(weight / weight.mean(), kept * (1 - xi[:, None] / noise) / 2, spread / 4)


class Retargeting(BaseEstimator):
    """Weighs each source row by how precisely it compares the arms, for any number of arms.

    It uses no target data. If the class of rules holds the best rule, the weights only remove
    noise; if not, the rule is best for the rows with good overlap and not for the target.

    Args:
        variances: "equal", or "estimated" by a forest of squared held-out residuals for each arm.
        pad: Added twice to the weights' denominator, in units of the outcome's mean variance.
            0 is full retargeting, and infinity is none.
    """

    def __init__(self, variances: str = "equal", pad: float = 0.0) -> None:
        self.variances = variances
        self.pad = pad

    def weigh(self, models: "Models") -> Weights:
        """Weigh the source rows of ``models.study``."""
        if self.variances not in ("equal", "estimated"):
            raise InputError(f"variances is {self.variances!r}. Choose 'equal' or 'estimated'.")
        variances: Floats | float = 1.0
        if self.variances == "estimated":
            seed = child_seed(models.seed, "variances")
            variances = relative_variances(models.study.source, models.arm_means().source, seed)
        # A missing outcome is as uninformative as another arm.
        seen = models.propensity * models.chances.response[:, None]
        return Weights(retarget(seen, variances, self.pad).weight)


def relative_variances(trial: Trial, arm_means: Floats, seed: int) -> Floats:
    """Each arm's held-out residual variance at each row, over the mean variance, (n, K)."""
    from itrshift.forest.regression import regression_forest

    residual = np.nan_to_num(trial.y - arm_means[np.arange(len(trial)), trial.arm])
    counted = trial.weight * ~np.isnan(trial.y)
    variances = np.ones(arm_means.shape)
    if not (counted * residual).any():
        return variances
    squares = (residual / np.abs(residual).max()) ** 2
    squares = rounded(squares / np.average(squares, weights=counted))
    for arm in range(trial.n_arms):
        weight = counted * (trial.arm == arm)
        if np.count_nonzero(weight) >= _VARIANCE_LEAF:
            variances[:, arm] = regression_forest(
                trial.X,
                squares,
                weight=weight,
                groups=trial.groups,
                n_trees=_VARIANCE_TREES,
                seed=child_seed(seed, arm),
                min_node=_VARIANCE_LEAF,
            ).out_of_bag
    return np.maximum(variances, _VARIANCE_FLOOR)
