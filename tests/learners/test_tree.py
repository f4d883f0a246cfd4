from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.samples import Sample
from itrshift.learners.tree import TreeRule
from itrshift.rules.policies import Leaf


def sample(X, *effects, weight=None, covariate_of=None):
    return Sample(
        X=np.asarray(X, dtype=float),
        weight=np.ones(len(X)) if weight is None else weight,
        scores=np.column_stack([np.zeros(len(X)), *effects]),
        covariate_of=covariate_of or tuple(range(X.shape[1])),
    )


def learn(train, budget=None, target=None, **params):
    return TreeRule(**params).learn(train, train if target is None else target, budget)


def arms(policy, rows):
    return policy.scores(rows.X).argmax(axis=1)


def value(policy, rows):
    return np.average(rows.scores[np.arange(len(rows)), arms(policy, rows)], weights=rows.weight)


def n_leaves(tree):
    return 1 if isinstance(tree, Leaf) else n_leaves(tree.left) + n_leaves(tree.right)


def mixed(rng, n, n_arms):
    """Two numbers and a category of three levels, all with missing values."""
    level = rng.integers(3, size=n)
    X = np.column_stack([rng.integers(4, size=(n, 2)), level == 1, level == 2]).astype(float)
    X[rng.random(n) < 0.15, 0] = X[rng.random(n) < 0.15, 2:] = np.nan
    effects, weight = rng.normal(size=(n_arms - 1, n)), np.r_[1.0, rng.integers(3, size=n - 1)]
    return sample(X, *effects, weight=weight, covariate_of=(0, 1, 2, 2))


def every_split(X):
    for x in X.T[:2]:
        for cut in range(4):
            yield from (x <= cut, ~(x > cut))
    level = np.nan_to_num(X[:, 2] + 2 * X[:, 3], nan=3).astype(int)
    yield from (np.array([*members, False])[level] for members in product([False, True], repeat=3))


def brute_force(train, depth, budget):
    spend = train.weight / train.weight.sum()
    gain, splits = train.scores * spend[:, None], list(every_split(train.X))

    def outcomes(rows, depth):
        found = [
            [(total, spend[rows].sum() * (k > 0)) for k, total in enumerate(gain[rows].sum(0))]
        ]
        for left in splits if depth else []:
            a, b = outcomes(rows & left, depth - 1), outcomes(rows & ~left, depth - 1)
            found.append((a[:, None] + b).reshape(-1, 2))
        return np.vstack(found)

    found = outcomes(np.ones(len(gain), dtype=bool), depth)
    return found[found[:, 1] <= (budget or 1) + 1e-9, 0].max()


@settings(max_examples=60)
@given(
    st.integers(0, 10_000),
    st.sampled_from([1, 2, 2]),
    st.integers(2, 3),
    st.sampled_from([None, 0.1, 0.25, 0.5]),
)
def test_depths_one_and_two_match_brute_force(seed, depth, n_arms, budget):
    rng = np.random.default_rng(seed)
    train = mixed(rng, rng.integers(1, 60), n_arms)
    policy = learn(train, budget, depth=depth)
    assert value(policy, train) == pytest.approx(brute_force(train, depth, budget), abs=1e-6)
    assert np.average(arms(policy, train) > 0, weights=train.weight) <= (budget or 1) + 1e-12


def test_a_planted_exclusive_or_is_found_though_no_single_split_helps():
    X = np.random.default_rng(0).integers(20, 80, size=(3000, 6))
    effect = np.where((X[:, 1] >= 50) == (X[:, 4] >= 50), 1, -1)
    policy = learn(sample(X, effect))
    assert np.array_equal(arms(policy, sample(X, effect)), effect > 0)
    assert {policy.threshold, policy.left.threshold, policy.right.threshold} == {49.5}


def test_quantile_cuts_come_close_to_a_planted_threshold_among_mostly_zeros():
    x = np.random.default_rng(0).random(20_000)
    x[2000:] = 0
    assert learn(sample(x[:, None], x - 0.37), max_cuts=40).threshold == pytest.approx(
        0.37, abs=0.02
    )


def test_thresholds_are_short():
    x = np.array([0.1234567, 0.3141592, 0.7182818, 0.9])
    assert learn(sample(x[:, None], x - 0.5)).threshold == 0.52


def test_many_levels_are_split_into_the_best_two_sets():
    rng = np.random.default_rng(0)
    level, by_level = rng.integers(30, size=2000), rng.normal(size=30)
    train = sample(level[:, None] == np.arange(1, 30), by_level[level], covariate_of=(0,) * 29)
    policy = learn(train)
    assert n_leaves(policy) == 2
    assert np.array_equal(arms(policy, train), by_level[level] > 0)


def test_a_missing_value_never_seen_follows_the_greater_weight():
    x = np.arange(10.0)[:, None]
    for cut, expected in [(2.5, 1), (6.5, 0)]:
        assert learn(sample(x, x - cut)).scores(np.array([[np.nan]])).argmax() == expected


