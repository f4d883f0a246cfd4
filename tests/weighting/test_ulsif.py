import densratio
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from itrshift.core.errors import InputError
from itrshift.core.samples import Rows
from itrshift.weighting.kernel_fit import KernelFit
from itrshift.weighting.ulsif import GRID, ULSIF


def shifted(n=400, m=300, p=2, shift=0.7, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, p)), rng.normal(size=(m, p)) + shift * np.eye(p)[0]


def true_ratio(X, shift=0.7):
    return np.exp(shift * X[:, 0] - shift**2 / 2)


def refitted_loss(source, target, centres, width, penalty, a):
    s, t = (np.exp(-cdist(r.X, centres, "sqeuclidean") / (2 * width**2)) for r in (source, target))
    v, w, losses = source.weight, target.weight, []
    for i in range(min(len(s), len(t))):
        others_v, others_w = v * (np.arange(len(v)) != i), w * (np.arange(len(w)) != i)
        second = (1 - a) * (s.T * others_v) @ s / (len(s) - 1)
        second += a * (t.T * others_w) @ t / (len(t) - 1)
        mean = others_w @ t / (len(t) - 1)
        alpha = np.linalg.solve(second + penalty * np.eye(len(centres)), mean).clip(0)
        r_s, r_t = s[i] @ alpha, t[i] @ alpha
        losses.append((1 - a) * v[i] * r_s**2 / 2 + w[i] * (a * r_t**2 / 2 - r_t))
    return np.mean(losses)


@pytest.mark.parametrize(
    ("n", "m", "mixing", "weighted"),
    [(30, 18, 0, False), (18, 30, 0.1, False), (2, 2, 0, False), (140, 150, 0.6, True)],
)
def test_the_closed_form_equals_refitting_without_each_pair(n, m, mixing, weighted):
    rng = np.random.default_rng(1)
    draws = [rng.exponential(size=size) if weighted else np.ones(size) for size in (n, m)]
    source, target = (
        Rows(X=X, weight=weight / weight.mean())
        for X, weight in zip(shifted(n, m), draws, strict=True)
    )
    centres, grid, pairs = target.X[:12], np.array(GRID[::2]), np.arange(min(n, m))
    fit = KernelFit.of(source, target, centres, grid, mixing)
    expected = [[refitted_loss(source, target, centres, s, k, mixing) for k in grid] for s in grid]
    found = fit.leave_one_out(source.take(pairs), target.take(pairs), grid)
    np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("mixing", [0, 0.3])
def test_at_one_width_and_penalty_it_agrees_with_densratio(mixing):
    source, target = shifted(200, 60)
    ours = ULSIF(None, mixing=mixing, widths=[0.8], penalties=[0.1], standardize=False)
    theirs = densratio.densratio(
        target, source, "RuLSIF", alpha=mixing, sigma_range=[0.8], lambda_range=[0.1], verbose=False
    )
    np.testing.assert_allclose(
        ours.fit(source, target).predict(source), theirs.compute_density_ratio(source), rtol=1e-4
    )


def test_it_has_under_half_the_error_of_a_flat_ratio():
    source, target = shifted(2000, 2000)
    error = ULSIF().fit(source, target).predict(source) - true_ratio(source)
    assert np.mean(error**2) < np.var(true_ratio(source)) / 2


def test_the_cap_is_applied_last():
    source, target = shifted(shift=2)
    free = ULSIF(cap=None).fit(source, target).predict(target)
    assert free.max() > 10
    np.testing.assert_array_equal(ULSIF().fit(source, target).predict(target), free.clip(max=10))


@given(seed=st.integers(0, 99), scale=st.sampled_from([1e-150, -3.7, 1e150]))
def test_units_and_column_order_change_nothing(seed, scale):
    source, target = shifted(40, 20, p=3, seed=seed)
    source[::7, 1] = np.nan

    def restated(X):
        return (X[:, ::-1] + 5) * [scale, 1, 0.01]

    plain = ULSIF().fit(source, target).predict(source)
    other = ULSIF().fit(restated(source), restated(target)).predict(restated(source))
    np.testing.assert_allclose(other, plain, rtol=1e-5)


def test_weights_count_as_repeated_rows():
    source, target = shifted(30, 20)
    times = np.arange(30) % 3
    model = ULSIF(widths=[1], penalties=[0.1], standardize=False)
    weighted = model.fit(source, target, source_weight=7 * times).predict(source)
    repeated = model.fit(source.repeat(times, axis=0), target).predict(source)
    np.testing.assert_allclose(weighted, repeated, rtol=1e-4)


def test_weighting_the_source_into_the_target_leaves_a_flat_ratio():
    source, target = shifted(2000, 2000)
    ratio = ULSIF().fit(source, target, source_weight=true_ratio(source)).predict(target)
    assert np.mean((ratio - 1) ** 2) < 0.03


def test_text_and_missing_values_carry_the_shift():
    source = pd.DataFrame({"site": ["a", "b"] * 300, "lab": [1.0, 1.0, None] * 200})
    target = pl.DataFrame({"lab": [1.0, None, None] * 200, "site": ["a", "a", "a", "b"] * 150})
    rows = pd.DataFrame({"site": ["a", "b", "a", "b"], "lab": [1, 1, None, None], "other": 0})
    ratio = ULSIF().fit(source, target).predict(rows)
    np.testing.assert_allclose(ratio, [0.75, 0.25, 3, 1], rtol=0.1)


@pytest.mark.parametrize("X", [np.ones((40, 2)), np.random.default_rng(0).normal(size=(80, 900))])
def test_samples_that_cannot_be_told_apart_have_a_ratio_near_one(X):
    half = len(X) // 2
    assert ULSIF().fit(X[:half], X[half:]).predict(X[:half]).mean() == pytest.approx(1, abs=0.2)


def test_threads_change_nothing():
    source, target = shifted(9000, 200)
    one, three = (ULSIF(n_jobs=n).fit(source, target).predict(source) for n in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.parametrize(
    "parameters",
    [{"cap": 0}, {"mixing": 1}, {"widths": []}, {"penalties": [0]}, {"n_centres": 10**6}],
)
def test_bad_parameters_are_refused_by_name(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ULSIF(**parameters).fit(*shifted())


def test_unusable_samples_are_refused():
    source, target = shifted()
    with pytest.raises(InputError, match="target has only 1"):
        ULSIF().fit(source, target[:1])
    with pytest.raises(InputError, match="negative or missing"):
        ULSIF().fit(source, target, source_weight=source[:, 0])
    with pytest.raises(InputError, match="unnamed columns"):
        ULSIF().fit(source, target[:, :1])
