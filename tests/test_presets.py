import pickle
from dataclasses import replace

import numpy as np
import pytest

import itrshift as its
from itrshift.presets import PRESETS
from itrshift.simulation import design_c

PUBLISHED = [name for name in PRESETS if name != "auto"]
QUICK = {"contrast__tune": False, "contrast__n_estimators": 200}


def test_auto_is_the_default_model():
    assert its.preset("auto").get_params() == its.ShiftITR().get_params()


def test_parameters_reach_the_model_and_its_parts_and_no_other_model():
    model = its.preset("CTE_DR_ITR", budget=0.3, learner__k=3)
    assert (model.budget, model.learner.k, model.contrast.tune) == (0.3, 3, True)
    assert its.preset("cte-dr-itr").learner.k == 2


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_published_method_finds_a_plain_boundary_and_pickles(name):
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(800, 3)), rng.integers(2, size=800)
    y = X[:, 1] + 2 * arm * X[:, 0] + 0.5 * rng.normal(size=800)
    target = its.Target(X[600:], y=y[600:], treatment=arm[600:], propensity=0.5)
    model = its.preset(name, **QUICK)
    model.fit(X[:600], y[:600], treatment=arm[:600], X_target=target, propensity=0.5)
    assert np.mean(pickle.loads(pickle.dumps(model)).predict(X) == (X[:, 0] > 0)) > 0.9


@pytest.mark.filterwarnings("ignore:.*outside the source")
def test_lr_itr_beats_standard_where_the_target_changes_the_best_rule():
    design = replace(design_c((1.958, 1.958)), n_source=2000)
    draw = design.draw(0)
    standard, weighted = (
        design.truth.value(its.preset(name, **QUICK).fit(draw.X, draw.y, **draw.keywords))
        for name in ("standard", "lr-itr")
    )
    assert weighted > standard + 0.5


def test_retargeting_takes_three_arms_and_the_ramp_methods_refuse_them():
    rng = np.random.default_rng(0)
    X, arm = rng.uniform(-1, 1, (900, 2)), rng.integers(3, size=900)
    means = np.column_stack([np.zeros(900), 2 * X])
    y = means[np.arange(900), arm] + 0.3 * rng.normal(size=900)
    model = its.preset("retargeted", control=0, **QUICK).fit(X, y, treatment=arm)
    assert np.mean(model.predict(X) == means.argmax(axis=1)) > 0.85
    with pytest.raises(its.InputError, match="two arms"):
        its.preset("standard", control=0, **QUICK).fit(X, y, treatment=arm)


def test_the_robust_path_reads_as_rules_and_holds_the_chosen_one():
    draw = replace(design_c((0, 0)), n_source=300).draw(0)
    model = its.preset("cte-dr-itr", **QUICK).fit(draw.X, draw.y, **draw.keywords)
    path = model.learner_.path_.to_frame(model.rule_)
    assert list(path) == ["rule", "worst_case_value", "calibration_score", "chosen"]
    assert path.loc[model.learner_.c_, "rule"] == model.rule_
    assert path.loc[1, "rule"] != path.loc[100, "rule"]


def test_the_trial_calibrated_rule_needs_a_target_trial():
    draw = replace(design_c(), n_source=100).draw(0)
    with pytest.raises(its.InputError, match="target's own trial"):
        its.preset("rct-dr-itr", **QUICK).fit(draw.X, draw.y, **draw.keywords)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("lritr", {}, "Did you mean 'lr-itr'"),
        ("standard", {"budgit": 1}, "budgit"),
        ("auto", {"learner__max_terms": 3}, "Pass the part itself"),
    ],
)
def test_unknown_names_and_parameters_are_refused(name, params, message):
    with pytest.raises(its.InputError, match=message):
        its.preset(name, **params)
