import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.canonical import Canonical, canonical_outcome


@given(seed=st.integers(0, 10**6), power=st.integers(-150, 150), offset=st.floats(-100, 100))
def test_units_signs_and_column_order_give_the_same_bits(seed, power, offset):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=40), rng.integers(0, 3, 40), rng.exponential(size=40)])
    X[rng.random(X.shape) < 0.1] = np.nan
    other = ((X + offset) * rng.choice([-1.7, 0.3], 3) * 10.0**power)[:, rng.permutation(3)]
    np.testing.assert_array_equal(Canonical.of(X)(X), Canonical.of(other)(other))


def test_constant_columns_are_dropped_unless_their_blanks_differ():
    X = np.array([[1, 5, np.nan], [1, np.nan, np.nan], [1, 5, np.nan]])
    assert Canonical.of(X).columns.tolist() == [1]


def test_an_outcome_keeps_its_direction():
    y = np.array([3.0, -1.0, 2.0, 8.0])
    z, centre, scale = canonical_outcome(y)
    assert scale > 0
    np.testing.assert_allclose(centre + scale * z, y, rtol=1e-6)


def test_a_long_matrix_keeps_a_level_that_its_sample_misses_and_may_come_in_parts():
    X = np.column_stack([np.random.default_rng(0).normal(size=120_000), np.zeros(120_000)])
    X[7, 1] = 1
    parts = X[:60_000], X[60_000:]
    assert sorted(Canonical.of(X).columns) == [0, 1]
    np.testing.assert_array_equal(Canonical.of(*parts)(*parts), Canonical.of(X)(X))
