import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.samples import Moments
from itrshift.scores.balancing import entropy_balance


def balance(g, means, weight=None, names="abcdefgh"):
    moments = Moments(g, np.asarray(means, dtype=float), 100, tuple(names[: g.shape[1]]))
    return entropy_balance(moments, np.ones(len(g)) if weight is None else weight)


def normal(n, q, seed=0):
    return np.random.default_rng(seed).standard_normal((n, q))


def test_weights_solve_the_primal_problem():
    cp = pytest.importorskip("cvxpy")
    g, means = normal(60, 3), np.array([0.5, -0.3, 0.2])
    base = np.random.default_rng(1).dirichlet(np.full(60, 5))
    share = cp.Variable(60)
    constraints = [cp.sum(share) == 1, g.T @ share == means]
    cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(share, base))), constraints).solve()
    np.testing.assert_allclose(balance(g, means, 7 * base), share.value / base, rtol=2e-3)


@given(st.integers(0, 10_000), st.integers(1, 6), st.floats(0, 2))
def test_a_planted_exponential_tilt_is_recovered(seed, q, strength):
    rng = np.random.default_rng(seed)
    g, weight = rng.standard_normal((300, q)), rng.uniform(0.2, 2, 300)
    ratio = np.exp(g @ rng.normal(0, strength / np.sqrt(q), q))
    ratio /= np.average(ratio, weights=weight)
    found = balance(g, np.average(g, axis=0, weights=weight * ratio), weight)
    np.testing.assert_allclose(found, ratio, rtol=1e-4)


def test_units_copies_and_constants_change_nothing():
    g, means = normal(200, 2), np.array([0.4, -0.2])

    def disguised(x):
        return np.stack([1e200 * x[..., 1], 1e-200 * x[..., 0], 5 - x[..., 0], 0 * x[..., 0]], -1)

    np.testing.assert_allclose(
        balance(disguised(g), disguised(means)), balance(g, means), rtol=1e-6
    )


def test_a_share_of_zero_removes_those_rows():
    g = np.column_stack([np.arange(200) < 50, normal(200, 1)])
    ratio = balance(g, [0, 0.3])
    assert ratio[:50].max() < 1e-5
    np.testing.assert_allclose(ratio[50:], balance(g[50:, 1:], [0.3]) * 200 / 150, rtol=1e-5)


def test_rows_without_weight_cannot_make_a_mean_reachable():
    g, weight = np.arange(10.0)[:, None], np.r_[np.ones(9), 0]
    assert balance(g, [7.5], weight)[-1] == 0
    with pytest.raises(InputError, match="'a'"):
        balance(g, [8.5], weight)


def test_nothing_to_match_leaves_the_rows_alone():
    assert np.all(balance(np.zeros((8, 0)), []) == 1)


def test_an_unreachable_mean_names_only_its_covariate():
    with pytest.raises(InputError, match="summary of 'b':"):
        balance(normal(200, 3), [0.1, 9, 0.1])


@pytest.mark.parametrize("noise", [0, 0.05])
def test_means_that_conflict_name_only_the_covariates_in_conflict(noise):
    g = normal(200, 4)
    g[:, 3] = g[:, 1] + noise * g[:, 3]
    with pytest.raises(InputError, match="summaries of 'b', 'd' at once"):
        balance(g, [0.1, 0.5, 0, -0.5])


def test_more_means_than_rows_are_refused():
    with pytest.raises(InputError, match="No weighting"):
        balance(normal(5, 8), np.zeros(8))
