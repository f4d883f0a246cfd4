from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.samples import Sample
from itrshift.learners import ramp as ramp_module
from itrshift.learners.ramp import RampLearner, TwoArms, fit_ramp, one_standard_error_choice
from itrshift.learners.ramp_solver import RampProblem, ramp
from itrshift.learners.robust import RobustLearner

BOTH = pytest.mark.parametrize("learner", [RampLearner(), RobustLearner(sizes=[1, 1.2, 2, 5])])


def sample_of(X, effect, weight=None, groups=None):
    return Sample(
        X=X,
        scores=np.column_stack([np.zeros(len(X)), effect]),
        weight=np.ones(len(X)) if weight is None else weight,
        groups=groups,
        covariate_of=tuple(range(X.shape[1])),
    )


def cubic(seed, n=200, p=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 1.958 * (rng.random((n, 1)) < 0.25)
    return sample_of(X, X[:, 1] - X[:, 0] ** 3 + 2 * X[:, 0] + rng.normal(size=n))


def treats(learner, sample, X=None, budget=None):
    policy = learner.learn(sample, sample, budget)
    return policy.scores(sample.X if X is None else X)[:, 1] > 0


@pytest.mark.parametrize("radius", [0.5, 4])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_is_as_low_as_brute_force_in_two_dimensions(seed, radius):
    data = TwoArms.of(cubic(seed), "rule")
    theta = fit_ramp(data, [radius], 10, seed).theta
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    along = np.column_stack([np.cos(angles), np.sin(angles)]) @ data.columns
    lowest = min(
        (ramp(length * along + intercept) @ data.effect).min()
        for length in radius * np.array([0.25, 0.5, 0.75, 1])
        for intercept in np.linspace(-1, 1, 81) * (1 + 2 * radius)
    )
    assert ramp(theta[0] + theta[1:] @ data.columns) @ data.effect <= lowest + 1e-6


@pytest.mark.parametrize("learner", [RampLearner(radii=[8]), RobustLearner(radii=[8])])
def test_a_planted_boundary_is_found(learner):
    X = np.random.default_rng(0).normal(size=(800, 5)) * [1, 100, 1, 1, 1]
    effect = X[:, 0] - X[:, 1] / 50 + 0.5
    assert np.mean(treats(learner, sample_of(X, effect)) == (effect > 0)) > 0.99


def test_the_smallest_radius_within_one_standard_error_is_chosen():
    scores = np.array([[0.9, 0.9], [1.1, 1.1], [1, 3], [1.9, 1.9]])
    assert one_standard_error_choice(scores) == 1


def test_held_out_scores_do_not_reward_noise_even_with_copies_in_clusters():
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(60, 40)).repeat(5, axis=0), rng.normal(size=60).repeat(5)
    leaky, clustered = RampLearner(), RampLearner()
    treats(leaky, sample_of(X, noise))
    treats(clustered, sample_of(X, noise, groups=np.arange(60).repeat(5)))
    assert clustered.cv_scores_[-1].mean() < 0.25 < 0.5 < leaky.cv_scores_[-1].mean()


@BOTH
def test_weights_decide_whose_boundary_is_learned(learner):
    x = np.random.default_rng(0).normal(size=(400, 1))
    first = np.arange(400) < 200
    effect = np.where(first, x[:, 0], -x[:, 0])
    for favoured in (first, ~first):
        treated = treats(learner, sample_of(x, effect, np.where(favoured, 9.0, 1.0)))
        assert np.mean((treated == (effect > 0))[favoured]) > 0.9


@BOTH
def test_rows_without_weight_leave_no_trace(learner):
    sample, kept = cubic(0), np.arange(200) % 3 > 0
    zeroed = treats(learner, replace(sample, weight=1.0 * kept))
    np.testing.assert_array_equal(zeroed, treats(learner, sample.take(kept), sample.X))


@BOTH
@given(seed=st.integers(0, 99), scale=st.sampled_from([1e-120, 3.3, 1e120]))
def test_units_and_column_order_change_no_decision(learner, seed, scale):
    sample = cubic(seed, n=60, p=3)
    sample.X[::9, 0] = np.nan
    restated = replace(
        sample,
        X=(sample.X[:, ::-1] + 40) * [-scale, 1, 1 / scale],
        scores=(sample.scores + 5) * scale,
        weight=sample.weight / scale,
    )
    np.testing.assert_array_equal(treats(learner, restated), treats(learner, sample))


@BOTH
def test_swapping_the_arms_swaps_every_decision(learner):
    sample = cubic(5, p=4)
    swapped = replace(sample, scores=sample.scores[:, ::-1])
    np.testing.assert_array_equal(treats(learner, swapped), ~treats(learner, sample))


@BOTH
def test_being_missing_can_decide(learner):
    X = np.random.default_rng(0).normal(size=(200, 2))
    X[::4, 1] = np.nan
    missing = np.isnan(X[:, 1])
    np.testing.assert_array_equal(treats(learner, sample_of(X, 3.0 * missing - 1)), missing)


@BOTH
@pytest.mark.parametrize(
    ("X", "effect", "expected"),
    [
        (np.ones((20, 2)), np.linspace(-1, 2, 20), True),
        (np.ones((20, 2)), np.linspace(-2, 1, 20), False),
        (np.eye(20), np.zeros(20), False),
        (np.eye(20), np.linspace(1, 2, 20), True),
        (np.ones((1, 1)), np.ones(1), True),
    ],
)
def test_with_nothing_to_tailor_everyone_gets_the_better_arm(learner, X, effect, expected):
    assert (treats(learner, sample_of(X, effect)) == expected).all()


@BOTH
def test_a_budget_treats_those_who_gain_most(learner):
    X = np.random.default_rng(0).normal(size=(500, 2))
    treated = treats(learner, sample_of(X, X[:, 0]), budget=0.1)
    assert treated.sum() == 50
    assert X[treated, 0].min() > 0.9


def test_searching_on_a_sample_of_rows_still_ends_at_a_low_minimum_of_all_rows(monkeypatch):
    data = TwoArms.of(cubic(1, n=6000, p=4), "rule")
    problem = RampProblem.of(data.columns, data.effect)
    whole = fit_ramp(data, [2, 2.0001], 5, 0).theta
    monkeypatch.setattr(ramp_module, "_SEARCH_ROWS", 1000)
    sampled = fit_ramp(data, [2, 2.0001], 5, 0).theta
    np.testing.assert_allclose(problem.descend(sampled, 2)[1], sampled, atol=1e-4)
    assert problem.loss(sampled) == pytest.approx(problem.loss(whole), rel=0.01)


def test_threads_change_nothing():
    sample, slopes = cubic(0, p=6), []
    for count in (1, 3):
        with threads(count):
            slopes.append(RampLearner().learn(sample, sample, None).slope)
    np.testing.assert_array_equal(*slopes)


@BOTH
def test_three_arms_and_weightless_samples_are_refused(learner):
    sample = cubic(0)
    with pytest.raises(InputError, match="two arms, and this study has 3"):
        treats(learner, replace(sample, scores=np.ones((200, 3))))
    with pytest.raises(InputError, match="weight 0"):
        treats(learner, replace(sample, weight=np.zeros(200)))


@pytest.mark.parametrize(
    "parameters", [{"radii": []}, {"radii": [0, 1]}, {"n_folds": 1}, {"train_scores": "raw"}]
)
def test_bad_parameters_are_refused_by_name(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        treats(RampLearner(**parameters), cubic(0))
