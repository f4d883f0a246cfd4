import numpy as np
import pytest
from scipy.stats import norm

import itrshift as its


def over_60(X):
    return np.where(X["age"] > 60, "drug", "placebo")


def oldest_gain(share):
    """The planted gain from treating the oldest share of the N(63, 10) target."""
    return 0.6 * share + 2 * norm.pdf(norm.isf(share))


@pytest.fixture(scope="module")
def result(make_trial):
    trial = make_trial(n=2000, m=1500)
    trial.target["ward"] = np.where(trial.target["age"] > 70, "frail", "fit")
    candidates = {"auto": its.ShiftITR(control="placebo"), "guideline": over_60}
    return its.evaluate(candidates, trial.X, trial.y, **trial.design)


def near(estimate, truth):
    return abs(estimate[0] - truth) < 3 * estimate[1]


def test_gains_and_mean_outcomes_match_the_planted_truth(result):
    assert near(result.gain("guideline"), oldest_gain(norm.sf(-0.3)))
    assert near(result.gain("all: drug"), 0.6)
    assert near(result.mean_outcome("all: placebo"), 3.75)
    frame = result.to_frame()
    assert frame.index.tolist() == [
        "auto",
        "guideline",
        "unrestricted",
        "all: placebo",
        "all: drug",
    ]
    np.testing.assert_allclose(
        frame["mean_outcome"] - frame.loc["all: placebo", "mean_outcome"], frame["gain"], atol=1e-12
    )


def test_a_paired_difference_is_tighter_than_either_gain(result):
    difference = result.difference("auto", "guideline")
    assert difference.value == pytest.approx(
        result.gain("auto").value - result.gain("guideline").value
    )
    assert difference.se < result.gain("auto").se / 3


def test_the_verdict_backs_a_rule_that_beats_both_arms(result):
    verdict = result.verdict("auto")
    assert (verdict.kind, verdict.baseline) == ("rule", "all: drug")
    assert "score" in verdict.sentence
    assert "confounding" not in verdict.sentence
    assert result.decisions["auto"].stability > 0.95


def test_the_budget_curve_follows_the_truth_and_stops_where_benefit_does(result):
    curve = result.budget_curve("auto", [0, 0.1, 0.4, 0.9, 1]).set_index("budget")
    for budget in (0.1, 0.4):
        assert curve.loc[budget, "share_treated"] == pytest.approx(budget, abs=0.01)
        assert near(curve.loc[budget, ["gain", "gain_se"]].tolist(), oldest_gain(budget))
    assert curve.loc[0, "gain"] == 0
    assert (
        curve.loc[0.9, "gain"]
        == curve.loc[1, "gain"]
        == pytest.approx(result.gain("auto").value, abs=0.01)
    )


def test_a_rule_without_an_order_spends_a_budget_by_lot(result):
    half = result.share_treated("guideline") / 2
    gain = result.budget_curve("guideline", [half])["gain"].item()
    assert gain == pytest.approx(result.gain("guideline").value / 2)


@pytest.mark.parametrize(
    ("grouping", "label"),
    [("ward", "frail"), (lambda X: X["age"] > 70, True)],
    ids=["target only", "function"],
)
def test_a_subgroups_effect_matches_the_truth(result, grouping, label):
    row = result.effect_by(grouping).set_index("group").loc[label]
    assert near((row["gain"], row["gain_se"]), oldest_gain(norm.sf(0.7)) / norm.sf(0.7))


def test_effects_rise_with_the_score_and_with_age(result):
    for table in (result.effect_by_score("auto"), result.effect_by("age")):
        np.testing.assert_allclose(table["share"], 0.25, atol=0.01)
        assert (np.diff(table["gain"]) > 0.5).all()


def test_age_drives_both_the_effect_and_the_shift(result):
    drivers = result.drivers()
    assert drivers.loc["age"].tolist() == pytest.approx([2, 0.5], rel=0.25)
    assert drivers.drop("age").to_numpy().max() < 0.2


def test_weighting_restores_balance(result):
    age = result.balance().loc["age"]
    assert age["before"] == pytest.approx(0.5, abs=0.1)
    assert abs(age["after"]) < 0.03
    assert result.overlap.effective_size == pytest.approx(2000 / np.exp(0.25), rel=0.1)


def test_sensitivity_starts_at_the_gain_and_bounds_take_a_scenario(result):
    assert result.sensitivity().curve["worst_gain"][0] == pytest.approx(result.gain("auto").value)
    same = result.risk_bounds("auto", lambda X, gain: gain)
    worse = result.risk_bounds("auto", lambda X, gain: gain - 2 * X["smoker"])
    assert same.risk == pytest.approx(same.lr_bound)
    assert same.risk < worse.risk <= worse.lr_bound


def test_drivers_are_found_among_many_covariates():
    rng = np.random.default_rng(0)
    X, target = rng.normal(size=(2, 1000, 60))
    target[:, 50] += 0.7
    arm = rng.integers(2, size=1000)
    y = 2 * arm * X[:, 33] + rng.normal(size=1000)
    drivers = its.evaluate({}, X, y, treatment=arm, X_target=target, n_folds=2).drivers()
    assert drivers.effect.iloc[0] == pytest.approx(2, rel=0.15)
    assert drivers["shift"].max() == pytest.approx(0.7, rel=0.3)
    assert [name[-2:] for name in drivers.idxmax()] == ["33", "50"]
