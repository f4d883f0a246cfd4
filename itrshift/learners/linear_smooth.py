"""Climbing a smoothed reward, in which each row takes its arm from a softmax of the scores.

    F = sum_i sum_k reward_ik p_ik - stiffness / 2 * max(sum_i share_i (1 - p_i0) - budget, 0)^2
    p_i = softmax(scores_i / bandwidth), with the scores scaled to an SD of 1

The slope of the penalty is the budget's Lagrange multiplier: it acts as a cost of treating. Unlike
a fixed multiplier, the penalty also finds the budget when all rewards are alike.
"""

from collections.abc import Iterable

import numpy as np

from itrshift.core.compiled import kernel
from itrshift.core.samples import Floats, Ints
from itrshift.learners.linear_problem import Problem

_MEMORY = 6
_LONGEST_STEP = 0.3
_SMALLEST_RISE = 2e-6
# The smoothed rule overspends by about one part in this many.
_STIFFNESS = 25.0


def ridged_covariance(problem: Problem, used: Ints) -> Floats:
    """The metric for the length of slopes. The ridge grows as columns outnumber rows."""
    covariance = problem.covariance[np.ix_(used, used)]
    return covariance + (0.002 + len(used) / problem.size) * np.eye(len(used))


class Smoothed:
    """The smoothed reward of rules on some covariates, in whitened coordinates."""

    def __init__(self, problem: Problem, terms: Ints) -> None:
        self.problem = problem
        self.used = problem.columns_of(terms)
        self.whiten = np.linalg.inv(np.linalg.cholesky(ridged_covariance(problem, self.used)))
        self.mean = problem.mean[self.used]
        centred = problem.columns[self.used] - self.mean[:, None].astype(np.float32)
        self.columns = self.whiten.astype(np.float32) @ centred
        self.reward = np.ascontiguousarray(problem.reward, dtype=np.float32)
        self.share = problem.share.astype(np.float32)

    def point_of(self, coefficients: Floats) -> Floats:
        """The nearest rule on these covariates, as (K - 1, 1 + columns) in whitened form."""
        relative = coefficients[:, 1:] - coefficients[:, :1]
        slopes = self.whiten @ (self.problem.covariance[self.used] @ relative[1:])
        return np.vstack([relative[0] + self.problem.mean @ relative[1:], slopes]).T

    def coefficients_of(self, point: Floats) -> Floats:
        """The rule at a point."""
        slopes = self.whiten.T @ point[:, 1:].T
        coefficients = np.zeros((1 + len(self.problem.columns), 1 + len(point)))
        coefficients[0, 1:] = point[:, 0] - self.mean @ slopes
        coefficients[1 + self.used, 1:] = slopes
        return coefficients

    def climb(self, point: Floats, bandwidths: Iterable[float], steps: int) -> tuple[Floats, float]:
        """Climb at each bandwidth in turn. Returns the point reached and its smoothed reward."""
        budget = self.problem.budget
        limit = (1.0, 0.0) if budget is None else (budget, _STIFFNESS / budget**2)
        point, value = np.array(point, order="C"), -np.inf
        if point[:, 1:].any():
            for bandwidth in bandwidths:
                data = (self.columns, self.reward, self.share, *limit, float(bandwidth))
                value = _climb(point, data, steps)
        return point, value


Data = tuple[Floats, Floats, Floats, float, float, float]


