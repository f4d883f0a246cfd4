"""Minimising the smoothed ramp loss of a linear score over a ball.

With theta = (b0, b) and f_i = b0 + x_i'b, the loss is sum_i gain_i * (psi(f_i) - 1), subject to
|b| <= radius. The ramp is psi(u) - 1 = u * (|u| - 2) on [-1, 1] and flat outside: a smooth
stand-in for -sign(u). The loss is not convex, so a descent finds a local minimum.

Mo, Qi & Liu (2020) descend by a sequence of convex problems. Spectral projected gradients (Birgin,
Martinez & Raydan, 2000) stop at the same kind of point for the price of about one of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats

# A block of scores stays in the fastest cache while the columns stream past.
_BLOCK = 1024
_MEMORY = 8
_MAX_EVALUATIONS = 1000
# A compiled call cannot be interrupted, so a long descent is made in several.
_CELLS_PER_CALL = 10**9


@dataclass(frozen=True, eq=False)
class RampProblem:
    """The loss for one set of rows.

    Attributes:
        columns: The design matrix transposed: C-ordered float32, (q, n).
        gain: Each row's weighted gain from treatment, (n,), with absolute values that sum to 1.
    """

    columns: Floats
    gain: Floats

    @classmethod
    def of(cls, columns: Floats, gain: Floats) -> "RampProblem":
        """Put gains on the scale that the tolerances assume."""
        if np.count_nonzero(gain) < len(gain) / 2:
            columns, gain = columns[:, gain != 0], gain[gain != 0]
        total = float(np.abs(gain).sum()) or 1.0
        return cls(np.ascontiguousarray(columns, dtype=np.float32), gain / np.float64(total))

    def loss(self, theta: Floats) -> float:
        """The loss at theta."""
        return _evaluate(self.columns, self.gain, theta, np.empty_like(theta))

    def descend(
        self, start: Floats, radius: float, tolerance: float = 1e-7
    ) -> tuple[float, Floats]:
        """Go downhill until the projected gradient is within ``tolerance``: (loss, theta)."""
        theta = np.array(start, dtype=np.float64)
        allowed = int(np.clip(_CELLS_PER_CALL // (self.columns.size + 1), 20, _MAX_EVALUATIONS))
        for _ in range(_MAX_EVALUATIONS // allowed):
            loss, done = _descend(self.columns, self.gain, theta, float(radius), tolerance, allowed)
            if done:
                break
        return loss, theta

    def best_of(
        self, starts: Iterable[Floats], radius: float, tolerance: float = 1e-7
    ) -> tuple[float, Floats]:
        """The lowest of the minima below some starts, or a constant rule if that is as low."""
        net = float(self.gain.sum())
        best = (-abs(net), np.append(1.0 if net > 0 else -1.0, np.zeros(len(self.columns))))
        for start in starts:
            found = self.descend(start, radius, tolerance)
            if found[0] < best[0] - 1e-12:
                best = found
        return best


def ramp(scores: Floats) -> Floats:
    """psi: 2 at and below -1, 1 at 0, and 0 at and above 1."""
    clipped = np.clip(scores, -1, 1)
    return 1 + clipped * (np.abs(clipped) - 2)


def linear_scores(columns: Floats, theta: Floats) -> Floats:
    """f for each row, (n,)."""
    return theta[0] + theta[1:].astype(columns.dtype) @ columns


@kernel(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _evaluate(columns: Floats, gain: Floats, theta: Floats, gradient: Floats) -> float:
    """Return the loss, and write its gradient."""
    loss = 0.0
    for j in range(len(theta)):
        gradient[j] = 0.0
    work = np.empty(_BLOCK)
    for first in range(0, len(gain), _BLOCK):
        weight = gain[first : first + _BLOCK]
        for i in range(len(weight)):
            work[i] = theta[0]
        for j in range(len(columns)):
            column, slope = columns[j, first : first + _BLOCK], theta[j + 1]
            for i in range(len(weight)):
                work[i] += slope * column[i]
        total = 0.0
        for i in range(len(weight)):
            u = min(max(work[i], -1.0), 1.0)
            loss += weight[i] * u * (abs(u) - 2)
            work[i] = 2 * weight[i] * (abs(u) - 1)
            total += work[i]
        gradient[0] += total
        for j in range(len(columns)):
            column, total = columns[j, first : first + _BLOCK], 0.0
            for i in range(len(weight)):
                total += work[i] * column[i]
            gradient[j + 1] += total
    return loss


@kernel()
def _projected_step(
    theta: Floats, gradient: Floats, rate: float, radius: float, step: Floats
) -> float:
    """Write the move to the projection of ``theta - rate * gradient``, and return its length."""
    squares = 0.0
    for j in range(1, len(theta)):
        squares += (theta[j] - rate * gradient[j]) ** 2
    shrink = radius / max(np.sqrt(squares), radius)
    squares = 0.0
    for j in range(len(theta)):
        step[j] = (theta[j] - rate * gradient[j]) * (shrink if j else 1.0) - theta[j]
        squares += step[j] ** 2
    return np.sqrt(squares)


@kernel()
def _descend(
    columns: Floats, gain: Floats, theta: Floats, radius: float, tolerance: float, allowed: int
) -> tuple[float, bool]:
    """Move theta downhill in place, for at most ``allowed`` evaluations; say if it converged."""
    size = len(theta)
    gradient, step = np.empty(size), np.empty(size)
    trial, trial_gradient = np.empty(size), np.empty(size)
    loss = _evaluate(columns, gain, theta, gradient)
    recent = np.empty(_MEMORY)
    for at in range(_MEMORY):
        recent[at] = loss
    rate, fraction = 1.0, 0.0
    for evaluation in range(allowed):
        if fraction == 0:
            if _projected_step(theta, gradient, 1.0, radius, step) <= tolerance:
                return loss, True
            # A leap longer than the ramp is wide can land on the plateau of a constant rule.
            fraction = min(1.0, 1 / _projected_step(theta, gradient, rate, radius, step))
        promised = 0.0
        for j in range(size):
            trial[j] = theta[j] + fraction * step[j]
            promised += fraction * step[j] * gradient[j]
        trial_loss = _evaluate(columns, gain, trial, trial_gradient)
        # Spectral steps work best when they need only beat the worst of the last few losses.
        ceiling = loss
        for at in range(_MEMORY):
            ceiling = max(ceiling, recent[at])
        if trial_loss > ceiling + 1e-4 * promised:
            fraction /= 4
            continue
        moved = curved = 0.0
        for j in range(size):
            moved += (trial[j] - theta[j]) ** 2
            curved += (trial[j] - theta[j]) * (trial_gradient[j] - gradient[j])
            theta[j], gradient[j] = trial[j], trial_gradient[j]
        if moved == 0:
            return loss, True
        rate = moved / max(curved, 1e-6 * moved)
        loss = recent[evaluation % _MEMORY] = trial_loss
        fraction = 0.0
    return loss, False
