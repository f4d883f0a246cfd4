import numpy as np
import pytest
from scipy.stats import norm

from itrshift.core.errors import InputError
from itrshift.forest import causal_forest
from itrshift.forest.causal import LocalRegression, require_room


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 3)), rng.integers(2, size=n) - 0.5, rng.normal(size=n)


def test_moments_give_least_squares_and_its_influence():
    rng = np.random.default_rng(0)
    z, y = np.column_stack([np.ones(50), rng.normal(size=(50, 3))]), rng.normal(size=50)
    regression = LocalRegression(np.zeros((4, 4)))
    moments = regression.moments(z, y)
    means = moments.mean(axis=0, keepdims=True, dtype=float)
    fitted = np.linalg.lstsq(z, y)[0]
    influence = np.linalg.solve(z.T @ z / 50, z.T * (y - z @ fitted))[1:]
    np.testing.assert_allclose(regression.slopes(means)[0], fitted[1:], atol=1e-5)
    np.testing.assert_allclose(regression.linearise(means)[0] @ moments.T, influence, atol=1e-4)


def test_a_constant_effect_without_noise_makes_no_split():
    X, treatment, _ = draw(300)
    fit = causal_forest(X, 3 * treatment, treatment, n_trees=20)
    np.testing.assert_allclose(fit.out_of_bag, 3, rtol=1e-5)
    assert not fit.importances(3).any()


def test_variance_follows_the_little_bags_formula():
    # With no covariates each tree is one leaf: the means of 1, t, t^2, y and t y.
    X, treatment, y = draw(200)
    fit = causal_forest(X[:, :0], y, treatment, n_trees=60)
    leaves = fit.ensemble.groves[0].leaves[:, :5].astype(float)
    _, t, tt, m, tm = leaves.T
    _, T, TT, M, TM = leaves.mean(axis=0)
    effect = (TM - T * M) / (TT - T**2)
    r = (tm - T * m - M * t + T * M - effect * (tt - 2 * T * t + T**2)) / (TT - T**2)
    between = np.mean(r.reshape(30, 2).mean(axis=1) ** 2)
    within = np.mean(r**2) - between
    s = max(between, within) * np.sqrt(2 / 30)
    z = (between - within) / s
    expected = (between - within + s * norm.pdf(z) / norm.cdf(z)) * fit.scale**2
    assert fit.variance(X[:1, :0])[0, 0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("cluster_size", [1, 5])
def test_variance_is_near_the_spread_over_repeated_studies(cluster_size):
    at = draw(20, 99)[0] / 2
    estimates, variances = [], []
    for seed in range(40):
        X, treatment, y = (np.repeat(each, cluster_size, axis=0) for each in draw(300, seed))
        groups, weight = np.arange(len(y)) // cluster_size, np.exp(X[:, 0] / 2)
        fit = causal_forest(X, y, treatment, groups=groups, weight=weight, seed=seed)
        estimates.append(fit.predict(at))
        variances.append(fit.variance(at))
    # Half-samples overstate the variance of so small a forest, as they do in grf.
    assert 0.8 < np.mean(variances) / np.var(estimates, axis=0, ddof=1).mean() < 2


def test_tuning_smooths_noise_and_sharpens_signal():
    X, treatment, noise = draw(600)
    for effect, spread in [(np.zeros(600), 1.0), (np.sin(3 * X[:, 0]), 0.1)]:
        y = treatment * effect + spread * noise
        plain, tuned = (causal_forest(X, y, treatment, tune=tune) for tune in (False, True))
        errors = [np.mean((fit.out_of_bag[:, 0] - effect) ** 2) for fit in (plain, tuned)]
        assert errors[1] < 0.7 * errors[0]


def test_too_many_rows_for_the_arms_are_refused():
    require_room(1_000_000, 20)
    with pytest.raises(InputError, match="fewer arms"):
        require_room(1_000_000, 50)
