"""The best linear rule on a population whose effects are known.

It shares no code with the learners, so that it can judge them. Many starts climb a sigmoid that
sharpens step by step on a subsample; the leaders go on to all rows and to exact line searches.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from itrshift.core.parallel import threads
from itrshift.core.samples import Floats
from itrshift.core.seeds import generator
from itrshift.rules.policies import LinearPolicy

_STARTS = 40
_SCREENING_ROWS = 5_000
_LEADERS = 3
# Widths of the sigmoid, in standard deviations of the rule's score.
_SCREENING_WIDTHS = (0.4, 0.12)
_FINAL_WIDTHS = (0.12, 0.04, 0.012)
# Rows times lines. Many lines pay on a small population, whose gain is jagged.
_POLISH_WORK = 3_000_000


def search_linear(X: Floats, effect: Floats, share: Floats, seed: int = 0) -> LinearPolicy:
    """The linear rule with the largest ``sum(share * effect * treated)`` that the search finds."""
    missing = np.isnan(X)
    gappy = np.flatnonzero(missing.any(axis=0))
    columns = np.column_stack([np.where(missing, 0, X), missing[:, gappy]])
    with threads():
        to_white, centre = _whitening(columns, share)
        Z = np.column_stack([np.ones(len(X)), (columns - centre) @ to_white])
        reward = share * effect
        found = _search(Z, reward / (np.abs(reward).sum() or 1), generator(seed, "best linear"))
    weights = to_white @ found[1:]
    slope, if_missing = np.zeros((2, X.shape[1], 2))
    slope[:, 1], if_missing[gappy, 1] = np.split(weights, [X.shape[1]])
    return LinearPolicy(np.array([0, found[0] - centre @ weights]), slope, if_missing)


def _whitening(columns: Floats, share: Floats) -> tuple[Floats, Floats]:
    """A symmetric map to uncorrelated columns of SD 1, which stay close to the original ones."""
    centre = share @ columns
    scale = np.where(np.ptp(columns, axis=0) > 0, columns.std(axis=0), np.inf)
    scaled = (columns - centre) / scale * np.sqrt(share)[:, None]
    variances, axes = np.linalg.eigh(scaled.T @ scaled)
    kept = variances > 1e-9
    return (axes[:, kept] / np.sqrt(variances[kept])) @ axes[:, kept].T / scale[:, None], centre


def _search(Z: Floats, reward: Floats, rng: np.random.Generator) -> Floats:
    def gain(coefficients: Floats) -> float:
        return float(reward @ (Z @ coefficients > 0))

    everyone = np.eye(Z.shape[1])[0]
    if reward.min() >= 0 or reward.max() <= 0 or not Z[:, 1:].any():
        return max(-everyone, everyone, key=gain)
    rows = rng.permutation(len(Z))[:_SCREENING_ROWS]
    few, their_reward = Z[rows], reward[rows] * len(Z) / len(rows)
    starts = _starts(few, their_reward, rng)
    screened = [_climb(few, their_reward, start, _SCREENING_WIDTHS) for start in starts]
    leaders: list[Floats] = []
    for candidate in sorted(screened, key=gain, reverse=True):
        if len(leaders) < _LEADERS and all(candidate[1:] @ old[1:] < 0.95 for old in leaders):
            leaders.append(candidate)
    climbed = [_climb(Z, reward, leader, _FINAL_WIDTHS) for leader in leaders]
    best = max([*climbed, *starts[:1], *leaders], key=gain)
    return max(-everyone, everyone, _polish(Z, reward, best, rng), key=gain)


def _starts(Z: Floats, reward: Floats, rng: np.random.Generator) -> list[Floats]:
    """The best cuts along: two regressions, each column either way, and random directions."""
    axes = np.eye(Z.shape[1])
    directions = [reward @ Z, np.sign(reward) @ Z, *axes[1:], *-axes[1:]]
    cuts = [_best_cut(Z, reward, direction) for direction in directions]
    cuts.sort(key=lambda cut: -reward @ (Z @ cut > 0))
    # Mixtures of the columns that matter reach optima that isotropic draws miss in many dimensions.
    useful = np.array(cuts[:8])
    drawn = [rng.standard_normal(len(useful)) @ useful for _ in range(_STARTS // 2)]
    drawn += list(rng.standard_normal((_STARTS // 4, Z.shape[1])))
    return cuts[: _STARTS // 4] + [_best_cut(Z, reward, direction) for direction in drawn]


def _best_cut(Z: Floats, reward: Floats, direction: Floats) -> Floats:
    """A unit direction with its best intercept, kept off the far tails, where nothing can climb."""
    unit = np.r_[0, direction[1:] / (np.linalg.norm(direction[1:]) or 1)]
    score = Z @ unit
    order = np.argsort(-score)
    edge = len(Z) // 50
    last = edge + np.cumsum(reward[order])[edge : len(Z) - edge].argmax()
    unit[0] = 1e-9 - score[order[last]]
    return unit


def _climb(Z: Floats, reward: Floats, start: Floats, widths: tuple[float, ...]) -> Floats:
    def loss(coefficients: Floats, width: float) -> tuple[float, Floats]:
        length = np.linalg.norm(coefficients[1:])
        treated = expit(Z @ (coefficients / (length * width)))
        slope = (reward * treated * (1 - treated)) @ Z / (length * width)
        slope[1:] -= (slope @ coefficients) * coefficients[1:] / length**2
        return -float(reward @ treated), -slope

    found = start
    for width in widths if start[1:].any() else ():
        limits = {"maxiter": 40, "ftol": 1e-7}
        found = minimize(loss, found, (width,), "L-BFGS-B", jac=True, options=limits).x
        found = found / np.linalg.norm(found[1:])
    return found


def _polish(Z: Floats, reward: Floats, coefficients: Floats, rng: np.random.Generator) -> Floats:
    """Move to the exact best point along the intercept, then along random sparse directions."""
    score = Z @ coefficients
    for line in range(min(_POLISH_WORK // len(Z), 100 * Z.shape[1]) + 1):
        direction = np.zeros(Z.shape[1])
        moving = rng.integers(Z.shape[1], size=3) if line else [0]
        direction[moving] = rng.standard_normal(len(moving))
        rate = Z @ direction
        moves = np.flatnonzero(rate)
        crossing = -score[moves] / rate[moves]
        order = np.argsort(crossing)
        crossing, total = crossing[order], np.cumsum((reward * np.sign(rate))[moves[order]])
        gaps = np.flatnonzero(np.diff(crossing) > 1e-9)
        if len(gaps):
            best = gaps[total[gaps].argmax()]
            moved = coefficients + (crossing[best] + crossing[best + 1]) / 2 * direction
            moved /= np.linalg.norm(moved)
            if reward @ ((new_score := Z @ moved) > 0) >= reward @ (score > 0):
                coefficients, score = moved, new_score
    return coefficients
