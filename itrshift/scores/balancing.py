"""Entropy balancing: weights for a target known only by some means (Hainmueller 2012)."""

import numpy as np
from scipy.special import logsumexp

from itrshift.core.canonical import rounded
from itrshift.core.errors import InputError, listing
from itrshift.core.samples import Floats, Moments

# In source standard deviations. A mean on the edge of what the source holds, such as a share of
# 0, is met to this tolerance too, by weights that all but vanish on some rows.
_TOLERANCE = 1e-7
_MOST_STEPS = 100
# Repeated or complementary functions make the Hessian singular.
_RIDGE = 1e-11


def entropy_balance(moments: Moments, weight: Floats) -> Floats:
    """The density ratio nearest to 1, in relative entropy, that gives the target's means.

    The ratio is proportional to exp(theta' g), where theta minimises the convex function
    log sum_i weight_i exp(theta' (g_i - means)).

    Args:
        moments: The functions g at the source rows, and their means in the target.
        weight: The source's own row weights, (n,).

    Returns:
        The ratio, (n,), whose mean under ``weight`` is 1. It is 0 where ``weight`` is.

    Raises:
        InputError: If no weights give these means. It names the covariates at fault.
    """
    counted = weight > 0
    base = weight[counted] / weight.sum()
    gaps = _standardised(moments.source[counted] - moments.means, base)
    share = _tilt(gaps, base)
    if share is None:
        raise InputError(_why_not(gaps, base, np.array(moments.covariates)))
    ratio = np.zeros(len(weight))
    ratio[counted] = share / base
    return rounded(ratio)


def _standardised(gaps: Floats, base: Floats) -> Floats:
    gaps = gaps / np.maximum(np.abs(gaps).max(axis=0), np.finfo(float).tiny)
    spread = np.sqrt(base @ (gaps - base @ gaps) ** 2)
    return gaps / np.where(spread > 1e-9, spread, 1)


def _tilt(gaps: Floats, base: Floats) -> Floats | None:
    """Shares that make each column's mean 0, by damped Newton steps; None if there are none."""
    log_share = np.log(base)
    # The objective's minimum is minus a relative entropy, which no reweighting takes below this.
    objective, lowest = 0.0, log_share.min() - 1e-6
    for _ in range(_MOST_STEPS):
        share = np.exp(log_share)
        gradient = share @ gaps
        if np.abs(gradient).max(initial=0) < _TOLERANCE:
            return share
        centred = (gaps - gradient) * np.sqrt(share)[:, None]
        step = -np.linalg.solve(centred.T @ centred + _RIDGE * np.eye(len(gradient)), gradient)
        change, promised = gaps @ step, gradient @ step
        while (fall := logsumexp(log_share + change)) > promised / 4 + 1e-13:
            change, promised = change / 2, promised / 2
        log_share, objective = log_share + change - fall, objective + fall
        if objective < lowest:
            break
    return None


def _why_not(gaps: Floats, base: Floats, owner: np.ndarray) -> str:
    def possible(names: list[str]) -> bool:
        return _tilt(gaps[:, np.isin(owner, names)], base) is not None

    names = list(dict.fromkeys(owner.tolist()))
    if alone := [name for name in names if not possible([name])]:
        return (
            f"No weighting of the source can match the target's summary of {listing(alone)}: the "
            "source has no such people. Check those figures and their units, or leave them out."
        )
    for name in list(names):
        if not possible(others := [other for other in names if other != name]):
            names = others
    return (
        f"No weighting of the source can match the target's summaries of {listing(names)} at once, "
        "though it can match each. Check those figures, or leave one of them out."
    )
