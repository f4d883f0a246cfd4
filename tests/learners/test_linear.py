from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.samples import Sample
from itrshift.learners.linear import LinearRule
from itrshift.learners.linear_problem import Payoff, thin


def sample(X, *effects, weight=None, covariate_of=None):
    return Sample(
        X=np.asarray(X, dtype=float),
        weight=np.ones(len(X)) if weight is None else weight,
        scores=np.column_stack([np.zeros(len(X)), *effects]),
        covariate_of=covariate_of or tuple(range(X.shape[1])),
    )


def learn(train, budget=None, target=None, **params):
    return LinearRule(**params).learn(train, train if target is None else target, budget)


def arms(policy, rows):
    return policy.scores(rows.X).argmax(axis=1)


def value(policy, rows):
    return np.average(rows.scores[np.arange(len(rows)), arms(policy, rows)], weights=rows.weight)


def used(policy):
    return np.flatnonzero(policy.slope.any(axis=1) | policy.if_missing.any(axis=1)).tolist()


def normal(n, p, seed=0):
    return np.random.default_rng(seed).normal(size=(n, p))


def cubic(X):
    return X[:, 1] - X[:, 0] ** 3 + 2 * X[:, 0]


def best_in_the_plane(X, effect, budget=1):
    angles = np.linspace(0, 2 * np.pi, 1440, endpoint=False)
    ranked = effect[np.argsort(X @ [np.cos(angles), np.sin(angles)], axis=0)]
    return max(np.cumsum(ranked, axis=0)[: int(budget * len(X))].max(), 0) / len(X)


PLANE_EFFECTS = [
    cubic,
    lambda X: X[:, 0] * X[:, 1],
    lambda X: np.sin(2 * X[:, 0] + X[:, 1]),
    lambda X: 2.0 * ((X[:, 0] > 0) & (X[:, 1] > -0.5)) - 0.7,
    lambda X: np.sum(X**2, axis=1) - 2,
]


@pytest.mark.parametrize("budget", [None, 0.15])
@pytest.mark.parametrize("effect", PLANE_EFFECTS)
def test_the_search_comes_close_to_brute_force_in_the_plane(effect, budget):
    X = normal(2000, 2)
    train = sample(X, effect(X))
    shortfall = best_in_the_plane(X, effect(X), budget or 1) - value(learn(train, budget), train)
    assert shortfall < 0.01 * np.abs(effect(X)).mean()


