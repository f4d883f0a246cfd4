import math

import numpy as np
import pytest

from itrshift.core.errors import InputError
from itrshift.core.samples import Sample
from itrshift.core.worst_case import worst_case
from itrshift.learners.ramp import RampLearner, TwoArms, fit_ramp
from itrshift.learners.ramp_solver import ramp
from itrshift.learners.robust import RobustLearner, RobustProblem


def sample_of(X, effect, weight=None):
    return Sample(
        X=X,
        scores=np.column_stack([np.zeros(len(X)), effect]),
        weight=np.ones(len(X)) if weight is None else weight,
        covariate_of=tuple(range(X.shape[1])),
    )


def curved(seed, n=300):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    return sample_of(X, X[:, 1] - X[:, 0] ** 3 + 2 * X[:, 0], rng.uniform(0.5, 2, n))


def smoothed_risk(data, theta, c, k):
    f = theta[0] + theta[1:] @ data.columns
    mass = np.r_[data.weight * ramp(f), data.weight * ramp(-f)]
    return worst_case(np.r_[data.effect, -data.effect], mass, c, k).risk


def test_the_path_starts_at_the_standard_rule():
    sample = curved(0)
    (path,) = RobustLearner(sizes=[2, 1]).paths(sample, [sample])
    standard = RampLearner().learn(sample, sample, None)
    assert [step.c for step in path.steps] == [1, 2]
    np.testing.assert_array_equal(path.steps[0].policy.slope, standard.slope)


@pytest.mark.parametrize("k", [1.5, 2, 4, math.inf])
def test_descent_lowers_the_risk_to_a_local_minimum(k):
    data = TwoArms.of(curved(1), "rule")
    start = fit_ramp(data, [2], 10, 0).theta
    theta = RobustProblem(data, k, radius=2).descend(start, c=2.5)
    risk = smoothed_risk(data, theta, 2.5, k)
    assert risk < smoothed_risk(data, start, 2.5, k) - 1e-3
    for nearby in theta + 0.02 * np.random.default_rng(0).normal(size=(100, 3)):
        nearby[1:] *= min(1, 2 / np.linalg.norm(nearby[1:]))
        assert smoothed_risk(data, nearby, 2.5, k) > risk - 1e-4


def test_in_one_dimension_descent_matches_brute_force():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(200, 1))
    data = TwoArms.of(sample_of(x, np.exp(x[:, 0]) - 1 + 0.3 * rng.normal(size=200)), "rule")
    theta = RobustProblem(data, 2, radius=2).descend(fit_ramp(data, [2], 10, 0).theta, c=2)
    grid = [np.array([a, b]) for a in np.linspace(-3, 3, 121) for b in np.linspace(-2, 2, 9)]
    assert (
        smoothed_risk(data, theta, 2, 2) <= min(smoothed_risk(data, t, 2, 2) for t in grid) + 1e-4
    )


@pytest.mark.parametrize("budget", [None, 0.2])
def test_the_path_reports_each_rules_own_values_in_the_outcomes_units(budget):
    train, target = curved(3), curved(4, n=40)
    learner = RobustLearner(k=3, sizes=[1, 1.5, 3, 50])
    learner.learn(train, target, budget)
    for step in learner.path_.steps:
        source_value, target_value = (
            s.scores[:, 1] * np.sign(step.policy.scores(s.X)[:, 1]) for s in (train, target)
        )
        risk = worst_case(-source_value, train.weight, step.c, 3).risk
        assert step.worst_case_value == pytest.approx(-risk, rel=1e-5)
        assert step.calibration_score == pytest.approx(
            np.average(target_value, weights=target.weight)
        )


def test_a_target_of_those_whom_the_standard_rule_fails_picks_a_more_robust_rule():
    train = curved(1)
    standard = RampLearner().learn(train, train, None)
    failed = standard.scores(train.X)[:, 1] * train.scores[:, 1] < 0
    learner = RobustLearner()
    policy = learner.learn(train, train.take(failed), None)
    assert learner.c_ > 1
    assert (policy.scores(train.X)[:, 1] * train.scores[:, 1] > 0)[failed].any()


def test_ties_go_to_the_smallest_c():
    train = curved(5)
    learner = RobustLearner()
    learner.learn(train, sample_of(train.X, np.zeros(300)), None)
    frame = learner.path_.to_frame()
    assert list(frame.index) == list(range(1, 101))
    assert list(frame.index[frame["chosen"]]) == [1]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"k": 1}, "k is 1"),
        ({"sizes": [0.5, 2]}, "c is 0.5"),
        ({"sizes": []}, "sizes is empty"),
        ({"target_scores": "rct"}, "target_scores"),
    ],
)
def test_bad_parameters_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        RobustLearner(**parameters).learn(curved(0), curved(1), None)
