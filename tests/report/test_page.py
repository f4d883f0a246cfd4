import html
import re
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

import itrshift as its
from itrshift.data.schema import Covariate, Schema
from itrshift.report import notebook_html, render_report, rule_html
from itrshift.report.tables import percent
from itrshift.rules.policies import LinearPolicy


def words(page):
    visible = re.sub(r"<style.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)
    return " ".join(html.unescape(visible).replace("\N{MINUS SIGN}", "-").split())


def everyone(X):
    return np.full(len(X), "drug")


@pytest.fixture(scope="module")
def page(plain):
    return render_report(
        plain.evaluation, plain.rules, command="itrshift fit a.csv", notes=["N.B."]
    )


def test_the_page_reads_in_the_order_that_a_clinician_asks(plain, page):
    landmarks = [
        str(plain.evaluation.verdict()),
        "Add up the points",
        "two folds",
        "Beside the other choices",
        "If only some can be treated",
        "Balance",
        "Calibration",
        "N.B.",
        "600 of 600 rows used",
        *plain.evaluation.assumptions(),
        "seed 0",
        "itrshift fit a.csv",
        f"itrshift {its.__version__}",
    ]
    places = [words(page).index(landmark) for landmark in landmarks]
    assert places == sorted(places)


def test_the_table_of_gains_is_the_evaluation(plain, page):
    row = plain.evaluation.to_frame().loc["auto"]
    shown = re.search(r"Rule \(auto\) (\d+)% (\S+) (\S+) (\S+) to (\S+)", words(page)).groups()
    expected = [row.mean_outcome, row.gain, row.gain_low, row.gain_high]
    assert [float(cell) for cell in shown[1:]] == pytest.approx(expected, abs=0.006)
    assert int(shown[0]) == round(100 * row.share_treated)


def test_adding_up_the_printed_points_gives_the_rules_scores(plain):
    rule, text = plain.rules["auto"], words(rule_html(plain.rules["auto"]))
    total = float(re.search(r"Start for everyone (\S+)", text)[1])
    for column, points in re.findall(r"(\w+) per unit (\S+)", text):
        total += float(points) * plain.target[column]
    for level, points in re.findall(r"if (north|south|west) (\S+)", text):
        total += float(points) * (plain.target["site"] == level)
    np.testing.assert_allclose(total, rule.decision_function(plain.target), atol=0.01)


@pytest.mark.parametrize("slope", [1.0, -1.0])
@pytest.mark.parametrize("typical", [40.0, 60.0])
def test_points_on_one_number_are_drawn_as_the_same_question(slope, typical):
    policy = LinearPolicy(*(slope * np.array(v) for v in ([0, -50], [[0, 1]], [[0, typical]])))
    rule = its.Rule(policy, Schema((Covariate("age"),)), ("a", "b"))
    pattern = r"age > 50( \(or missing\))?\? yes give (\w) no give (\w)"
    missing, yes, no = re.search(pattern, words(rule_html(rule))).groups()
    patients = pd.DataFrame({"age": [51, 49, np.nan]})
    assert rule.predict(patients).tolist() == [yes, no, yes if missing else no]


def test_the_page_holds_no_row_and_needs_no_other_file(plain, page):
    cells = np.r_[plain.X["age"], plain.X["weight"], plain.target["age"]]
    assert not any(f"{cell:.10f}"[:7] in words(page) for cell in cells)
    assert page.count("<use") + page.count("<path") < len(plain.X) / 2
    assert not re.search(r'<script|<link|src=|href="[^#]|url\([^#]|://', page)


def test_the_page_is_the_same_each_time_whatever_matplotlibs_settings(plain, page):
    with mpl.rc_context({"font.size": 30, "text.usetex": True}):
        again = render_report(
            plain.evaluation, plain.rules, command="itrshift fit a.csv", notes=["N.B."]
        )
        assert mpl.rcParams["font.size"] == 30
    assert again == page


def test_where_the_data_support_no_estimate_there_are_checks_and_no_gains(unsupported):
    text = words(render_report(unsupported))
    assert f"No gains are shown, because {unsupported.obstacle}" in text
    assert "Balance" in text
    for shown in (text, words(notebook_html(unsupported))):
        assert "cannot tell" in shown
        assert "95% interval" not in shown


@pytest.mark.parametrize(
    ("target", "present", "absent"),
    [
        (lambda t: None, "The source is the target", "Balance"),
        (lambda t: its.TargetSummary(300, means={"age": 62}), "Balance", "commoner"),
        (lambda t: t.target[:1], "too few", "Balance"),
        (
            lambda t: its.Target(t.X, y=t.y, treatment=t.arm, propensity=0.5),
            "Target's trial less source",
            "No gains",
        ),
    ],
)
def test_each_kind_of_target_gets_the_checks_that_suit_it(make_trial, target, present, absent):
    trial = make_trial(n=150)
    design = trial.design | {"X_target": target(make_trial(seed=1, n=150))}
    result = its.evaluate(
        {"all": everyone}, trial.X, trial.y, control="placebo", n_folds=2, **design
    )
    text = words(render_report(result, by=["site", "age"]))
    assert present in text
    assert absent not in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_a_rule_that_the_verdict_does_not_back_says_so(plain, make_trial):
    trial = make_trial(seed=3, n=150)
    y, rules = trial.y + 20 * (trial.arm == "drug"), plain.rules
    result = its.evaluate(rules, trial.X, y, n_folds=2, **trial.design)
    assert "do not show that it beats having no rule" in words(render_report(result, rules))


def test_a_rule_that_was_not_evaluated_is_refused(plain):
    with pytest.raises(its.InputError, match="Did you mean 'auto'"):
        render_report(plain.evaluation, {"auot": plain.rules["auto"]})
    with pytest.raises(its.InputError, match="rule_"):
        render_report(plain.evaluation, {"auto": its.ShiftITR()})


def test_a_notebook_shows_the_verdict_and_styles_nothing_else(plain):
    fragment = plain.evaluation._repr_html_()
    assert str(plain.evaluation.verdict()) in words(fragment)
    style = re.sub(r"/\*.*?\*/", "", re.search("<style>(.*)</style>", fragment, re.DOTALL)[1])
    selectors = ",".join(re.findall(r"([^{}]+)\{", style)).split(",")
    assert all(selector.strip().startswith(".itrshift") for selector in selectors)


def test_notebook_output_does_not_load_matplotlib():
    code = "import sys, itrshift.report.html; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_where_everyone_gets_one_arm_people_are_ranked_by_the_fitted_effect(make_trial):
    trial, model = make_trial(n=150), its.ShiftITR(control="placebo")
    y = trial.y + 50 * (trial.arm == "drug")
    result = its.evaluate({"auto": model}, trial.X, y, n_folds=2, **trial.design)
    text = words(render_report(result, {"auto": model.fit(trial.X, y, **trial.design).rule_}))
    assert "Give everyone drug" in text
    assert "Who benefits, by the fitted effect" in text


def test_numbered_arms_are_called_arms(make_trial):
    trial = make_trial(n=150)
    design = trial.design | {"treatment": (trial.arm == "drug") * 1}
    result = its.evaluate(
        {"few": lambda X: (X["age"] > 70) * 1}, trial.X, trial.y, n_folds=2, **design
    )
    assert "Everyone: arm 1" in words(notebook_html(result))


def test_a_share_is_not_rounded_to_nobody_or_everybody():
    assert list(map(percent, [0, 0.002, 0.5, 0.998, 1])) == ["0%", "<1%", "50%", ">99%", "100%"]


def test_overlap_between_arms_is_shown_where_the_propensity_was_estimated(make_trial, page):
    trial = make_trial(n=150)
    result = its.evaluate(
        {"all": everyone}, trial.X, trial.y, treatment=trial.arm, control="placebo", n_folds=2
    )
    assert "Overlap between the arms" in render_report(result)
    assert "Overlap between the arms" not in page
