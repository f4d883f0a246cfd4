import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.base import clone

from itrshift.contrast import CausalForest
from itrshift.core.errors import InputError
from itrshift.core.samples import Trial, effects


def draw(n=400, n_arms=2, seed=0):
    rng = np.random.default_rng(seed)
    X, arm = rng.normal(size=(n, 4)), rng.integers(n_arms, size=n)
    means = X[:, [3]] + np.column_stack([np.zeros(n), np.sign(X[:, 0]), 2 + X[:, 1]])[:, :n_arms]
    return X, means[np.arange(n), arm] + 0.5 * rng.normal(size=n), arm, means


def fit(X, y, arm, n_estimators=100, control=0, **options):
    return CausalForest(n_estimators, **options).fit(X, y, treatment=arm, control=control)


@pytest.mark.parametrize("n_arms", [2, 3])
def test_planted_arm_means_come_back_out_of_bag_and_at_new_rows(n_arms):
    X, y, arm, means = draw(4000, n_arms)
    model = CausalForest(400)
    held_out = model.fit_trial(Trial(X=X, y=y, arm=arm, n_arms=n_arms, weight=np.ones(4000)))
    new, _, _, new_means = draw(500, n_arms, seed=1)
    assert np.mean((held_out - means) ** 2) < 0.07
    assert np.mean((model.arm_means(new) - new_means) ** 2) < 0.07
    np.testing.assert_allclose(effects(held_out), model.oob_prediction_, atol=1e-9)


@pytest.mark.parametrize("known", [False, True])
def test_centring_removes_confounding(known):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    chance = expit(1.5 * X[:, 0])
    arm = (rng.uniform(size=3000) < chance).astype(int)
    y = 2 * X[:, 0] + arm + rng.normal(size=3000)
    model = CausalForest(400).fit(X, y, treatment=arm, propensity=chance if known else None)
    assert y[arm == 1].mean() - y[arm == 0].mean() > 3
    assert model.oob_prediction_.mean() == pytest.approx(1, abs=0.15)
    assert np.mean((model.predict_arm_means(X)[:, 0] - 2 * X[:, 0]) ** 2) < 0.15


def test_error_is_on_a_par_with_econml():
    grf = pytest.importorskip("econml.grf")
    X, y, arm, _ = draw(1500)
    new, _, _, means = draw(1000, seed=1)
    peer = grf.CausalForest(100, random_state=0, n_jobs=1).fit(X, arm - 0.5, y - X[:, 3])
    ours, theirs = fit(X, y, arm, 400).predict(new), peer.predict(new).ravel()
    assert np.mean((ours - effects(means)) ** 2) < 1.1 * np.mean((theirs - effects(means)) ** 2)


@settings(max_examples=10)
@given(
    units=st.lists(st.sampled_from([1e-150, -0.3, 7, -1e150]), min_size=5, max_size=5),
    columns=st.permutations(range(4)),
    names=st.permutations("abc"),
)
def test_units_column_order_and_arm_labels_change_nothing(units, columns, names):
    X, y, arm, _ = draw(n_arms=3)
    X[::7, 1] = np.nan
    plain = fit(X, y, arm).predict_arm_means(X)
    moved = ((X + 3) * units[:4])[:, columns]
    model = fit(moved, (y - 2) * units[4], np.array(names)[arm], control="a")
    found = model.predict_arm_means(moved)[:, [model.arms_.index(name) for name in names]]
    np.testing.assert_allclose(found / units[4] + 2, plain, atol=1e-6)


def test_the_seed_fixes_the_result_for_any_number_of_threads():
    X, y, arm, _ = draw(1200)
    one, three = (fit(X, y, arm, 300, tune=True, n_jobs=jobs) for jobs in (1, 3))
    np.testing.assert_array_equal(one.predict(X), three.predict(X))
    np.testing.assert_array_equal(one.predict_variance(), three.predict_variance())
    assert not np.allclose(fit(X, y, arm).predict(X), fit(X, y, arm, random_state=1).predict(X))


