import numpy as np
import pytest
from scipy import stats

from itrshift.core.estimate import Estimate, effective_size, weighted_mean


def test_equal_weights_give_students_interval():
    values = np.random.default_rng(0).normal(size=12)
    estimate = Estimate.of(*weighted_mean(values))
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval()
    )


def test_two_samples_give_welchs_interval():
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=8), rng.normal(0, 3, size=20)
    (mean_a, var_a), (mean_b, var_b) = weighted_mean(a), weighted_mean(b)
    estimate = Estimate.of(mean_a - mean_b, var_a, var_b)
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(welch)


def test_copying_rows_within_clusters_adds_no_information():
    values = np.random.default_rng(2).normal(size=15)
    copied = weighted_mean(np.repeat(values, 7), groups=np.repeat(np.arange(15), 7))
    assert Estimate.of(*copied) == pytest.approx(Estimate.of(*weighted_mean(values)))


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales_neither_overflow_nor_vanish(scale):
    values = np.random.default_rng(3).normal(size=30)
    plain = Estimate.of(*weighted_mean(values))
    assert Estimate.of(*weighted_mean(values * scale)).times(1 / scale) == pytest.approx(plain)


def test_effective_size_counts_only_rows_that_carry_weight():
    assert effective_size(np.array([2.0, 2.0, 0.0, 2.0])) == pytest.approx(3)