def test_splits_that_change_nothing_are_left_out():
    X = np.random.default_rng(0).integers(9, size=(500, 4))
    assert n_leaves(learn(sample(X, X[:, 0] - 3.5), depth=4)) == 2
    assert n_leaves(learn(sample(X, X[:, 0] + 1.0), depth=4)) == 1
    assert n_leaves(learn(sample(X, np.zeros(500)))) == 1
    assert learn(sample(np.ones((5, 2)), np.full(5, 3.0))) == Leaf((0.0, 3.0))


def test_min_gain_drops_a_split_that_adds_less():
    X = np.array(list(product([0, 1], repeat=2)))
    train = sample(X, [-1.99, 0.01, 1, 1])
    assert [n_leaves(learn(train, min_gain=share)) for share in (0.002, 0.003)] == [3, 2]


@given(st.integers(0, 10_000), st.sampled_from([None, 0.3]))
def test_a_deeper_tree_earns_no_less_and_keeps_the_budget(seed, budget):
    train = mixed(np.random.default_rng(seed), 150, 3)
    policies = [learn(train, budget, depth=depth) for depth in (1, 2, 3, 4)]
    values = [value(policy, train) for policy in policies]
    assert values[0] <= values[1] + 1e-9 <= min(values[2:]) + 2e-9
    assert np.average(arms(policies[3], train) > 0, weights=train.weight) <= (budget or 1) + 1e-12


def test_depth_three_finds_a_planted_box():
    X = np.random.default_rng(0).integers(10, size=(2000, 5))
    inside = (X[:, 0] > 2) & (X[:, 1] < 8) & (X[:, 3] > 1)
    train = sample(X, inside - 0.5)
    assert np.array_equal(arms(learn(train, depth=3), train), inside)


def test_a_budget_is_spent_when_everyone_gains_alike():
    train = sample(np.random.default_rng(0).normal(size=(5000, 3)), np.ones(5000))
    assert 0.299 < arms(learn(train, 0.3), train).mean() <= 0.3


@pytest.mark.parametrize("shift", [0, 1, -1])
def test_a_small_target_sets_the_budget_without_the_tree_slipping_between_its_rows(shift):
    def draw(n, seed, shift):
        X = np.random.default_rng(seed).normal(shift, size=(n, 6))
        return sample(X, 2 + np.tanh(X[:, 0]))

    target = draw(80, 1, shift)
    policy = learn(draw(2000, 0, 0), 0.3, target, max_cuts=60)
    assert 0.25 < arms(policy, target).mean() <= 0.3
    assert arms(policy, draw(5000, 2, shift)).mean() < 0.4


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_no_target_is_ever_over_budget(seed, budget):
    rng = np.random.default_rng(seed)
    train, target = mixed(rng, 40, 3), mixed(rng, rng.integers(1, 9), 3)
    treated = arms(learn(train, budget, target), target) > 0
    assert np.average(treated, weights=target.weight) <= budget + 1e-12


@given(st.integers(0, 10_000), st.sampled_from([None, 0.3]))
def test_units_order_labels_and_threads_change_no_decision(seed, budget):
    rng = np.random.default_rng(seed)
    X, order = rng.normal(size=(300, 3)), rng.permutation(3)
    effects = np.sign(X[:, 0] * X[:, 1]), X[:, 2].copy()
    X[rng.random(X.shape) < 0.05] = np.nan
    train = sample(X, *effects, weight=rng.random(300))
    other = replace(
        train,
        X=(X * [1e6, -1e-6, -3] + [5, 0, 100])[:, order],
        weight=train.weight * 7,
        scores=train.scores[:, [0, 2, 1]] * 1e4 + 3,
    )
    with threads(2):
        relabelled = np.array([0, 2, 1])[arms(learn(other, budget, max_cuts=20), other)]
    np.testing.assert_array_equal(arms(learn(train, budget, max_cuts=20), train), relabelled)


@pytest.mark.parametrize(
    "params", [{"depth": 0}, {"depth": 5}, {"depth": 1.5}, {"max_cuts": 0}, {"min_gain": np.nan}]
)
def test_bad_parameters_are_refused_by_name(params):
    with pytest.raises(InputError, match=next(iter(params))):
        learn(sample(np.eye(3), np.ones(3)), **params)


def test_too_many_splits_are_refused():
    X = np.random.default_rng(0).normal(size=(1100, 40))
    with pytest.raises(InputError, match="possible splits"):
        learn(sample(X, X[:, 0]), max_cuts=1000)


def test_leaves_that_a_budget_leaves_out_keep_their_order():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    train = sample(X, [9, 2, 1, 8])
    scores = learn(train, 0.5).scores(X.astype(float))[:, 1]
    assert scores[0] > scores[3] > 0 > scores[1] > scores[2]
