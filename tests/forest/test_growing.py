"""The compiled search and traversal, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.forest import ensemble
from itrshift.forest.ensemble import Grower, Settings
from itrshift.forest.growing import Grove, Limits, grow_grove, new_scratch
from itrshift.forest.training import Training


def grower_of(X, y, treatments=None, weight=None, groups=None):
    labels = y[:, None] if treatments is None else np.column_stack([y, treatments])
    moments = np.column_stack([np.ones(len(y)), y])
    return Grower.of(Training.of(X, weight, groups, 0), labels, moments)


def leaf_of(grove, tree, codes):
    link = grove.roots[tree]
    while link >= 0:
        column, threshold, left, right = grove.nodes[link]
        link = left if codes[column] <= threshold else right
    return ~link


def one_tree(grower, limits):
    """A tree, with the rows that chose its splits and the rows that filled its leaves."""
    n = len(grower.data.codes)
    work = new_scratch(grower.data, len(grower.training.binning.features), n, seed=1)
    grove = Grove(
        np.empty(1, np.int32),
        np.empty((n, 4), np.int32),
        np.empty((n, 4), np.float32),
        np.zeros((1, n + 1), bool),
    )
    _, n_leaves = grow_grove(grower.data, limits, work, grove)
    rows = work.rows[: limits.drawn]
    return grove, n_leaves, rows[: limits.choosing], rows[limits.choosing :]


def naive_score(labels, left, limits):
    w, b, *treatments = labels.astype(float).T
    b = b - np.average(b, weights=w)
    total = 0
    for a in treatments or [None]:
        if a is None:
            a, residual, enough = np.ones(len(b)), b, True
        else:
            a = a - np.average(a, weights=w)
            residual = b - a * np.sum(w * a * b) / np.sum(w * a * a)
            counts = [np.sum(side & sign) for side in (left, ~left) for sign in (a > 0, a <= 0)]
            enough = min(counts) >= limits.min_node
        sizes = np.array([np.sum(w[side]) for side in (left, ~left)])
        if enough and sizes.min() >= limits.alpha * sizes.sum():
            gradient = np.sum((w * a * residual)[left])
            score = gradient**2 * np.sum(1 / sizes) / np.average(a * a, weights=w)
            total += max(score - limits.penalty * np.sum((w * residual) ** 2) / w.sum(), 0)
    return total


@pytest.mark.parametrize("n_treatments", [0, 1, 3])
@given(seed=st.integers(0, 999), min_node=st.integers(1, 20), alpha=st.floats(0.01, 0.25))
def test_the_root_split_is_the_best_that_is_allowed(n_treatments, seed, min_node, alpha):
    rng = np.random.default_rng(seed)
    X = rng.integers(6, size=(800, 5)).astype(float)
    X[rng.uniform(size=800) < 0.2, 1] = np.nan
    treatments = rng.integers(2, size=(800, n_treatments)) + rng.normal(0, 0.1, (800, 1))
    grower = grower_of(X, rng.normal(size=800), treatments, rng.uniform(0.5, 2, 800))
    limits = Limits(1, 400, 200, np.full(256, 6), min_node, alpha, 0.1)
    grove, _, choosing, _ = one_tree(grower, limits)
    codes, labels = grower.data.codes[choosing], grower.data.labels[choosing]
    best = max(
        naive_score(labels, column <= threshold, limits)
        for column in codes.T[:6]
        for threshold in np.unique(column)[:-1]
    )
    column, threshold = grove.nodes[grove.roots[0], :2]
    assert naive_score(labels, codes[:, column] <= threshold, limits) == pytest.approx(best, 1e-4)


def test_leaves_hold_the_mean_of_the_filling_rows_alone_and_none_is_empty():
    rng = np.random.default_rng(0)
    grower = grower_of(rng.normal(size=(600, 3)), rng.normal(size=600))
    grove, n_leaves, choosing, filling = one_tree(
        grower, Limits(1, 300, 200, np.full(256, 3), 2, 0.05, 0.0)
    )
    leaves = np.array([leaf_of(grove, 0, codes) for codes in grower.data.codes[filling]])
    assert not set(choosing) & set(filling)
    assert n_leaves > 20 and set(leaves) == set(range(n_leaves))
    means = np.bincount(leaves, grower.data.labels[filling, 1]) / np.bincount(leaves)
    np.testing.assert_allclose(grove.leaves[:n_leaves, 1], means, atol=1e-5)


def test_out_of_bag_averages_the_leaves_of_the_trees_that_omit_the_row():
    rng = np.random.default_rng(1)
    grower = grower_of(rng.normal(size=(150, 20)), rng.normal(size=150))
    forest, rows = grower.grow(Settings(), 120, 0), grower.training
    found = forest.estimate(lambda means: means[:, 1], rows.codes, rows.buckets)
    expected = [
        np.mean(
            [
                grove.leaves[leaf_of(grove, tree, codes), 1]
                for grove in forest.groves
                for tree in np.flatnonzero(~grove.used[:, bucket])
            ]
        )
        for codes, bucket in zip(rows.codes, rows.buckets, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_pair_of_trees_draws_from_one_half_sample():
    rng = np.random.default_rng(2)
    grower = grower_of(rng.normal(size=(100, 2)), rng.normal(size=100))
    used = grower.grow(Settings(subsample=0.4), 20, 0, bag=2).groves[0].used
    assert (used.sum(axis=1) == 40).all()
    assert ((used[::2] | used[1::2]).sum(axis=1) <= 50).all()
    assert ((used[1:-1:2] | used[2::2]).sum(axis=1) > 50).all()


def test_rows_per_tree_are_capped(monkeypatch):
    monkeypatch.setattr(ensemble, "MOST_ROWS_PER_TREE", 512)
    rng = np.random.default_rng(3)
    grower = grower_of(rng.normal(size=(4096, 2)), rng.normal(size=4096))
    used = grower.grow(Settings(), 4, 0).groves[0].used
    assert (used[:, grower.training.buckets].sum(axis=1) == 512).all()
