import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from itrshift.forest.binning import Binning


def codes_of(column, new=None):
    binning = Binning.of(column[:, None])
    codes = binning((column if new is None else new)[:, None])
    return codes[:, : len(binning.features)].astype(int)


@given(arrays(float, 40, elements=st.floats(-1e200, 1e200), unique=True))
def test_codes_keep_the_order_of_values(values):
    steps = np.diff(codes_of(values)[np.argsort(values), 0])
    assert (steps >= 0).all() or (steps <= 0).all()
    assert steps.any()


def test_an_outlier_leaves_the_other_rows_apart():
    values = np.append(np.linspace(0, 1, 200), 1e12)
    assert len(np.unique(codes_of(values))) == len(values)


def test_a_long_tail_gets_more_than_its_share_of_the_codes():
    values = np.sort(np.random.default_rng(0).lognormal(size=10_000))
    codes = codes_of(values)[:, 0]
    assert np.ptp(codes[-100:]) > 0.25 * np.ptp(codes)


def test_missing_values_are_lowest_in_one_column_and_highest_in_its_twin():
    codes = codes_of(np.array([1, np.nan, 2, 3.0]))
    seen = codes[[0, 2, 3]]
    assert (seen[:, 0] == seen[:, 1]).all()
    assert codes[1, 0] < seen.min() and seen.max() < codes[1, 1]


def test_a_missing_value_that_training_never_saw_is_the_median():
    codes = codes_of(np.arange(11.0) ** 3, new=np.array([np.nan, 125]))
    assert codes[0] == codes[1]
