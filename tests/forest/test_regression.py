import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestRegressor

from itrshift.core.errors import InputError
from itrshift.forest import regression_forest


def draw(n=400, p=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, 0] + rng.normal(size=n), rng


def test_error_is_no_worse_than_scikit_learns():
    X, y, _ = draw(1500)
    peer = RandomForestRegressor(50, min_samples_leaf=5, random_state=0).fit(X[:1000], y[:1000])
    ours = regression_forest(X[:1000], y[:1000])
    errors = [np.mean((model.predict(X[1000:]) - X[1000:, 0]) ** 2) for model in (ours, peer)]
    assert errors[0] < errors[1]


@pytest.mark.parametrize("n_clusters", [2, 3, 5, 40])
@pytest.mark.parametrize("n_trees", [1, 100])
def test_out_of_bag_ignores_the_rows_own_cluster(n_clusters, n_trees):
    X, y, _ = draw()
    groups = np.arange(400) % n_clusters
    fit = regression_forest(X, y + 1000 * (groups == 1), groups=groups, n_trees=n_trees)
    assert np.isfinite(fit.out_of_bag).all()
    assert np.abs(fit.out_of_bag[groups == 1]).max() < 5


def test_two_clusters_still_learn_from_each_other():
    X, y, _ = draw(1000)
    fit = regression_forest(X, y, groups=np.arange(1000) % 2)
    assert np.corrcoef(fit.out_of_bag, X[:, 0])[0, 1] > 0.9


def test_one_cluster_is_refused():
    X, y, _ = draw()
    with pytest.raises(InputError, match="at least 2 clusters"):
        regression_forest(X, y, groups=np.zeros(400, int))


def test_rows_of_no_weight_are_as_good_as_absent():
    X, y, _ = draw()
    kept = np.arange(400) % 3 > 0
    fit = regression_forest(X, np.where(kept, y, 1e9), weight=1.0 * kept, n_trees=50)
    alone = regression_forest(X[kept], y[kept], n_trees=50)
    np.testing.assert_array_equal(fit.out_of_bag[kept], alone.out_of_bag)
    np.testing.assert_array_equal(fit.out_of_bag[~kept], alone.predict(X[~kept]))


def test_weights_tilt_the_mean():
    X, _, rng = draw(2000)
    y = rng.integers(2, size=2000)
    assert regression_forest(X, y, weight=1 + 3.0 * y).out_of_bag.mean() == pytest.approx(0.8, 0.03)


@pytest.mark.parametrize("value_if_missing", [-1, 1, 5])
def test_missing_rows_go_left_right_or_apart(value_if_missing):
    X, _, _ = draw(1000, 2)
    y = np.sign(X[:, 0])
    X[::4, 0], y[::4] = np.nan, value_if_missing
    found = regression_forest(X, y).predict(np.array([[np.nan, 0], [-1, 0], [1, 0]]))
    np.testing.assert_allclose(found, [value_if_missing, -1, 1], atol=0.1)


def test_a_step_is_placed_more_finely_than_any_fixed_grid_of_256():
    x = np.random.default_rng(0).uniform(size=(20_000, 1))
    fit = regression_forest(x, 1.0 * (x[:, 0] > 0.4321), n_trees=100)
    assert np.diff(fit.predict(np.array([[0.4311], [0.4331]])))[0] > 0.6


@given(n=st.integers(2, 30), p=st.integers(0, 40), seed=st.integers(0, 99))
def test_predictions_stay_within_the_outcomes_on_any_small_table(n, p, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.choice([0, 1, -1e300, np.nan], size=(n, p)), rng.normal(size=n)
    fit = regression_forest(X, y, weight=10.0 ** rng.uniform(-5, 5, n), n_trees=5, min_node=1)
    found = np.concatenate([fit.out_of_bag, fit.predict(rng.normal(size=(3, p)))])
    assert (found >= y.min() - 1e-5).all() and (found <= y.max() + 1e-5).all()
