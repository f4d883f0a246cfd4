import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from itrshift import InputError
from itrshift.contrast import StackedContrast
from itrshift.core.samples import Trial, effects


def draw(n=600, p=4, effect=lambda X: X[:, 0], baseline=lambda X: X[:, -1], noise=1.0, seed=0):
    rng = np.random.default_rng(seed)
    X, arm = rng.normal(size=(n, p)), rng.integers(2, size=n)
    y = baseline(X) + (arm - 0.5) * effect(X) + noise * rng.normal(size=n)
    return Trial(X=X, y=y, arm=arm, n_arms=2, weight=np.ones(n))


def fitted(trial, focus=None, **parameters):
    model = StackedContrast(**parameters)
    return model, model.fit_trial(trial, focus)


def error(model, trial, truth):
    return np.sqrt(np.mean((effects(model.arm_means(trial.X)) - truth) ** 2))


def own_arm(means, trial):
    return means[np.arange(len(trial)), trial.arm]


@pytest.mark.parametrize(
    ("member", "effect"),
    [
        ("trees", lambda X: 3.0 * (X[:, 0] > 0) * (X[:, 1] < 0.5)),
        ("gaussian-process", lambda X: 2 * np.sin(X[:, 0] + 1.5 * X[:, 1])),
    ],
)
def test_the_member_that_suits_the_effect_gets_the_weight_and_cuts_the_error(member, effect):
    trial = draw(1000, effect=effect)
    model, lesser = fitted(trial)[0], fitted(trial, without=[member])[0]
    assert model.weights_[member][1] > 0.6
    assert error(model, trial, effect(trial.X)) < 0.75 * error(lesser, trial, effect(trial.X))


def test_arms_of_different_form_are_fitted_apart():
    trial = draw(800, 8)
    treated, control = trial.X[:, :4].sum(axis=1), np.sinh(0.4 * trial.X.sum(axis=1))
    noise = np.random.default_rng(1).normal(size=800)
    trial = replace(trial, y=np.where(trial.arm, treated, control) + 0.5 * noise)
    model = fitted(trial)[0]
    assert model.weights_["by-arm"][0] > 0.6
    assert error(model, trial, treated - control) < 0.2


def test_a_sparse_effect_is_found_among_more_covariates_than_rows():
    trial = draw(200, 300, effect=lambda X: 2 * X[:, 0])
    assert error(fitted(trial)[0], trial, 2 * trial.X[:, 0]) < 0.6


def test_held_out_error_is_that_of_fresh_rows_when_nothing_predicts():
    gaps = []
    for seed in range(4):
        trial = draw(200, 15, lambda X: 0, lambda X: 0, seed=seed)
        gaps.append(np.mean((trial.y - own_arm(fitted(trial)[1], trial)) ** 2) / trial.y.var())
    assert 0.98 < np.mean(gaps) < 1.05


def test_held_out_means_do_not_know_their_own_cluster():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 10)
    X, y = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    trial = replace(draw(), X=X, y=y + 0.1 * rng.normal(size=600))

    def loss(trial):
        return np.mean((y - own_arm(fitted(trial)[1], trial)) ** 2) / y.var()

    assert loss(trial) < 0.3
    assert loss(replace(trial, groups=groups)) > 0.85


def test_confounding_by_something_only_the_known_propensity_shows_is_removed():
    rng = np.random.default_rng(0)
    stratum = rng.integers(2, size=2000)
    chance = 0.2 + 0.6 * stratum
    arm = (rng.random(2000) < chance).astype(int)
    y = 3 * stratum + arm + rng.normal(size=2000)
    trial = replace(draw(2000, 2), y=y, arm=arm, propensity=np.column_stack([1 - chance, chance]))
    assert error(fitted(trial)[0], trial, 1) < 0.25


def test_measured_confounding_is_removed():
    trial, rng = draw(1500), np.random.default_rng(1)
    X = trial.X
    arm = (rng.random(1500) < expit(X[:, 0] + X[:, 1])).astype(int)
    y = 2 * np.logaddexp(0, X[:, :3].sum(axis=1)) + arm + rng.normal(size=1500)
    assert error(fitted(replace(trial, y=y, arm=arm))[0], trial, 1) < 0.25


