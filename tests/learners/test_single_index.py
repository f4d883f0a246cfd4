from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.samples import Sample
from itrshift.learners.single_index import SingleIndexLearner

DIRECTION = np.array([2.0, -1, 2, 0]) / 3


def sample_of(X, effect, weight=None, groups=None):
    return Sample(
        X=X,
        scores=np.column_stack([np.zeros(len(X)), effect]),
        weight=np.ones(len(X)) if weight is None else weight,
        groups=groups,
        covariate_of=tuple(range(X.shape[1])),
    )


def planted(seed, link=np.tanh, n=400, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4)) * [1, 2, 0.5, 1] + 0.5 * rng.normal(size=(n, 1))
    return sample_of(X, link(X @ DIRECTION) + noise * rng.normal(size=n))


def fitted(sample, budget=None):
    learner = SingleIndexLearner()
    return learner, learner.learn(sample, sample, budget).scores(sample.X)[:, 1] > 0


@pytest.mark.parametrize("link", [np.tanh, lambda u: 1 - u**3, lambda u: np.exp(u / 2) - 1.5])
def test_a_planted_direction_and_its_threshold_are_found(link):
    sample = planted(0, link, n=2000, noise=0.1)
    learner, treated = fitted(sample)
    np.testing.assert_allclose(
        learner.direction_, np.sign(link(2) - link(0)) * DIRECTION, atol=0.03
    )
    assert np.mean(treated == (link(sample.X @ DIRECTION) > 0)) > 0.95


def test_a_symmetric_link_with_no_linear_trend_is_found():
    learner, _ = fitted(planted(1, np.square))
    assert abs(learner.direction_ @ DIRECTION) > 0.999


def test_standard_errors_match_the_spread_over_replicates():
    learners = [fitted(planted(seed, n=600))[0] for seed in range(150)]
    errors = np.array([learner.direction_ - DIRECTION for learner in learners])
    stated = np.array([learner.direction_se_ for learner in learners])
    np.testing.assert_allclose(stated.mean(axis=0), errors.std(axis=0), rtol=0.2)
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * stated) < 0.98


def test_copies_within_a_cluster_add_no_precision():
    sample = planted(2)
    rows = np.arange(400).repeat(4)
    copied = replace(sample.take(rows), groups=rows)
    np.testing.assert_allclose(
        fitted(copied)[0].direction_se_, fitted(sample)[0].direction_se_, rtol=0.1
    )


def test_inverse_variance_weights_shrink_the_standard_errors():
    clean = planted(3, n=2000, noise=0)
    spread = np.where(np.arange(2000) % 2, 0.2, 3)
    noisy = sample_of(
        clean.X, clean.scores[:, 1] + spread * np.random.default_rng(0).normal(size=2000)
    )
    weighted = replace(noisy, weight=spread**-2)
    assert (fitted(weighted)[0].direction_se_ < fitted(noisy)[0].direction_se_ / 3).all()


@settings(max_examples=10)
@given(seed=st.integers(0, 99), scale=st.sampled_from([1e-120, 7.0, 1e120]))
def test_units_and_column_order_change_no_decision(seed, scale):
    sample = planted(seed, n=100)
    sample.X[::8, 1] = np.nan
    restated = replace(
        sample, X=(sample.X[:, ::-1] + 9) * [-scale, 1, 1, 3], scores=sample.scores * scale
    )
    learner, treated = fitted(restated)
    np.testing.assert_array_equal(treated, fitted(sample)[1])
    assert np.isfinite(learner.direction_se_).all()


def test_a_copied_column_shares_its_slope():
    sample = planted(4)
    learner, treated = fitted(sample_of(sample.X[:, [0, 1, 2, 3, 0]], sample.scores[:, 1]))
    assert learner.direction_[0] == pytest.approx(learner.direction_[4])
    assert np.mean(treated == fitted(sample)[1]) > 0.99


def test_one_covariate_has_a_known_direction():
    x = np.linspace(-1, 1, 100)[:, None]
    learner, treated = fitted(sample_of(x, 0.5 - x[:, 0]))
    assert (learner.direction_[0], learner.direction_se_[0]) == (-1, 0)
    np.testing.assert_array_equal(treated, x[:, 0] < 0.5)


def test_one_category_gives_a_rule_but_identifies_no_direction():
    level = np.arange(90) % 3
    learner, treated = fitted(sample_of(np.eye(3)[level], np.array([1.0, -1, 2])[level]))
    np.testing.assert_array_equal(treated, level != 1)
    assert np.isinf(learner.direction_se_).all()


@pytest.mark.parametrize(
    "sample",
    [sample_of(np.ones((30, 2)), np.linspace(-1, 2, 30)), sample_of(np.eye(30), np.ones(30))],
)
def test_without_variation_everyone_gets_the_better_arm(sample):
    learner, treated = fitted(sample)
    assert treated.all()
    assert np.isinf(learner.direction_se_).all()


def test_a_budget_is_met():
    assert fitted(planted(5), budget=0.25)[1].sum() == 100


def test_too_few_rows_and_three_arms_are_refused():
    with pytest.raises(InputError, match="fewer covariates"):
        fitted(sample_of(np.eye(30), np.arange(30.0)))
    with pytest.raises(InputError, match="two arms"):
        fitted(replace(planted(0), scores=np.ones((400, 3))))