def test_a_rows_prediction_does_not_depend_on_its_company_or_on_pickling():
    X, y, arm, _ = draw()
    model = fit(X, y, arm)
    alone = pickle.loads(pickle.dumps(model)).predict(X[7:8])
    assert alone == model.predict(np.tile(X, (30, 1)))[-393]
    assert clone(model).get_params() == model.get_params()


def test_the_variance_of_an_effect_is_the_same_from_either_arm():
    X, y, arm, _ = draw(n_arms=3)
    from_first, from_last = (fit(X, y, arm, control=control) for control in (0, 2))
    there = from_first.predict_variance(X)[:, from_first.arms_.index(2) - 1]
    back = from_last.predict_variance(X)[:, from_last.arms_.index(0) - 1]
    assert (there > 0).all()
    np.testing.assert_allclose(there, back)
    np.testing.assert_allclose(fit(X, 10 * y, arm).predict_variance(X)[:, 1], 100 * there)


def test_importances_name_the_covariate_that_changes_the_effect():
    X, y, arm, _ = draw(1000)
    site = np.where(X[:, 0] > 0, "north", np.where(X[:, 2] > 0, "south", "east"))
    table = pd.DataFrame({"risk": X[:, 3], "site": site, "noise": X[:, 1], "same": 1})
    shares = fit(table, y, arm).importances_
    assert shares["site"] > 0.6 and shares["same"] == 0
    assert sum(shares.values()) == pytest.approx(1)


def test_a_rare_arm_neither_blocks_the_others_nor_runs_wild():
    X, y, arm, means = draw(2000)
    arm[:12], y[:12] = 2, X[:12, 3] + 2 + y[:12] - means[np.arange(12), arm[:12]]
    found = fit(X, y, arm, 400).predict(X)
    assert np.mean((found[:, 0] - effects(means)) ** 2) < 0.05
    assert np.abs(found[:, 1] - 2).max() < 1.2


def test_weights_choose_whose_effect_is_estimated():
    X, _, arm, _ = draw(2000)
    responds = np.arange(2000) % 2
    weight = 1e-8 * (1 + 3 * responds)
    model = CausalForest(100).fit(X, arm * responds, treatment=arm, sample_weight=weight)
    assert model.oob_prediction_.mean() == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize("tune", [False, True])
@pytest.mark.parametrize(
    "X",
    [
        np.ones((40, 2)),
        np.eye(40, 300),
        np.arange(40.0)[:, None],
        np.arange(40.0)[:, None] * [1, 1],
    ],
    ids=["constant", "wide", "single", "copied"],
)
def test_awkward_covariates_give_the_right_effect(X, tune):
    arm = np.arange(40) % 2
    model = CausalForest(200, tune=tune).fit(X, 3.0 * arm, treatment=arm, propensity=0.5)
    np.testing.assert_allclose(model.predict(X), 3, atol=0.3)
    assert np.isfinite(model.predict_variance()).all()
    assert len(model.importances_) == X.shape[1]


def test_a_constant_outcome_has_no_effect():
    X, _, arm, _ = draw()
    trial = Trial(X=X, y=np.full(400, 7.0), arm=arm, n_arms=2, weight=np.ones(400))
    np.testing.assert_array_equal(CausalForest(50, tune=True).fit_trial(trial), 7)


def test_an_arm_in_one_cluster_is_refused():
    X, y, _, _ = draw()
    groups = np.arange(400) % 20
    trial = Trial(X=X, y=y, arm=1 * (groups == 0), n_arms=2, weight=np.ones(400), groups=groups)
    with pytest.raises(InputError, match="too few clusters"):
        CausalForest(50).fit_trial(trial)


@pytest.mark.parametrize(
    "bad",
    [
        {"n_estimators": 0},
        {"min_node": 2.5},
        {"subsample": 0.8},
        {"honesty": 1},
        {"mtry": -1},
        {"alpha": np.nan},
        {"penalty": "none"},
    ],
)
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        fit(*draw()[:3], **bad)