@pytest.mark.parametrize("seed", range(5))
def test_the_cubic_contrast_of_liang_and_zhao_gets_its_best_rule_not_a_local_one(seed):
    def draw(n, seed):
        X = normal(n, 10, seed)
        X[n // 10 :, :2] += 1.958
        return sample(X, cubic(X))

    policy, fresh = learn(draw(2000, seed)), draw(100_000, 99)
    best = best_in_the_plane(fresh.X[::50, :2], cubic(fresh.X[::50]))
    assert used(policy) == [0, 1]
    # The local optimum is 0.22 lower.
    assert value(policy, fresh.take(np.arange(0, 100_000, 50))) > best - 0.02


@pytest.mark.parametrize(("n", "p"), [(60, 200), (500, 100), (30_000, 100)])
def test_a_planted_sparse_rule_is_found_among_many_covariates(n, p):
    def draw(n, seed):
        X = normal(n, p, seed)
        return sample(X, np.tanh(X[:, 3] - X[:, 7] + 0.3))

    policy, fresh = learn(draw(n, 0)), draw(5000, 1)
    assert used(policy) == [3, 7]
    assert value(policy, fresh) > 0.99 * fresh.scores.max(axis=1).mean()


def test_a_planted_rule_for_four_arms_is_found():
    X = normal(3000, 8)
    planted = np.column_stack([np.zeros(3000), X[:, 0] - 0.5, X[:, 1] - X[:, 0], X[:, 2] - 1])
    rewards = planted * np.exp(X[:, [3]] / 2)
    train = sample(X, *rewards[:, 1:].T)
    policy = learn(train)
    assert used(policy) == [0, 1, 2]
    assert np.mean(arms(policy, train) == planted.argmax(axis=1)) > 0.98


@pytest.mark.parametrize("best", [0, 1, 2])
def test_an_arm_that_is_best_throughout_gives_a_constant_rule(best):
    X = normal(300, 4)
    means = np.tanh(X[:, :3]) + 3 * (np.arange(3) == best)
    train = replace(sample(X, X[:, 0]), scores=means)
    policy = learn(train)
    assert used(policy) == []
    assert set(arms(policy, train)) == {best}


def test_an_arm_that_nobody_should_get_has_no_slopes_and_hides_nothing():
    X = normal(1000, 4)
    train = sample(X, 500 * X[:, 2] - 5000, X[:, 0] + 0.3 * X[:, 1])
    policy = learn(train)
    assert not policy.slope[:, 1].any()
    assert used(policy) == [0, 1]
    assert value(policy, train) > 0.995 * train.scores.max(axis=1).mean()


def test_two_arms_that_both_beat_control_are_told_apart():
    X = normal(500, 3)
    train = sample(X, 9 + X[:, 0], 9 + X[:, 1], np.full(500, -1.0))
    assert np.mean(arms(learn(train), train) == train.scores.argmax(axis=1)) > 0.99


@pytest.mark.parametrize("most", [1, 2, 3])
def test_max_terms_matches_the_best_subset(most):
    X = normal(3000, 6)
    # The best single covariate is in no best pair.
    X[:, 2] = X[:, 0] + X[:, 1] + 0.7 * X[:, 2]
    effect = X[:, 0] + X[:, 1] + 0.5 * X[:, 3] + 0.2 * X[:, 4]
    subsets = [sample(X[:, list(kept)], effect) for kept in combinations(range(6), most)]
    policy = learn(sample(X, effect), max_terms=most)
    assert len(used(policy)) == most
    assert value(policy, sample(X, effect)) > max(value(learn(s), s) for s in subsets) - 0.003


def test_a_category_counts_as_one_term_and_missing_values_can_decide():
    rng = np.random.default_rng(0)
    level, X = rng.integers(5, size=800), normal(800, 6)
    X[:, :4] = level[:, None] == [1, 2, 3, 4]
    X[::5, 4] = np.nan
    by_level = np.array([1, -1, 2, -2, 1])[level]
    train = sample(X, by_level, covariate_of=(0, 0, 0, 0, 1, 2))
    assert np.array_equal(arms(learn(train, max_terms=1), train), by_level > 0)
    train = sample(X, np.where(np.isnan(X[:, 4]), -1, 1), covariate_of=train.covariate_of)
    assert np.array_equal(arms(learn(train), train), ~np.isnan(X[:, 4]))


def test_the_threshold_lies_midway_between_rows():
    x = np.array([1.0, 2, 3, 4, 10, 11, 12, 13])
    policy = learn(sample(x[:, None], x - 4.5))
    assert -policy.intercept[1] / policy.slope[0, 1] == pytest.approx(7)


def test_a_budget_turns_the_rule_and_does_not_only_move_it():
    X = normal(4000, 5)
    train = sample(X, np.sign(X[:, 0]) + 6 * (X[:, 1] > 1.64))
    free, tight = learn(train), learn(train, 0.05)
    assert np.abs(free.slope[:, 1]).argmax() == 0
    assert np.abs(tight.slope[:, 1]).argmax() == 1
    assert value(tight, train) > 0.95 * np.sort(train.scores[:, 1])[-200:].sum() / 4000


@pytest.mark.parametrize("wobble", [0, 1e-9, 1e-3])
def test_a_budget_is_spent_when_everyone_gains_alike(wobble):
    X = normal(1000, 4)
    X[:, :3] = X[:, :3] > 0
    train = sample(X, 1 + wobble * X[:, 0], 2 + wobble * X[:, 1])
    assert np.bincount(arms(learn(train, 0.3), train)).tolist() == [700, 0, 300]


def test_a_budget_smaller_than_the_best_group_is_spent_inside_it():
    X = (normal(4000, 7) > 0) * 1.0
    train = sample(X, 2 * X[:, 0] - 1)
    chosen = arms(learn(train, 0.2), train) == 1
    assert 0.18 < chosen.mean() <= 0.2
    assert X[chosen, 0].mean() > 0.98


@pytest.mark.parametrize("n", [500, 30_000])
def test_the_budget_is_a_weighted_share_of_the_target(n):
    X, others = normal(n, 100), normal(n, 100, 1) + 1
    target = sample(others, np.zeros(n), weight=np.arange(n) % 3 * 1.0)
    policy = learn(sample(X, X[:, 0] + 2), 0.25, target)
    assert 0.25 - 3 / n < np.average(arms(policy, target), weights=target.weight) <= 0.25 + 1e-12


@given(st.integers(0, 10_000), st.sampled_from([None, 0.3]))
def test_units_order_and_labels_change_no_decision(seed, budget):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(200, 4))
    X[:, 3] = X[:, 3] > 0
    effects = cubic(X), X[:, 2] * X[:, 3]
    X[rng.random(X.shape) < 0.05] = np.nan
    train, order = sample(X, *effects, weight=rng.random(200)), rng.permutation(4)
    other = replace(
        train,
        X=(X * [1e6, -1e-6, 3, -1] + [5, 0, 100, 1])[:, order],
        weight=train.weight * 7,
        scores=train.scores[:, [0, 2, 1]] * 1e4 + 3,
    )
    relabelled = np.array([0, 2, 1])[arms(learn(other, budget), other)]
    np.testing.assert_array_equal(arms(learn(train, budget), train), relabelled)


