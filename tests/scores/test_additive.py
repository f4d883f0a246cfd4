import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.samples import Trial
from itrshift.scores.additive import N_FOLDS, fit_additive
from itrshift.scores.basis import Basis
from itrshift.scores.folded import Folded
from itrshift.scores.links import FittedLink, Link, Log


def folded(X, y):
    arm = np.zeros(len(y), dtype=int)
    return Folded.of(Trial(X=X, y=y, arm=arm, n_arms=1, weight=np.ones(len(y))), arm, 0)


def test_held_out_predictions_match_least_squares_refitted_without_each_fold():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 3)).astype(float)
    data = folded(X, X @ [3, -2, 4] + 0.3 * rng.normal(size=300))
    model, held_out = fit_additive(data, Link())
    design, reference = np.column_stack([np.ones(300), X]), np.empty(300)
    for rows in data.folds(N_FOLDS):
        others = np.delete(np.arange(300), rows)
        reference[rows] = design[rows] @ np.linalg.lstsq(design[others], data.trial.y[others])[0]
    gap = np.std(held_out[:, 0] - reference)
    assert gap < 0.5 * np.std(model(X)[:, 0] - reference)


def test_the_prior_suits_a_sparse_truth_and_a_dense_one():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(500, 50)), rng.normal(size=500)
    # Least squares would have a squared error of 50 / 500 on both.
    for truth, most in ((X[:, 0], 0.02), (X @ rng.normal(size=50) * 0.06, 0.1)):
        model = fit_additive(folded(X, truth + noise), Link())[0]
        assert np.mean((model(X)[:, 0] - truth) ** 2) < most


def test_a_link_recovers_what_no_sum_of_terms_can():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 8))
    truth = np.exp(0.3 * X.sum(axis=1) - 0.36)
    data = folded(X, np.maximum(truth + 0.05 * rng.normal(size=1500), 0))
    plain, *linked = (
        np.std(fit_additive(data, link)[0](X)[:, 0] - truth)
        for link in (Link(), Log(truth.max()), FittedLink())
    )
    assert max(linked) < 0.3 * plain


@given(st.integers(0, 1000), st.sampled_from([2, 3, 7, 30, 1000]))
def test_the_basis_interpolates_its_nodes_and_is_flat_beyond_them(seed, n_values):
    rng = np.random.default_rng(seed)
    basis = Basis.of(rng.choice(rng.lognormal(size=n_values), (200, 1)).astype("f4"), 5)
    nodes = basis.nodes[0][np.isfinite(basis.nodes[0])]
    x = np.r_[rng.normal(size=50) * 5, nodes, -1e15, 1e15].astype("f4")
    reference = [np.interp(x, nodes, values[: len(nodes)]) for values in basis.values.T]
    np.testing.assert_allclose(basis(x[:, None]), reference, atol=1e-3, rtol=1e-3)


def test_rare_levels_are_multiplied_by_common_ones_but_not_by_each_other():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 3)) < [0.015, 0.015, 0.5]) * 1.0
    terms = fit_additive(folded(X, X.sum(axis=1) + rng.normal(size=2000)), Link())[0].terms
    products = zip(terms.left[terms.right > 0], terms.right[terms.right > 0], strict=True)
    assert sorted(products) == [(1, 3), (2, 3)]
