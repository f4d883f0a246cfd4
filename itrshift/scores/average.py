"""Four estimators of the average effect, from predicted arm means Q and propensities g.

They follow Shi, Blei and Veitch (2019). For arm k against control, with r = y - Q(own arm) and
H = 1[arm is k] / g_k - 1[arm is control] / g_0:

    plug-in    mean(Q_k - Q_0)
    aiptw      mean(Q_k - Q_0 + H r)
    tmle       the plug-in after moving Q along H, by the epsilon that fits the outcomes best
    targeted   the plug-in after moving Q along H, by an epsilon that was trained with the model

All but the first take a standard error from the influence curve Q_k - Q_0 + H r - estimate.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from itrshift.core.errors import InputError, suggestion
from itrshift.core.estimate import Estimate, weighted_mean
from itrshift.core.samples import Floats, Ints, Mask, Trial

METHODS = ("plug-in", "aiptw", "tmle", "targeted")
SQUASH = 0.01
_SMALLEST_RISK = 1e-6


def squashed(propensity: Any, n_arms: int) -> Any:
    """Move an array or tensor of propensities away from 0, as targeted regularisation does."""
    return (propensity + SQUASH) / (1 + n_arms * SQUASH)


@dataclass(frozen=True, eq=False)
class Predictions:
    """What the estimators need to know of each row.

    Attributes:
        y: Outcomes, (n,); NaN where missing.
        arm: Arm codes, (n,).
        means: Q, (n, K).
        propensity: g, (n, K).
        weight: Row weights, (n,).
        groups: Cluster codes, (n,), or None.
    """

    y: Floats
    arm: Ints
    means: Floats
    propensity: Floats
    weight: Floats
    groups: Ints | None = None

    @classmethod
    def of(cls, trial: Trial, means: Floats, propensity: Floats) -> Self:
        """Join a trial's rows to the predictions for them."""
        return cls(trial.y, trial.arm, means, propensity, trial.weight, trial.groups)

    def take(self, rows: Mask) -> Self:
        """The same predictions, cut down to some rows."""
        arrays = {name: value for name, value in vars(self).items() if np.ndim(value)}
        return replace(self, **{name: value[rows] for name, value in arrays.items()})

    @property
    def residual(self) -> Floats:
        """The outcome minus its prediction, (n,); 0 where it is missing."""
        return np.nan_to_num(self.y - self.means[np.arange(len(self.y)), self.arm])

    @property
    def clever(self) -> Floats:
        """H for each arm but control, (n, K - 1)."""
        inverse = np.eye(self.means.shape[1])[self.arm] / self.propensity
        return inverse[:, 1:] - inverse[:, :1]

    def scores(self) -> Floats:
        """Q_k - Q_0 + H r, (n, K - 1). Less the estimate, this is the influence curve."""
        correction = self.clever * self.residual[:, None]
        return self.means[:, 1:] - self.means[:, :1] + correction

    def shift(self, epsilon: Floats) -> Floats:
        """The sum of epsilon times H that each row would have under each arm, (n, K)."""
        return np.append(-epsilon.sum(), epsilon) / self.propensity


def check_settings(method: str, trim: float | None) -> None:
    """Refuse an unknown estimator or an impossible trimming level."""
    if method not in METHODS:
        raise InputError(f"There is no estimator {method!r}. {suggestion(method, METHODS)}")
    if trim is not None and not (isinstance(trim, Real) and 0 <= float(trim) < 0.5):
        raise InputError(f"trim is {trim!r}. Give a propensity from 0 up to 0.5, such as 0.01.")


def overlapping(propensity: Floats, trim: float | Floats) -> Mask:
    """The rows that trimming keeps: those where every arm has a chance of ``trim`` or more."""
    return np.asarray(((propensity >= trim) & (propensity > 0)).all(axis=1))


def require_every_arm(arm: Ints, n_arms: int) -> None:
    """Refuse rows in which trimming has left an arm empty."""
    if len(np.unique(arm)) < n_arms:
        raise InputError(
            "After trimming, an arm has no outcomes left: the covariates all but decide the arm. "
            "Leave out any that were measured after treatment, or lower trim."
        )