@given(
    st.integers(0, 10_000),
    st.integers(1, 25),
    st.integers(0, 5),
    st.integers(2, 4),
    st.sampled_from([None, 0, 0.01, 0.4, 1]),
)
def test_awkward_samples_give_a_finite_rule_that_no_affordable_arm_beats(seed, n, p, k, budget):
    rng = np.random.default_rng(seed)
    X = rng.choice([0, 1, 1, 2, 1e12, np.nan], size=(n, p))[:, rng.integers(max(p, 1), size=p)]
    weight = np.r_[1.0, rng.integers(3, size=n - 1)]
    train = sample(X, *rng.integers(-1, 2, size=(k - 1, n)), weight=weight)
    policy = learn(train, budget)
    assert np.isfinite(policy.scores(X)).all()
    if budget is None:
        assert value(policy, train) >= np.average(train.scores, 0, weight).max() - 1e-6
    else:
        assert value(policy, train) >= -1e-9
        assert np.average(arms(policy, train) > 0, weights=weight) <= budget + 1e-9


def test_one_wild_value_and_rows_of_no_weight_do_not_spoil_the_rule():
    X = normal(1000, 3)
    effect, weight = np.tanh(X[:, 0] + X[:, 1]), np.ones(1000)
    X[0, 0], effect[0] = 1e12, 1
    effect[-300:], weight[-300:] = -1e3 * effect[-300:], 0
    train = sample(X, effect, weight=weight)
    assert np.mean((arms(learn(train), train) == (effect > 0))[:700]) > 0.99


@given(st.integers(0, 10_000), st.integers(0, 2))
def test_the_line_search_finds_the_best_affordable_step(seed, arm):
    rng = np.random.default_rng(seed)
    payoff = Payoff(rng.normal(size=(3, 12)), np.full(12, 1 / 12), 0.7)
    scores, direction = rng.normal(size=(3, 12)), rng.integers(-2, 3, size=12) * 1.0

    def earned(step):
        chosen = (scores + step * np.outer(np.arange(3) == arm, direction)).argmax(axis=0)
        return payoff.reward[chosen, range(12)].sum() if np.mean(chosen > 0) <= 0.7 else -np.inf

    on_a_grid = max(map(earned, np.linspace(-6, 6, 241)))
    assert earned(payoff.best_step(scores, arm, direction)) >= on_a_grid - 1e-9


def test_thinning_keeps_totals_on_average():
    rng = np.random.default_rng(0)
    weight, stake = rng.exponential(size=(2, 500)) ** 2
    draws = [thin(weight, stake, 100, rng) for _ in range(400)]
    totals = [stake[rows] @ factor for rows, factor in draws]
    assert np.mean(totals) == pytest.approx(stake.sum(), rel=0.01)


@pytest.mark.parametrize("most", [0, -1, 2.5, "3", True])
def test_a_bad_max_terms_is_refused(most):
    with pytest.raises(InputError, match="max_terms"):
        learn(sample(normal(9, 2), np.ones(9)), max_terms=most)


def test_thousands_of_features_are_screened():
    X = normal(600, 2500)
    policy = learn(sample(X, X[:, 2400] - X[:, 7]))
    assert np.flatnonzero(policy.slope[:, 1]).tolist() == [7, 2400]


def test_a_value_never_missing_in_training_is_scored_as_the_weighted_mean():
    X = normal(500, 1)
    train = sample(X, X[:, 0] - 0.2, weight=np.exp(X[:, 0]))
    at_mean = np.average(X, axis=0, weights=train.weight)
    missing, typical = learn(train).scores(np.array([[np.nan], at_mean]))
    assert missing == pytest.approx(typical, abs=1e-5)
