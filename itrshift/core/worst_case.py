"""The largest expected loss over reweightings of a distribution (Mo, Qi & Liu, 2020).

    R_c(Z) = sup {E[w Z] : w >= 0, E[w] = 1, E[w^k] <= c^k}
           = min over eta of  eta + c * E[(Z - eta)_+^q]^(1/q),    q = k / (k - 1).

With k = infinity the constraint is w <= c, and R_c is the mean of the worst 1/c of the mass.
"""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats

# Nearer to 1 than this, rounding hides the slope of the dual.
_NO_REWEIGHTING = 1 + 1e-12


@dataclass(frozen=True)
class WorstCase:
    """The solution of the dual problem.

    Attributes:
        risk: R_c.
        threshold: The minimising eta. The worst reweighting is proportional to
            (loss - eta)_+^(q-1). It is minus infinity at c = 1, and the largest loss once c is so
            large that all the mass can be put there.
    """

    risk: float
    threshold: float


def worst_case(losses: Floats, mass: Floats, c: float, k: float = 2.0) -> WorstCase:
    """Compute R_c for a loss that takes finitely many values.

    Args:
        losses: The values, (n,). Repeated calls are quicker if these are already ascending.
        mass: Their probabilities, (n,), at any scale.
        c: The size of the set of reweightings, at least 1.
        k: The power that measures that size, above 1; it may be infinity.
    """
    check_reweightings(c, k)
    order = np.argsort(losses, kind="stable")
    order = order[mass[order] > 0]
    values, share = losses[order].astype(np.float64), mass[order] / mass.sum(dtype=np.float64)
    if c <= _NO_REWEIGHTING:
        return WorstCase(float(share @ values), -np.inf)

    largest, power = float(values[-1]), conjugate(k)
    n_lower = int(np.searchsorted(values, largest))
    if n_lower == 0 or c * share[n_lower:].sum() ** (1 / power) >= 1 - 1e-12:
        return WorstCase(largest, largest)

    # Depths below the largest loss, as shares of the range, keep every power within [0, 1].
    span = largest - float(values[0])
    depths, share = (largest - values[::-1]) / span, share[::-1].copy()
    if power == 1:
        reach = depths[min(int(np.searchsorted(np.cumsum(share), 1 / c)), len(depths) - 1)]
    else:
        reach = _best_reach(depths, share, c, power)
    excess, share = _excess(depths, share, reach)
    threshold = largest - span * reach
    norm = span * reach * (share @ excess**power) ** (1 / power)
    return WorstCase(float(threshold + c * norm), float(threshold))


def conjugate(k: float) -> float:
    """The power q with 1/k + 1/q = 1."""
    return 1 / (1 - 1 / k)


def check_reweightings(c: float, k: float) -> None:
    """Refuse a size or a power that describes no set of reweightings."""
    if not (isinstance(c, Real) and 1 <= c < np.inf):
        raise InputError(f"c is {c!r}. Give a finite number of at least 1; 1 means no reweighting.")
    if not (isinstance(k, Real) and k > 1):
        raise InputError(f"k is {k!r}. Give a number above 1, or math.inf to bound the weights.")


def _excess(depths: Floats, share: Floats, reach: float) -> tuple[Floats, Floats]:
    """(loss - eta) / (largest - eta) for the losses above eta, and their probabilities."""
    above = np.searchsorted(depths, reach)
    return 1 - depths[:above] / reach, share[:above]


def _best_reach(depths: Floats, share: Floats, c: float, power: float) -> float:
    """How far below the largest loss eta lies: where the worst weights have mean 1."""
    from scipy.optimize import brentq

    def surplus(log_reach: float) -> float:
        excess, mass = _excess(depths, share, np.exp(log_reach))
        weighted = mass * excess ** (power - 1)
        return float(c * weighted.sum() / (weighted @ excess) ** (1 - 1 / power) - 1)

    nearest = depths[np.searchsorted(depths, 0, side="right")]
    return float(np.exp(brentq(surplus, np.log(nearest / 2), np.log(2 * c / (c - 1)), maxiter=500)))
