import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itrshift.evaluation.bounds import risk_bounds, sensitivity


def population(seed, n=30):
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=n), rng.choice([-1.0, 1.0], n), rng.exponential(size=n)


@settings(max_examples=100)
@given(seed=st.integers(0, 10**6), noise=st.floats(0, 3), k=st.sampled_from([2, 3, np.inf]))
def test_both_bounds_hold_on_finite_populations(seed, noise, k):
    rng, contrast, decision, ratio = population(seed)
    shifted = rng.normal(0.5) * contrast + noise * rng.normal(size=30)
    found = risk_bounds(contrast, shifted, decision, ratio, k=k)
    assert found.risk == pytest.approx(-np.average(shifted * decision, weights=ratio))
    assert found.risk <= min(found.lr_bound, found.dr_bound) + 1e-9
    uncapped = risk_bounds(contrast, shifted, decision, ratio, k=k, cap=np.inf)
    assert uncapped.dr_remainder <= uncapped.lr_remainder + 1e-9


def test_without_contrast_shift_the_ratio_bound_is_exact_and_the_tighter():
    _, contrast, decision, ratio = population(0)
    found = risk_bounds(contrast, contrast, decision, ratio)
    assert found.lr_bound == pytest.approx(found.risk)
    assert found.dr_bound > found.lr_bound
    assert found.c == pytest.approx(np.sqrt(np.mean((ratio / ratio.mean()) ** 2)))


def test_the_gain_vanishes_once_all_weight_can_sit_on_the_untreated():
    gains = np.r_[np.linspace(1, 2, 75), np.zeros(25)]
    found = sensitivity(gains, np.ones(100))
    assert found.breakdown == pytest.approx(0.25**-0.5, rel=1e-3)
    assert found.curve["worst_gain"].iloc[0] == pytest.approx(gains.mean())
    assert (np.diff(found.curve["worst_gain"]) <= 1e-12).all()


def test_a_gain_for_everyone_never_vanishes_and_a_loss_starts_vanished():
    assert sensitivity(np.linspace(1, 2, 50), np.ones(50)).breakdown == np.inf
    assert sensitivity(np.linspace(-2, 1, 50), np.ones(50)).breakdown == 1
