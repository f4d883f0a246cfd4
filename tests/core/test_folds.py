import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.folds import assign_folds


@given(seed=st.integers(0, 10**6), n=st.integers(20, 200))
def test_clusters_stay_whole_whatever_they_are_called(seed, n):
    groups = np.random.default_rng(seed).integers(0, 12, n)
    fold, renamed = (
        assign_folds(n, 5, np.random.default_rng(seed), groups=codes)
        for codes in (groups, 99 - groups)
    )
    assert all(len(set(fold[groups == group])) == 1 for group in set(groups))
    np.testing.assert_array_equal(fold, renamed)


@given(seed=st.integers(0, 10**6))
def test_a_rare_class_is_spread_evenly(seed):
    arm = np.r_[np.zeros(95, int), np.ones(5, int)]
    fold = assign_folds(100, 5, np.random.default_rng(seed), balance=arm)
    assert sorted(fold[arm == 1]) == [0, 1, 2, 3, 4]
