from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from itrshift.contrast.members.blend import outcome_weights
from itrshift.contrast.members.kernels import Kernel, evidence
from itrshift.contrast.members.member import Member
from itrshift.contrast.members.tree_sampler import MOST_NODES, NODE, redraw, tree_sums
from itrshift.core.samples import Trial


@pytest.fixture
def process():
    rng = np.random.default_rng(0)
    inputs, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    codes = np.vstack([np.ones(30), rng.normal(size=(2, 30))])
    kernels = [Kernel(np.arange(3), np.arange(2), rng.normal(size=5) / 3, inputs) for _ in "fg"]
    return kernels, inputs, codes, y


def test_with_every_row_as_a_point_the_evidence_is_the_exact_process_s(process):
    kernels, inputs, codes, y = process
    covariance = np.eye(30)
    for kernel, code in zip([*kernels, kernels[1]], codes, strict=True):
        a, b = np.exp(2 * kernel.parameters[-2:])
        distances = cdist(inputs * kernel.relevance, inputs * kernel.relevance, "sqeuclidean")
        own = a * np.exp(-distances / 2) + b * inputs[:, :2] @ inputs[:, :2].T + 1e4
        covariance += own * np.outer(code, code)
    noise = y @ np.linalg.solve(covariance, y) / 30
    exact = (30 * np.log(noise) + np.linalg.slogdet(covariance)[1]) / 2
    assert evidence(*kernels, inputs, codes, y)[0] == pytest.approx(exact, abs=1e-3)


def test_the_gradient_of_the_evidence_matches_finite_differences(process):
    kernels, inputs, codes, y = process
    kernels = [kernel.covering(inputs, 8) for kernel in kernels]

    def at(point):
        moved = [replace(k, parameters=p) for k, p in zip(kernels, np.split(point, 2), strict=True)]
        return evidence(*moved, inputs, codes, y)

    point = np.concatenate([kernel.parameters for kernel in kernels])
    np.testing.assert_allclose(at(point)[1], approx_fprime(point, lambda x: at(x)[0]), atol=1e-4)


def sweep(bins, y, n_trees, rng):
    n, p = bins.shape
    trees, fits = np.zeros((n_trees, MOST_NODES), NODE), np.zeros((n_trees, n), np.float32)
    n_bins, residual = bins.max(axis=0).astype(np.intp) + 1, y.copy()
    redraw(
        bins, n_bins, *np.ones((2, n)), 1.0, 1.0, np.full(p, 1 / p), 8, rng, trees, fits, residual
    )
    return trees, residual


def test_stored_trees_reproduce_the_fit_that_the_sampler_tracked():
    rng = np.random.default_rng(0)
    bins = rng.integers(20, size=(500, 3), dtype=np.uint8)
    y = 5.0 * (bins[:, 0] > 7) * (bins[:, 1] > 3)
    trees, residual = sweep(bins, y, 4, rng)
    np.testing.assert_allclose(tree_sums(trees, bins.T.copy()), y - residual, atol=1e-5)
    assert residual.std() < 0.3


def test_a_lone_cut_is_drawn_with_its_posterior_probability():
    rng = np.random.default_rng(0)
    bins = np.repeat(np.uint8([0, 1]), 50)[:, None]
    y = 0.05 * (2.0 * bins[:, 0] - 1)

    def marginal(part):
        covariance = np.eye(len(part)) + 1
        return (
            np.exp(-part @ np.linalg.solve(covariance, part) / 2) / np.linalg.det(covariance) ** 0.5
        )

    odds = 9 * marginal(y[:50]) * marginal(y[50:]) / marginal(y)
    split = [sweep(bins, y, 1, rng)[0]["child"][0, 0] > 0 for _ in range(2000)]
    assert np.mean(split) == pytest.approx(odds / (1 + odds), abs=0.03)


def test_the_blend_recovers_planted_weights():
    rng = np.random.default_rng(0)
    means = rng.normal(size=(3, 2000, 1))
    y = 0.7 * means[0, :, 0] + 0.3 * means[1, :, 0] + 0.5 * rng.normal(size=2000)
    trial = Trial(X=means[0], y=y, arm=np.zeros(2000, int), n_arms=1, weight=np.ones(2000))
    weights = outcome_weights([Member(None, held_out) for held_out in means], trial)
    np.testing.assert_allclose(weights, [0.7, 0.3, 0], atol=0.03)
