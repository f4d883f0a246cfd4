"""Choosing a forest's settings by out-of-bag error, after grf."""

from collections.abc import Callable

import numpy as np

from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints
from itrshift.core.seeds import child_seed, generator
from itrshift.forest.ensemble import MOST_ROWS_PER_TREE, Ensemble, Grower, Settings, default_mtry

_TRIED = 50
_CANDIDATES = 1000
_MOST_SCORED_ROWS = 20_000
# How far along each axis of the unit cube the error stays alike, in the order of Settings.
_LENGTH_SCALES = np.array([0.3, 0.7, 2.0, 0.7, 1.5, 1.0])
_NOISE_RATIOS = np.logspace(-3, 1, 9)


def tune_settings(
    grower: Grower,
    residuals: Callable[[Ensemble, Ints], Floats],
    start: Settings,
    n_trees: int,
    seed: int | None,
) -> Settings:
    """Score random settings on small forests, smooth the scores, and keep the best.

    A setting's score is the mean product of the residuals from two independent forests. The noise
    of having few trees cancels from the product, which leaves the error of an infinite forest.

    Args:
        grower: The training rows.
        residuals: A forest's out-of-bag residuals at some of those rows.
        start: The settings to keep unless others score better.
        n_trees: Trees for each setting tried. The finalists get four times as many.
        seed: Fixes the result.
    """
    training = grower.training
    rng = generator(seed, "tuning")
    rows = np.sort(rng.permutation(training.order)[:_MOST_SCORED_ROWS])
    n_rows = min(len(training.order), 2 * MOST_ROWS_PER_TREE)
    most_tried = default_mtry(len(training.binning.knots))
    seeds = [child_seed(seed, "tuning", half) for half in range(2)]

    def settings_at(point: Floats) -> Settings:
        return Settings(
            min_node=max(int((n_rows / 16) ** point[0]), 1),
            subsample=float(0.05 + 0.45 * point[1]) * n_rows / len(training.order),
            honesty=float(0.5 + 0.3 * point[2]),
            mtry=max(int(np.ceil(point[3] * most_tried)), 1),
            alpha=float(point[4] / 4),
            penalty=float(5 * point[5]),
        )

    def score(settings: Settings, trees: int) -> float:
        one, other = (residuals(grower.grow(settings, trees // 2, half), rows) for half in seeds)
        return float(np.mean(training.weight[rows] * one * other))

    # A Latin hypercube, so that every stretch of every axis is tried.
    strata = rng.permuted(np.tile(np.arange(_TRIED), (6, 1)), axis=1).T
    tried = (strata + rng.uniform(size=strata.shape)) / _TRIED
    scores = np.array(thread_map(lambda point: score(settings_at(point), n_trees), tried, "Tuning"))
    if np.ptp(scores) == 0:
        return start
    fresh = rng.uniform(size=(_CANDIDATES, 6))
    best = fresh[_smoothed(tried, scores, fresh).argmin()]
    finalists = [start, settings_at(best), settings_at(tried[scores.argmin()])]
    return finalists[np.argmin(thread_map(lambda each: score(each, 4 * n_trees), finalists))]


def _smoothed(points: Floats, scores: Floats, at: Floats) -> Floats:
    """A Gaussian process's mean, with its noise level chosen by marginal likelihood."""
    from scipy.spatial.distance import cdist

    def covariance(rows: Floats) -> Floats:
        return np.exp(-cdist(rows / _LENGTH_SCALES, points / _LENGTH_SCALES, "sqeuclidean") / 2)

    spectrum, basis = np.linalg.eigh(covariance(points))
    rotated = basis.T @ (scores - scores.mean())
    variances = spectrum + _NOISE_RATIOS[:, None]
    deviance = np.log(np.mean(rotated**2 / variances, axis=1)) + np.log(variances).mean(axis=1)
    return covariance(at) @ (basis @ (rotated / variances[deviance.argmin()]))
