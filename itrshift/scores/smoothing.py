"""A smoothed bootstrap of weighted rows, scored afresh by the contrast model.

With few rows, a handful with large effects can decide between two quite different rules. Many
made-up rows near the real ones average that accident away. The smoothing is done on ranks, so each
covariate keeps its own distribution, and categories and missing values stay as they are.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from itrshift.core.canonical import Canonical, rounded
from itrshift.core.estimate import effective_size
from itrshift.core.samples import Floats

_N_DRAWN = 5_000
_EFFECTIVE_SIZES = (30, 2_500)
_MOST_FEATURES = 200
_FEWEST_VALUES = 20
# The share of each covariate's spread that is redrawn. The first that passes the check is used.
_BANDWIDTHS = (0.65, 0.35)


def smoothed(
    X: Floats, weight: Floats, arm_means: Callable[[Floats], Floats], rng: np.random.Generator
) -> tuple[Floats, Floats] | None:
    """Equally weighted rows and their arm means, or None where the real rows are better.

    Args:
        X: The real rows, (n, p).
        weight: Their weights.
        arm_means: The fitted contrast model.
        rng: The source of randomness.
    """
    size = effective_size(weight)
    if not _EFFECTIVE_SIZES[0] < size < _EFFECTIVE_SIZES[1] or X.shape[1] > _MOST_FEATURES:
        return None
    total = np.cumsum(rounded(weight / weight.mean()))
    rows = np.searchsorted(total, (np.arange(_N_DRAWN) + rng.random()) / _N_DRAWN * total[-1])
    distinct, copy_of = np.unique(rows, return_inverse=True)
    drawn, canonical = X[rows], Canonical.of(X[distinct])
    Z = canonical(drawn)
    moves = np.array([len(np.unique(z)) >= _FEWEST_VALUES for z in Z.T], dtype=bool)
    moves &= ~np.isnan(Z).any(axis=0)
    if not moves.any():
        return None
    columns, sign = canonical.columns[moves], np.sign(canonical.scale[moves])
    ordered = sign * np.sort(sign * drawn[:, columns], axis=0)
    scores = np.column_stack([_normal_scores(z) for z in Z[:, moves].T])
    fixed = np.column_stack([np.ones(_N_DRAWN), np.nan_to_num(Z[:, ~moves])])
    own = scores - fixed @ np.linalg.lstsq(fixed.T @ fixed, fixed.T @ scores, rcond=1e-9)[0]
    noise = (own[rng.permutation(_N_DRAWN)] - own[rng.permutation(_N_DRAWN)]) / np.sqrt(2)
    before = _moments(Z, arm_means(X[distinct])[copy_of])

    for bandwidth in _BANDWIDTHS:
        # Shrinking as the noise is added keeps the correlations.
        moved = scores + (np.sqrt(1 - bandwidth**2) - 1) * own + bandwidth * noise
        values = np.empty_like(ordered)
        np.put_along_axis(values, np.argsort(moved, axis=0), ordered, axis=0)
        drawn[:, columns] = values
        means = arm_means(drawn)
        change = _moments(canonical(drawn), means)[0] - before[0]
        if np.all(change**2 <= (2 * np.log(change.size) + 1) * before[1] / size):
            return drawn, means
    return None


def _normal_scores(values: Floats) -> Floats:
    _, level, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(counts) - counts / 2) / len(values))[level]


def _moments(Z: Floats, means: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each effect times 1 and times each feature; (K, 1 + p).

    Smoothing may move these only within their sampling error. It would move them further if it
    broke a tie that matters, as where one covariate is the product of two others.
    """
    effects = means - means.mean(axis=1, keepdims=True)
    features = np.column_stack([np.ones(len(Z)), np.nan_to_num(Z)])
    mean = effects.T @ features / len(Z)
    return mean, (effects**2).T @ features**2 / len(Z) - mean**2