def test_a_yes_no_outcome_gives_probabilities_even_far_away():
    trial = draw(1500, baseline=lambda X: 2 * X[:, -1], noise=0)
    truth = expit(2 * trial.X[:, -1:] + np.outer(trial.X[:, 0], [-0.5, 0.5]))
    y = (np.random.default_rng(1).random(1500) < own_arm(truth, trial)).astype(float)
    model, held_out = fitted(replace(trial, y=y))
    for means in (held_out, model.arm_means(100 * trial.X)):
        assert 0 <= means.min() <= means.max() <= 1
    assert np.abs(held_out - truth).mean() < 0.035


def test_a_zero_inflated_outcome_is_estimated_by_its_mean():
    trial, rng = draw(4000, 3), np.random.default_rng(1)
    truth = np.exp(0.5 * trial.X[:, :1]) * [1, 2]
    y = own_arm(truth, trial) * (rng.random(4000) < 0.2) * rng.exponential(5, 4000)
    means = fitted(replace(trial, y=y))[0].arm_means(trial.X)
    assert means.min() >= 0
    np.testing.assert_allclose(means.mean(axis=0), truth.mean(axis=0), rtol=0.15)


def test_clipping_pays_under_heavy_tails():
    trial = draw(1000, noise=0)
    trial = replace(trial, y=trial.y + np.random.default_rng(1).standard_t(1.5, 1000))
    tamed, raw = (fitted(trial, without=without)[0] for without in ([], ["clipping"]))
    assert error(tamed, trial, trial.X[:, 0]) < 0.6 * error(raw, trial, trial.X[:, 0])


def test_an_effect_that_lies_wholly_in_skewed_tails_is_not_clipped_away():
    trial, rng = draw(4000, 2, lambda X: 0), np.random.default_rng(1)
    jumps = 10 * (rng.random(4000) < 0.05) * (2 * trial.arm - 1)
    model = fitted(replace(trial, y=trial.y + jumps))[0]
    assert effects(model.arm_means(trial.X)).mean() == pytest.approx(1, abs=0.2)


def test_noise_weights_pay_when_the_noise_is_unequal():
    trial = draw(1500, noise=0)
    noise = np.exp(trial.X[:, 1]) * np.random.default_rng(1).normal(size=1500)
    trial = replace(trial, y=trial.y + noise)
    weighted, raw = (
        fitted(trial, without=["clipping", *more])[0] for more in ([], ["noise-weights"])
    )
    assert error(weighted, trial, trial.X[:, 0]) < 0.7 * error(raw, trial, trial.X[:, 0])


def test_a_strong_baseline_is_borrowed_to_see_a_simple_effect():
    trial = draw(1500, baseline=lambda X: 4 * np.sin(X[:, 1] * X[:, 2]))
    model, held_out = fitted(trial)
    assert model.weights_["refitted"][1] > 0.1
    assert error(model, trial, trial.X[:, 0]) < 0.2
    assert np.median(np.abs(model.arm_means(trial.X) - held_out)) < 0.1


def test_focus_moves_the_weight_to_the_member_that_suits_the_target():
    def effect(X):
        return np.where(X[:, 0] > 0, np.sign(X[:, 1]), 2 * np.sin(X[:, 1] + X[:, 2] + X[:, 3]))

    trial = draw(5000, 4, effect, noise=0.3)
    on_steps, on_waves = (fitted(trial, 1.0 * (side * trial.X[:, 0] > 0))[0] for side in (1, -1))
    assert on_steps.weights_["trees"][1] > on_waves.weights_["trees"][1] + 0.1


def test_rows_of_no_weight_have_no_say():
    trial = draw(300)
    trial = replace(trial, weight=1.0 * (np.arange(300) % 3 > 0))
    spoilt = replace(trial, y=np.where(trial.weight > 0, trial.y, 1e6))
    np.testing.assert_array_equal(fitted(trial)[1], fitted(spoilt)[1])


def test_being_missing_can_modify_the_effect():
    trial = draw(effect=lambda X: 3.0 * (X[:, 1] > 0.5))
    truth = 3.0 * (trial.X[:, 1] > 0.5)
    trial.X[truth > 0, 1] = np.nan
    assert error(fitted(trial)[0], trial, truth) < 0.4


