import pickle

import numpy as np
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import itrshift as its
from itrshift.core.errors import ExtrapolationWarning
from itrshift.learners import LinearRule
from itrshift.rules.policies import Leaf
from itrshift.weighting import Weights


def fitted(trial, **parameters):
    return its.ShiftITR(control="placebo", **parameters).fit(trial.X, trial.y, **trial.design)


def test_the_planted_threshold_is_found_and_given_in_the_users_labels(make_trial):
    trial = make_trial(n=800)
    model = fitted(trial)
    chosen = model.predict(trial.target)
    assert model.arms_ == ["placebo", "drug"]
    assert np.mean((chosen == "drug") == (trial.target["age"] > 60)) > 0.94
    np.testing.assert_array_equal(model.decision_function(trial.target) > 0, chosen == "drug")


def test_a_cost_moves_the_threshold_and_a_budget_caps_the_share(make_trial):
    trial = make_trial(n=800)
    costly = fitted(trial, cost=2).predict(trial.target) == "drug"
    assert np.mean(costly == (trial.target["age"] > 70)) > 0.93
    rationed = fitted(trial, budget=0.2).predict(trial.target) == "drug"
    assert 0.17 <= rationed.mean() <= 0.2
    assert trial.target["age"][rationed].min() > trial.target["age"].quantile(0.65)


@pytest.mark.parametrize("method", ["auto", "lr-itr"])
@settings(max_examples=2)
@given(seed=st.integers(0, 1000), unit=st.floats(1e-6, 1e6))
def test_labels_units_order_and_direction_change_no_decision(make_trial, method, seed, unit):
    trial = make_trial(seed, n=200, m=100, noise=3)
    plain = its.preset(method, control="placebo").fit(trial.X, trial.y, **trial.design)

    def disguised(table):
        sites = table["site"].map({"north": "z", "south": "y", "west": "x"})
        return table.assign(age=table["age"] * unit + unit, site=sites).iloc[:, ::-1]

    other = its.preset(method, control="zz", larger_is_better=False).fit(
        disguised(trial.X),
        -trial.y * unit,
        treatment=trial.arm.map({"placebo": "zz", "drug": "aa"}),
        X_target=disguised(trial.target),
        propensity=0.5,
    )
    np.testing.assert_array_equal(
        other.predict(disguised(trial.target)) == "aa", plain.predict(trial.target) == "drug"
    )


def test_one_seed_fixes_the_rule_for_any_threads_and_leaves_global_state_alone(make_trial):
    trial = make_trial(noise=3)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert fitted(trial, n_jobs=1).rule_ == fitted(trial, n_jobs=3).rule_
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_an_adjusted_column_never_enters_the_rule_and_the_target_may_lack_it(make_trial):
    trial = make_trial(n=800)
    trial.X["proxy"] = trial.X["age"] + np.random.default_rng(0).normal(0, 3, 800)
    target = trial.target.rename(columns={"age": "proxy"})
    model = its.ShiftITR(control="placebo", adjust="age")
    model.fit(trial.X, trial.y, treatment=trial.arm, X_target=target, propensity=0.5)
    assert "age" not in model.rule_.columns
    assert np.mean((model.predict(target) == "drug") == (target["proxy"] > 60)) > 0.9


def test_missing_and_unseen_values_get_an_answer(make_trial):
    trial = make_trial()
    trial.X.loc[::9, ["age", "site"]] = np.nan
    odd = trial.target.iloc[:3].assign(age=[np.nan, 90, 20], site=["east", None, "north"])
    model = fitted(trial)
    assert np.isfinite(model.decision_function(odd)).all()
    assert model.predict(odd)[1:].tolist() == ["drug", "placebo"]


def test_a_users_weighting_and_learner_plug_in(make_trial):
    class OnlyTheYoung:
        def weigh(self, models):
            return Weights(1.0 * (models.study.source.X[:, 0] < 55))

    class BestSingleArm:
        def learn(self, train, target, budget):
            means = np.average(train.scores, axis=0, weights=train.weight)
            return Leaf(tuple(means - means[0]))

    trial = make_trial()
    assert fitted(trial, learner=BestSingleArm()).rule_.constant_arm == "drug"
    assert (
        fitted(trial, learner=BestSingleArm(), weighting=OnlyTheYoung()).rule_.constant_arm
        == "placebo"
    )


def test_a_target_in_other_units_draws_a_warning(make_trial):
    trial = make_trial()
    trial.target["age"] *= 12
    with pytest.warns(ExtrapolationWarning, match="same units"):
        fitted(trial)


def test_clone_and_pickle_keep_the_rule(make_trial):
    trial = make_trial()
    model = fitted(trial, learner=LinearRule(max_terms=1))
    assert pickle.loads(pickle.dumps(model)).rule_ == model.rule_
    assert clone(model).fit(trial.X, trial.y, **trial.design).rule_ == model.rule_


