from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from itrshift import InputError
from itrshift.scores.average import Predictions, average_effects, fluctuated, overlapping


def truth(n, seed=0, binary=False, n_arms=2):
    """Confounded rows with their true means and propensities."""
    rng = np.random.default_rng(seed)
    x, codes = rng.uniform(-1.5, 1.5, (n, 1)), np.arange(n_arms)
    propensity = softmax(x * codes, axis=1)
    arm = (rng.random((n, 1)) > propensity.cumsum(axis=1)).sum(axis=1)
    arm[:n_arms] = codes
    means = 2 * x + codes * (1 + x**2)
    means = expit(means) if binary else means
    own = means[np.arange(n), arm]
    y = 1.0 * (rng.random(n) < own) if binary else own + rng.normal(size=n)
    return Predictions(y, arm, means, propensity, np.ones(n))


def true_effect(fit):
    return np.mean(fit.means[:, 1] - fit.means[:, 0])


def test_the_estimators_match_the_papers_formulas():
    fit = truth(300)
    t, g, (Q0, Q1) = fit.arm, fit.propensity[:, 1], fit.means.T
    H, r = t / g - (1 - t) / (1 - g), fit.y - np.where(t, Q1, Q0)
    plug_in, reach = np.mean(Q1 - Q0), 1 / g + 1 / (1 - g)
    expected = {
        "plug-in": plug_in,
        "aiptw": plug_in + np.mean(H * r),
        "tmle": plug_in + H @ r / (H @ H) * reach.mean(),
        "targeted": plug_in + 0.03 * reach.mean(),
    }
    found = {method: average_effects(fit, method, np.array([0.03]))[0] for method in expected}
    assert {method: each.value for method, each in found.items()} == pytest.approx(expected)
    assert found["aiptw"].se == pytest.approx(np.std(Q1 - Q0 + H * r, ddof=1) / np.sqrt(300))
    curve = Q1 - Q0 + 0.03 * reach + H * (r - 0.03 * H)
    assert found["targeted"].se == pytest.approx(np.std(curve, ddof=1) / np.sqrt(300))
    assert np.isnan(found["plug-in"].se)


@given(st.integers(0, 1000), st.booleans(), st.integers(2, 4))
def test_tmle_leaves_a_mean_influence_curve_of_zero(seed, binary, n_arms):
    fit = truth(200, seed, binary, n_arms)
    weight = np.random.default_rng(seed).exponential(size=200)
    fit = replace(fit, means=0.5 * fit.means + 0.1, weight=weight)
    values = [each.value for each in average_effects(fit, "tmle")]
    curve = fluctuated(fit).scores() - values
    np.testing.assert_allclose(np.average(curve, axis=0, weights=weight), 0, atol=1e-6)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("method", ["aiptw", "tmle"])
def test_one_right_model_is_enough_and_none_is_not(method, binary):
    fit = truth(40_000, binary=binary)
    flat = np.full_like(fit.means, 0.5)

    def z(wrong):
        [found] = average_effects(replace(fit, **wrong), method)
        return abs(found.value - true_effect(fit)) / found.se

    assert z({"means": flat}) < 3
    assert z({"propensity": flat}) < 3
    assert z({"means": flat, "propensity": flat}) > 20


@pytest.mark.parametrize("method", ["aiptw", "tmle"])
def test_intervals_cover_95_times_in_100(method):
    intervals = [average_effects(truth(300, seed), method)[0] for seed in range(400)]
    assert 0.92 < np.mean([each.low < 1.75 < each.high for each in intervals]) < 0.98


def test_tmle_keeps_risks_between_the_outcomes_two_values():
    fit = truth(100, binary=True)
    moved = fluctuated(replace(fit, y=3 + 2 * fit.y, means=2.5 + 3 * fit.means)).means
    assert moved.min() >= 3 and moved.max() <= 5


def test_copying_rows_within_clusters_does_not_narrow_the_interval():
    fit, copies = truth(100), np.repeat(np.arange(100), 3)
    [copied] = average_effects(replace(fit.take(copies), groups=copies), "aiptw")
    assert copied == pytest.approx(average_effects(fit, "aiptw")[0])


def test_trimming_drops_both_tails_and_an_emptied_arm_is_refused():
    g = np.array([0.005, 0.01, 0.5, 0.995])
    assert overlapping(np.column_stack([1 - g, g]), 0.01).tolist() == [False, True, True, False]
    fit = truth(50)
    with pytest.raises(InputError, match="After trimming"):
        average_effects(fit.take(fit.arm == 0), "aiptw")
