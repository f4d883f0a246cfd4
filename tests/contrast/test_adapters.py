import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import itrshift as its
from itrshift.contrast.adapters import Adapted


def econml_estimators():
    from econml.dml import CausalForestDML, LinearDML
    from econml.dr import LinearDRLearner
    from econml.metalearners import TLearner

    models = {"model_y": LinearRegression(), "discrete_treatment": True}
    return {
        "LinearDML": LinearDML(**models),
        "CausalForestDML": CausalForestDML(**models, n_estimators=40, n_jobs=1),
        "LinearDRLearner": LinearDRLearner(model_regression=LinearRegression()),
        "TLearner": TLearner(models=LinearRegression()),
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["LinearDML", "CausalForestDML", "LinearDRLearner", "TLearner"])
def test_econml_estimators_find_the_planted_effect(make_trial, name):
    trial = make_trial(n=600)
    X = trial.X.assign(weight=trial.X["weight"].mask(trial.X.index % 10 == 0))
    model = Adapted(econml_estimators()[name]).fit(
        X, trial.y, treatment=trial.arm, control="placebo"
    )
    assert np.abs(model.predict(trial.target) - (trial.target["age"] - 60) / 5).mean() < 0.6


def test_a_regressor_is_fitted_for_each_arm(make_trial):
    trial = make_trial()
    X, treated = trial.X[["age", "weight"]].to_numpy(), (trial.arm == "drug").to_numpy()
    by_hand = [
        LinearRegression().fit(X[rows], trial.y[rows]).predict(X) for rows in (~treated, treated)
    ]
    model = Adapted(LinearRegression()).fit(X, trial.y, treatment=treated)
    np.testing.assert_allclose(model.predict(X), by_hand[1] - by_hand[0])


def test_the_seed_reaches_a_regressor_that_has_none(make_trial):
    trial = make_trial()
    rules = [
        its.ShiftITR(RandomForestRegressor(5), control="placebo")
        .fit(trial.X, trial.y, **trial.design)
        .rule_
        for _ in range(2)
    ]
    assert rules[0] == rules[1]


def test_a_users_class_sees_floats_codes_and_a_larger_is_better_outcome(make_trial):
    seen = []

    class Oracle:
        def fit(self, X, y, *, treatment):
            seen.append((X.dtype.kind, set(treatment), y.mean() > 0))
            return self

        def predict(self, X):
            return X[:, 0] - 60

    trial = make_trial()
    model = its.ShiftITR(Oracle(), control="placebo", larger_is_better=False)
    model.fit(trial.X, -trial.y, **trial.design)
    assert all(each == ("f", {0, 1}, True) for each in seen)
    assert np.mean((model.predict(trial.target) == "drug") == (trial.target["age"] > 60)) > 0.98


def test_a_model_that_predicts_nan_is_refused(make_trial):
    class Broken:
        def fit(self, X, y, *, treatment):
            return self

        def predict(self, X):
            return np.full(len(X), np.nan)

    trial = make_trial()
    with pytest.raises(its.InputError, match="finite"):
        its.ShiftITR(Broken(), control="placebo").fit(trial.X, trial.y, **trial.design)