def test_a_pipeline_transforms_the_target_too(make_trial):
    trial = make_trial()
    X, target = trial.X[["age", "weight"]], trial.target[["age", "weight"]]
    design = {**trial.design, "X_target": target}
    steps = [("scale", StandardScaler()), ("rule", its.ShiftITR(control="placebo", budget=0.3))]
    with sklearn.config_context(enable_metadata_routing=True):
        piped = (
            Pipeline(steps, transform_input=["X_target"]).fit(X, trial.y, **design).predict(target)
        )
    direct = its.ShiftITR(control="placebo", budget=0.3).fit(X, trial.y, **design)
    np.testing.assert_array_equal(piped, direct.predict(target))


@pytest.mark.parametrize("m", [200, 77])
def test_grid_search_picks_by_held_out_gain_whatever_the_targets_size(make_trial, m):
    trial = make_trial(n=200, m=m)
    design = {**trial.design, "X_target": its.Target(trial.target)}
    grid = {"adjust": ["age", "weight"]}
    search = GridSearchCV(its.ShiftITR(control="placebo"), grid, cv=2, error_score="raise")
    with sklearn.config_context(enable_metadata_routing=True):
        search.fit(trial.X, trial.y, **design)
    assert search.best_params_ == {"adjust": "weight"}


def awkward_tables(trial):
    rng = np.random.default_rng(0)
    numbers = trial.X[["age", "weight"]].to_numpy()
    return {
        "one covariate": numbers[:, :1],
        "more covariates than rows": np.column_stack([numbers, rng.normal(size=(80, 100))]),
        "constant and copied": np.column_stack(
            [numbers, numbers, np.ones(80), np.full(80, np.nan)]
        ),
        "huge and tiny": numbers * [1e150, 1e-150],
        "row numbers": np.column_stack([numbers, np.arange(80)]),
    }


@pytest.mark.parametrize(
    "case",
    [
        "one covariate",
        "more covariates than rows",
        "constant and copied",
        "huge and tiny",
        "row numbers",
    ],
)
def test_awkward_tables_still_give_the_planted_rule(make_trial, case):
    trial = make_trial(n=80, noise=0.3)
    X = awkward_tables(trial)[case]
    model = its.ShiftITR(control="placebo").fit(X, trial.y, treatment=trial.arm)
    assert np.mean((model.predict(X) == "drug") == (trial.X["age"] > 60)) > 0.85
    assert model.predict(X[:1]).shape == (1,)


def test_covariates_that_never_vary_give_the_better_arm_to_all(make_trial):
    trial = make_trial()
    y = trial.y + 5 * (trial.arm == "drug")
    model = its.ShiftITR(control="placebo").fit(np.ones((400, 2)), y, treatment=trial.arm)
    assert model.rule_.constant_arm == "drug"


@pytest.mark.parametrize("contrast", ["stack", "forest", "dragonnet", LinearRegression()])
def test_sites_that_treat_more_and_fare_better_do_not_confound_the_effect(contrast):
    rng = np.random.default_rng(0)
    site, X = np.repeat(np.arange(30), 50), rng.normal(size=(1500, 2))
    treated = rng.random(1500) < np.where(site % 2, 0.75, 0.25)
    y = 2 * (site % 2) + treated * X[:, 0] + rng.normal(size=1500)
    model = its.ShiftITR(contrast).fit(X, y, treatment=treated, strata=site)
    assert y[treated].mean() - y[~treated].mean() > 0.8
    assert np.mean(model.contrast_.arm_means(X) @ [-1, 1]) == pytest.approx(0, abs=0.25)


def test_a_huge_target_stands_for_itself(make_trial):
    trial = make_trial(m=100_000, noise=0.3)
    model = its.ShiftITR(control="placebo").fit(trial.X, trial.y, **trial.design)
    assert not model.weights_.source.any()
    assert np.mean((model.predict(trial.target) == "drug") == (trial.target["age"] > 60)) > 0.97


@pytest.mark.parametrize("weighting", [None, "classifier"])
def test_corrected_rewards_go_a_quarter_of_the_way_to_the_true_effect(make_trial, weighting):
    class Blind:
        def fit_trial(self, rows, focus=None):
            return np.zeros((len(rows), 2))

        def arm_means(self, X):
            return np.zeros((len(X), 2))

    class Averages:
        train_scores = "corrected"

        def learn(self, train, target, budget):
            self.effect = np.average(train.scores @ [-1, 1], weights=train.weight)
            return Leaf((0.0, self.effect))

    trial = make_trial(n=20_000, m=5000)
    model = its.ShiftITR(Blind(), weighting, Averages(), control="placebo", cost=0.1)
    model.fit(trial.X, trial.y - 3.75, **trial.design)
    assert model.learner_.effect == pytest.approx(0.6 / 4 - 0.1, abs=0.025)


def test_a_contrast_that_edits_its_outcome_in_place_leaves_the_study_alone(make_trial):
    class Idle:
        def fit(self, X, y, *, treatment):
            return self

        def predict(self, X):
            return np.zeros(len(X))

        def predict_arm_means(self, X):
            return np.zeros((len(X), 2))

    class Erases(Idle):
        def fit(self, X, y, *, treatment):
            y *= 0
            return self

    trial = make_trial()
    idle, erases = (
        its.preset("retargeted", contrast=kind(), control="placebo")
        .fit(trial.X, trial.y, **trial.design)
        .rule_
        for kind in (Idle, Erases)
    )
    assert "age" in idle.columns
    assert erases == idle