@kernel(fastmath=True)
def _climb(point: Floats, data: Data, steps: int) -> float:
    """L-BFGS with backtracking. Overwrites ``point`` and returns the value there."""
    n_others, width = point.shape
    size = n_others * width
    work = np.empty((n_others + 3, len(data[2])), np.float32)
    here = point.reshape(size)
    vectors = np.zeros((2 * _MEMORY + 4, size))
    moves, changes = vectors[:_MEMORY], vectors[_MEMORY : 2 * _MEMORY]
    gradient, trial, trial_gradient, direction = vectors[-1], vectors[-2], vectors[-3], vectors[-4]
    alphas = np.zeros(_MEMORY)
    length = _length(here, n_others)
    for i in range(size):
        here[i] /= length
    value, stored = _objective(here, data, gradient, work), 0
    for _ in range(steps):
        _combine(direction, gradient, 0.0, gradient)
        scale = 1.0
        for age in range(stored - 1, max(stored - _MEMORY, 0) - 1, -1):
            move, change = moves[age % _MEMORY], changes[age % _MEMORY]
            alphas[age % _MEMORY] = _dot(move, direction) / _dot(move, change)
            _combine(direction, direction, -alphas[age % _MEMORY], change)
            if age == stored - 1:
                scale = _dot(move, change) / _dot(change, change)
        if stored == 0:
            scale = data[5] / (np.sqrt(_dot(gradient, gradient)) + 1e-12)
        _combine(direction, direction, scale - 1.0, direction)
        for age in range(max(stored - _MEMORY, 0), stored):
            move, change = moves[age % _MEMORY], changes[age % _MEMORY]
            beta = _dot(change, direction) / _dot(move, change)
            _combine(direction, direction, alphas[age % _MEMORY] - beta, move)
        step = min(1.0, _LONGEST_STEP / (np.sqrt(_dot(direction, direction)) + 1e-12))
        rise = 0.0
        for _ in range(6):
            _combine(trial, here, step, direction)
            rise = _objective(trial, data, trial_gradient, work) - value
            if rise > 0:
                break
            step *= 0.3
        if rise <= 0:
            break
        _combine(direction, trial, -1.0, here)
        _combine(gradient, gradient, -1.0, trial_gradient)
        if _dot(direction, gradient) > 1e-14:
            _combine(moves[stored % _MEMORY], direction, 0.0, direction)
            _combine(changes[stored % _MEMORY], gradient, 0.0, gradient)
            stored += 1
        else:  # Not concave here: forget the curvature.
            stored = 0
        _combine(here, trial, 0.0, trial)
        _combine(gradient, trial_gradient, 0.0, trial_gradient)
        value += rise
        if rise < _SMALLEST_RISE and stored != 1:
            break
    length = _length(here, n_others)
    for i in range(size):
        if i % width:
            here[i] /= length
    return value


@kernel(fastmath=True)
def _objective(point: Floats, data: Data, gradient: Floats, work: Floats) -> float:
    """F at a flattened point, with its slopes scaled to length 1. Writes ``gradient``."""
    columns, reward, share, budget, stiffness, bandwidth = data
    n_arms, n = reward.shape
    width, length = len(columns) + 1, _length(point, n_arms - 1)
    top, total = work[n_arms], work[n_arms + 1]
    for i in range(n):
        top[i] = total[i] = work[0, i] = 0
    for arm in range(1, n_arms):
        score, first = work[arm], (arm - 1) * width
        for i in range(n):
            score[i] = point[first] / bandwidth
        for j in range(1, width):
            slope, column = np.float32(point[first + j] / (length * bandwidth)), columns[j - 1]
            for i in range(n):
                score[i] += slope * column[i]
        for i in range(n):
            top[i] = max(top[i], score[i])
    for arm in range(n_arms):
        chance = work[arm]
        for i in range(n):
            # exp(x) as a polynomial in x / 32, squared five times: unlike exp, it vectorises.
            x = max(np.float64(chance[i] - top[i]), -24.0) / 32
            x = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
            chance[i] = x**32
            total[i] += chance[i]
    value, excess, expected = 0.0, -budget, top
    for i in range(n):
        expected[i] = 0
    for arm in range(n_arms):
        chance, earned = work[arm], reward[arm]
        for i in range(n):
            chance[i] /= total[i]
            expected[i] += chance[i] * earned[i]
    control = work[0]
    for i in range(n):
        value += expected[i]
        excess += share[i] * (1.0 - control[i])
    excess = max(excess, 0.0)
    price, along = np.float32(stiffness * excess), 0.0
    for arm in range(1, n_arms):
        pull, earned, first = work[arm], reward[arm], (arm - 1) * width
        summed = np.float32(0)
        for i in range(n):
            pull[i] *= earned[i] - expected[i] - price * share[i] * control[i]
            summed += pull[i]
        gradient[first] = summed / bandwidth
        for j in range(1, width):
            summed, column = np.float32(0), columns[j - 1]
            for i in range(n):
                summed += pull[i] * column[i]
            gradient[first + j] = summed / (bandwidth * length)
            along += gradient[first + j] * point[first + j]
    # The chain rule through the division by the length.
    for j in range(1, width):
        mean = 0.0
        for at in range(j, len(point), width):
            mean += point[at] / n_arms
        for at in range(j, len(point), width):
            gradient[at] -= along * 2 / (n_arms - 1) * (point[at] - mean) / length**2
    return value - stiffness * excess**2 / 2


@kernel(fastmath=True)
def _length(point: Floats, n_others: int) -> float:
    """The root mean square, over pairs of arms, of the distance between their slopes."""
    width, squares = len(point) // n_others, 0.0
    for j in range(1, width):
        total = 0.0
        for at in range(j, len(point), width):
            total += point[at]
            squares += point[at] ** 2
        squares -= total**2 / (n_others + 1)
    return np.sqrt(2 * squares / n_others) + 1e-100


@kernel(fastmath=True)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(fastmath=True)
def _combine(out: Floats, a: Floats, factor: float, b: Floats) -> None:
    for i in range(len(out)):
        out[i] = a[i] + factor * b[i]
