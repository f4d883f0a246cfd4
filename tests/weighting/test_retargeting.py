import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.contrast import CausalForest
from itrshift.core.errors import InputError
from itrshift.data.study import build_study
from itrshift.scores.models import Models
from itrshift.weighting.retargeting import Retargeting, relative_variances, retarget


def two_arms(e):
    return np.column_stack([1 - e, e])


def weights_of(weighting, X, y, arm, propensity):
    study = build_study(X, y, treatment=arm, propensity=propensity, control=0)
    return weighting.weigh(Models(study, 0, CausalForest(100))).source


@pytest.mark.parametrize(
    ("propensity", "denominator", "reference"),
    [
        ([0.6, 0.3, 0.1], 14, [0.2, 0.35, 0.45]),
        ([1 / 3] * 3, 8, [1 / 3] * 3),
        ([0.7, 0.1, 0.1, 0.1], 80 / 3, [0, 1 / 3, 1 / 3, 1 / 3]),
    ],
)
def test_several_arms_give_the_known_denominators(propensity, denominator, reference):
    found = retarget(np.array([propensity]))
    assert 4 * found.variance[0] == pytest.approx(denominator)
    np.testing.assert_allclose(found.reference[0], reference)


@given(seed=st.integers(0, 999), n_arms=st.integers(2, 7))
def test_the_reference_minimises_the_largest_variance(seed, n_arms):
    rng = np.random.default_rng(seed)
    propensity, variances = rng.dirichlet(np.full(n_arms, 2), 3), rng.uniform(0.3, 3, (3, n_arms))
    found, noise = retarget(propensity, variances), (variances / propensity)[1]
    rho = cp.Variable(n_arms, nonneg=True)
    largest = cp.max(cp.hstack([noise @ cp.square(arm - rho) for arm in np.eye(n_arms)]))
    lowest = cp.Problem(cp.Minimize(largest), [cp.sum(rho) == 1]).solve(cp.CLARABEL)
    assert found.variance[1] == pytest.approx(lowest, rel=1e-5)
    np.testing.assert_allclose(found.reference[1], rho.value, atol=2e-3)


@pytest.mark.parametrize("pad", [0, 0.25, 64])
def test_two_arms_give_kallus_padded_weights(pad):
    e = np.linspace(0.01, 0.9, 9)
    expected = 1 / (1 / (e * (1 - e)) + 2 * pad)
    np.testing.assert_allclose(retarget(two_arms(e), pad=pad).weight, expected / expected.mean())


def test_infinite_padding_is_no_retargeting_and_no_overlap_is_no_weight():
    propensity = two_arms(np.array([0.0, 0.5]))
    np.testing.assert_array_equal(retarget(propensity, pad=math.inf).weight, [1, 1])
    np.testing.assert_allclose(retarget(propensity).weight, [0, 2], atol=1e-50)


@pytest.mark.parametrize("n_arms", [2, 3])
def test_estimated_variances_favour_quiet_rows_whatever_the_units(n_arms):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(2400, 2)), np.arange(2400) % n_arms
    noisy = X[:, 0] > 0
    y = X[:, 1] + np.where(noisy, 3, 1) * rng.normal(size=2400)
    weighting = Retargeting("estimated")
    weight = weights_of(weighting, X, y, arm, "equal")
    assert 6 < np.median(weight[~noisy]) / np.median(weight[noisy]) < 12
    restated = weights_of(weighting, X[:, ::-1] * 50, 1e-9 * y, arm, "equal")
    np.testing.assert_allclose(restated, weight, rtol=1e-6)


def test_an_arm_too_rare_to_model_takes_the_mean_variance():
    X, arm = np.random.default_rng(0).normal(size=(200, 2)), 1 * (np.arange(200) < 10)
    study = build_study(X, X[:, 0] ** 2, treatment=arm, propensity=0.05)
    variances = relative_variances(study.source, np.zeros((200, 2)), seed=0)
    assert (variances[:, 1] == 1).all()
    assert np.ptp(variances[:, 0]) > 0


@pytest.mark.parametrize("parameters", [{"pad": -1}, {"pad": math.nan}, {"variances": "known"}])
def test_bad_parameters_are_refused_by_name(parameters):
    X = np.random.default_rng(0).normal(size=(40, 2))
    with pytest.raises(InputError, match=next(iter(parameters))):
        weights_of(Retargeting(**parameters), X, X.sum(axis=1), np.arange(40) % 2, 0.5)
