import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.samples import Rows
from itrshift.learners.budget import within_budget
from itrshift.rules.policies import LinearPolicy


def linear(intercept, slope):
    slope = np.array(slope, dtype=float)
    return LinearPolicy(np.array(intercept, dtype=float), slope, np.zeros_like(slope))


def treated(policy, X):
    return policy.scores(X).argmax(axis=1) > 0


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_the_budget_is_met_and_the_next_tied_rows_would_break_it(seed, budget):
    rng = np.random.default_rng(seed)
    target = Rows(X=rng.integers(4, size=(40, 2)) * 1.0, weight=rng.integers(3, size=40) * 1.0)
    policy = linear([0, 20, 19], np.column_stack([[0, 0], rng.integers(-2, 3, size=(2, 2))]))
    margin = policy.scores(target.X)[:, 1:].max(axis=1)
    shares = [np.average(margin >= cut, weights=target.weight) for cut in [*margin, np.inf]]
    spent = np.average(treated(within_budget(policy, target, budget), target.X), 0, target.weight)
    assert spent == max(share for share in shares if share <= budget + 1e-12)


def test_three_rows_of_ten_meet_a_budget_of_three_tenths_with_the_threshold_midway():
    target = Rows(X=np.arange(10.0)[:, None], weight=np.full(10, 0.1))
    assert within_budget(linear([0, 1], [[0, 1]]), target, 0.3).intercept.tolist() == [0, -6.5]


def test_scores_that_differ_only_by_rounding_are_not_separated():
    target = Rows(X=np.array([[0.1, 0.2], [0.3, 0], [0, 0], [1, 1]]), weight=np.ones(4))
    policy = within_budget(linear([0, 0], [[0, 1], [0, 1]]), target, 0.5)
    assert treated(policy, target.X).tolist() == [False, False, False, True]


def test_a_rule_inside_its_budget_is_left_alone():
    target = Rows(X=np.arange(10.0)[:, None], weight=np.ones(10))
    policy = linear([0, -7.2], [[0, 1]])
    assert within_budget(policy, target, 0.5) is policy
