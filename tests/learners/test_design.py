import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.samples import Sample
from itrshift.learners.design import Design, unit_rewards


def messy_sample(seed, n=60):
    rng = np.random.default_rng(seed)
    level = rng.integers(3, size=n)
    X = np.column_stack(
        [rng.normal(50, 9, n), level == 1, level == 2, np.full(n, 4.0), np.ones(n), rng.random(n)]
    )
    X[:5, 0] = X[3:9, 1:3] = X[10:20, 3] = np.nan
    return Sample(
        X=X, weight=rng.random(n), scores=rng.normal(size=(n, 3)), covariate_of=(0, 1, 1, 2, 3, 4)
    )


def test_columns_are_standardised_and_each_covariate_has_one_missing_flag():
    sample = messy_sample(0)
    design = Design.of(sample)
    matrix = design(sample.X)
    assert (design.n_values, matrix.shape[1]) == (4, 7)
    np.testing.assert_allclose(matrix.mean(axis=0), 0, atol=1e-6)
    np.testing.assert_allclose(matrix.std(axis=0), 1, atol=1e-6)


@given(st.integers(0, 10_000))
def test_the_policy_gives_the_scores_of_the_design_matrix_on_new_rows(seed):
    design, rng = Design.of(messy_sample(seed)), np.random.default_rng(seed)
    X = messy_sample(seed + 1).X
    X[::7, 5] = np.nan
    intercept, coefficients = rng.normal(size=3), rng.normal(size=(len(design.reads), 3))
    expected = intercept + design(X) @ coefficients
    scores = design.policy(intercept, coefficients).scores(X)
    np.testing.assert_allclose(scores, expected - expected[:, :1], atol=1e-4)


def test_units_signs_and_order_leave_no_trace():
    sample, order = messy_sample(1), [5, 3, 2, 1, 0, 4]
    other = Sample(
        X=(sample.X * [-1e9, 1, 1, 3, 1, 1e-12] + [7, 0, 0, 0, 0, 0])[:, order],
        weight=sample.weight * 37,
        scores=sample.scores * 1e5 + 3,
        covariate_of=(0, 1, 2, 2, 3, 4),
    )
    np.testing.assert_array_equal(Design.of(sample)(sample.X), Design.of(other)(other.X))
    np.testing.assert_array_equal(unit_rewards(sample)[0], unit_rewards(other)[0])


def test_features_that_never_vary_give_no_columns():
    sample = Sample(X=np.ones((4, 2)), weight=np.ones(4), scores=np.eye(4, 2), covariate_of=(0, 1))
    design = Design.of(sample)
    assert design(sample.X).shape == (4, 0)
    assert design.policy(2.0, np.zeros(0)).scores(sample.X).tolist() == [[0, 2]] * 4
