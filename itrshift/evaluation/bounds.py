"""What a rule could lose if the target differs in ways that its covariates do not show."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats
from itrshift.core.worst_case import worst_case

_FARTHEST_C = 100.0


@dataclass(frozen=True)
class RiskBounds:
    """Liang & Zhao's Theorem 3.1. Risks are -E[C d], with d = +1 for treatment and -1 for control.

    With estimates plugged in, these are diagnostics and not guarantees.

    Attributes:
        risk: The rule's risk under the target's contrast.
        lr_bound: v * (the risk under the source's contrast) + ``lr_remainder``.
        dr_bound: mean v(x) * (the worst-case risk at ``c``) + ``dr_remainder``.
        lr_remainder: The size of the part of the target's contrast that no multiple v explains.
        dr_remainder: The size of the part that no positive function v(x) explains.
        c: The radius of the robust bound.
    """

    risk: float
    lr_bound: float
    dr_bound: float
    lr_remainder: float
    dr_remainder: float
    c: float


def risk_bounds(
    contrast: Floats,
    target_contrast: Floats,
    decision: Floats,
    ratio: Floats,
    *,
    weight: Floats | None = None,
    k: float = 2.0,
    cap: float = 10.0,
) -> RiskBounds:
    """Both bounds on a finite source population.

    Args:
        contrast: The source's contrast at each row.
        target_contrast: The target's contrast at the same rows.
        decision: +1 to treat and -1 not to.
        ratio: The density ratio; it is scaled to mean 1.
        weight: The rows' masses in the source.
        k: The order of the robust bound, at least 2.
        cap: The largest v(x), which is otherwise unbounded where the contrast crosses 0.
    """
    if not k >= 2:
        raise InputError(f"k is {k}, and the bounds hold only for k of 2 or more.")
    mass = np.ones(len(ratio)) if weight is None else weight
    mass = mass / mass.sum()
    ratio = ratio / (mass @ ratio)
    in_target = mass * ratio

    def size(values: Floats) -> float:
        return float(np.sqrt(in_target @ values**2))

    squared = in_target @ contrast**2
    multiple = max(in_target @ (target_contrast * contrast) / squared, 0) if squared > 0 else 0
    lr_remainder = size(target_contrast - multiple * contrast)

    quotient = np.divide(target_contrast, contrast, out=np.zeros(len(mass)), where=contrast != 0)
    v = np.clip(quotient, 0, cap)
    mean_v, dr_remainder = in_target @ v, size(target_contrast - v * contrast)
    c = ratio.max() if np.isinf(k) else (mass @ ratio**k) ** (1 / k)
    c = max(c * v.max() / mean_v if mean_v > 0 else c, 1.0)
    return RiskBounds(
        risk=float(-in_target @ (target_contrast * decision)),
        lr_bound=float(-multiple * in_target @ (contrast * decision) + lr_remainder),
        dr_bound=float(mean_v * worst_case(-contrast * decision, mass, c, k).risk + dr_remainder),
        lr_remainder=lr_remainder,
        dr_remainder=dr_remainder,
        c=float(c),
    )


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """A rule's worst gain over every reweighting w of the target with E[w^k] <= c^k.

    With k = 2, such a reweighting keeps an effective share 1 / c^2 of the target.

    Attributes:
        curve: Columns ``c`` and ``worst_gain``.
        breakdown: The c at which the gain vanishes: 1 if there is none to lose, and infinity if
            it survives to c = 100.
    """

    curve: pd.DataFrame
    breakdown: float


def sensitivity(gains: Floats, weight: Floats, k: float = 2.0, points: int = 15) -> Sensitivity:
    """The curve for a population whose rows have these gains and weights."""
    from scipy.optimize import brentq

    order = np.argsort(-gains)
    losses, mass = -gains[order], weight[order] / weight.sum()
    # Untreated rows gain exactly 0, so the curve can reach 0 and stay there without crossing.
    nothing = 1e-9 * np.abs(gains).max()

    def worst_gain(c: float) -> float:
        return -worst_case(losses, mass, c, k).risk

    if worst_gain(1.0) <= nothing:
        breakdown = 1.0
    elif worst_gain(_FARTHEST_C) > nothing:
        breakdown = np.inf
    else:
        breakdown = brentq(lambda c: worst_gain(c) - nothing, 1.0, _FARTHEST_C, xtol=1e-4)
    last = 3.0 if np.isinf(breakdown) else max(1.25 * breakdown, 1.5)
    # The curve falls like a square root at first, so the points crowd there.
    radii = 1 + (last - 1) * np.linspace(0, 1, points) ** 2
    curve = pd.DataFrame({"c": radii, "worst_gain": [worst_gain(c) for c in radii]})
    return Sensitivity(curve, float(breakdown))