def average_effects(
    fit: Predictions, method: str, epsilon: Floats | None = None
) -> tuple[Estimate, ...]:
    """Each arm's average effect against control. The plug-in's error and interval are NaN.

    Args:
        fit: The rows that have an outcome, after any trimming.
        method: One of ``METHODS``.
        epsilon: For ``"targeted"``, the trained values, (K - 1,), in the outcome's units.
    """
    require_every_arm(fit.arm, fit.means.shape[1])
    if method == "tmle":
        fit = fluctuated(fit)
    elif method == "targeted":
        assert epsilon is not None
        fit = replace(fit, means=fit.means + fit.shift(epsilon))
    plug_in = np.average(fit.means[:, 1:] - fit.means[:, :1], axis=0, weights=fit.weight)
    if method == "plug-in":
        return tuple(without_interval(value) for value in plug_in)
    estimates = []
    for value, scores in zip(plug_in, fit.scores().T, strict=True):
        corrected, variance = weighted_mean(scores, fit.weight, fit.groups)
        estimates.append(Estimate.of(corrected if method == "aiptw" else value, variance))
    return tuple(estimates)


def without_interval(value: float) -> Estimate:
    """A plug-in estimate: its error is that of the model, which the rows cannot show."""
    return Estimate(float(value), np.nan, np.nan, np.nan)


def fluctuated(fit: Predictions) -> Predictions:
    """TMLE's step, after which the influence curve has mean zero."""
    path = Path.of(fit.y)
    epsilon = path.best_step(fit, fit.clever, fit.weight)
    return replace(fit, means=path.moved(fit.means, fit.shift(epsilon)))


@dataclass(frozen=True)
class Path:
    """The scale on which means are moved: their own, or logits if the outcome has two values."""

    ends: tuple[float, float] | None = None

    @classmethod
    def of(cls, y: Floats) -> Self:
        """The path that suits these outcomes."""
        values = np.unique(y[~np.isnan(y)])
        return cls((values[0], values[1]) if len(values) == 2 else None)

    def moved(self, means: Floats, shift: Floats) -> Floats:
        """The means after a shift on this scale."""
        if self.ends is None:
            return means + shift
        return self.ends[0] + np.ptp(self.ends) * expit(self._logits(means) + shift)

    def best_step(self, fit: Predictions, directions: Floats, weight: Floats) -> Floats:
        """The epsilon, (d,), whose shift ``directions @ epsilon`` fits the outcomes best."""
        weight = np.where(np.isnan(fit.y), 0.0, weight / weight.sum())
        if self.ends is None:
            weighted = directions.T * weight
            return np.linalg.lstsq(weighted @ directions, weighted @ fit.residual)[0]
        offset = self._logits(fit.means[np.arange(len(fit.y)), fit.arm])
        return _logistic_slopes(directions, fit.y == self.ends[1], offset, weight)

    def _logits(self, means: Floats) -> Floats:
        assert self.ends is not None
        risk = (means - self.ends[0]) / np.ptp(self.ends)
        return logit(np.clip(risk, _SMALLEST_RISK, 1 - _SMALLEST_RISK))


def _logistic_slopes(X: Floats, y: Mask, offset: Floats, weight: Floats) -> Floats:
    from scipy.optimize import minimize

    def loss(slopes: Floats) -> tuple[float, Floats]:
        logits = offset + X @ slopes
        cross_entropy = float(weight @ (np.logaddexp(0, logits) - y * logits))
        return cross_entropy, (weight * (expit(logits) - y)) @ X

    def curvature(slopes: Floats) -> Floats:
        risk = expit(offset + X @ slopes)
        return (X.T * (weight * risk * (1 - risk))) @ X

    start, options = np.zeros(X.shape[1]), {"gtol": 1e-10}
    return minimize(loss, start, jac=True, hess=curvature, method="trust-ncg", options=options).x