def three_arms(n, seed):
    trial, rng = draw(n, seed=seed), np.random.default_rng(seed + 1)
    truth = trial.X[:, -1:] + np.column_stack([np.zeros(n), trial.X[:, 0], trial.X[:, 1] ** 2])
    trial = replace(trial, arm=rng.integers(3, size=n), n_arms=3)
    return replace(trial, y=own_arm(truth, trial) + rng.normal(size=n)), truth


def test_each_of_three_arms_gets_its_own_effect():
    trial, truth = three_arms(1200, 0)
    assert error(fitted(trial)[0], trial, effects(truth)) < 0.25


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([1e-8, -3.0, 1e9]), st.permutations(range(3)))
def test_units_column_order_arm_labels_and_threads_change_nothing(seed, unit, renamed):
    trial, renamed = three_arms(150, seed)[0], np.array(renamed)
    other = replace(
        trial,
        X=unit * (trial.X[:, ::-1] + 7),
        y=abs(unit) * (trial.y + 2),
        arm=renamed[trial.arm],
        weight=5 * trial.weight,
    )
    means = fitted(other, n_jobs=2)[1][:, renamed] / abs(unit) - 2
    np.testing.assert_allclose(means, fitted(trial, n_jobs=1)[1], atol=1e-6)


AWKWARD = {
    "one covariate": lambda t: replace(t, X=t.X[:, :1]),
    "none that vary": lambda t: replace(t, X=0 * t.X),
    "copied columns": lambda t: replace(t, X=t.X[:, [0, 0, 0, 3]]),
    "few distinct rows": lambda t: replace(t, X=np.sign(t.X), y=1.0 * (t.X[:, 0] * t.X[:, 1] > 0)),
    "only flags": lambda t: replace(t, X=np.where(t.X > 0, np.nan, 1.0)),
    "wild value": lambda t: replace(t, X=np.where(t.X.max() == t.X, 1e30, t.X)),
    "constant outcome": lambda t: replace(t, y=0 * t.y + 3),
    "no noise": lambda t: replace(t, y=t.X[:, 0] * t.arm),
    "one event": lambda t: replace(t, y=1.0 * (t.y == t.y.max())),
    "two spenders": lambda t: replace(t, y=t.y * (t.y >= np.sort(t.y)[-2])),
    "rare arm": lambda t: replace(t, arm=1 * (np.arange(len(t)) == 5)),
    "absent arm": lambda t: replace(t, n_arms=3),
    "twelve arms": lambda t: replace(t, arm=np.arange(len(t)) % 12, n_arms=12),
    "arm set by a covariate": lambda t: replace(t, arm=1 * (t.X[:, 0] > 0)),
    "four rows": lambda t: t.take(np.arange(4)),
    "one cluster": lambda t: replace(t, groups=0 * t.arm),
    "a cluster for each arm": lambda t: replace(t, groups=t.arm),
    "one heavy row": lambda t: replace(t, weight=np.where(np.arange(len(t)), 1, 1e9)),
    "an arm of no weight": lambda t: replace(t, weight=1.0 * t.arm),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("change", AWKWARD.values(), ids=AWKWARD)
def test_awkward_input_gives_means_near_the_outcomes(change):
    trial = change(draw(120))
    model, held_out = fitted(trial)
    means = np.vstack([held_out, model.arm_means(trial.X), model.arm_means(np.nan * trial.X[:1])])
    assert np.abs(means - trial.y.mean()).max() <= 3 * np.ptp(trial.y) + 1e-9
    assert model.arm_means(trial.X[:0]).shape == (0, trial.n_arms)


def test_tables_and_labels_work_and_the_fit_pickles():
    trial = draw(effect=lambda X: 2.0 * (X[:, 0] > 0))
    table = pd.DataFrame({"site": np.where(trial.X[:, 0] > 0, "b", "a"), "age": trial.X[:, -1]})
    arms = np.where(trial.arm, "drug", "placebo")
    model = StackedContrast().fit(table, trial.y, treatment=arms, control="placebo")
    patients = pd.DataFrame({"age": [0, 0], "site": ["a", "b"]})
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(model)).predict(patients), [0, 2], atol=0.35
    )


def test_an_unknown_part_is_refused():
    with pytest.raises(InputError, match="Did you mean 'trees'"):
        fitted(draw(60), without="tree")
