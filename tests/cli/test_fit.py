import json
import shlex

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import itrshift as its
from itrshift.cli.main import cli

STUDY = "--treatment arm --control placebo --covariates age,weight,site,smoker --propensity 0.5"


@pytest.fixture
def files(make_trial, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial = make_trial()
    table = trial.X.assign(arm=trial.arm, score=trial.y.round(3)).round({"age": 1, "weight": 1})
    table["status"] = np.where(table["score"] > 4, "well", "ill")
    table["flag"] = np.where(table["score"] > 4, "Y", None)
    table.to_csv("trial.csv", index=False)
    ids = [f"{number:03d}" for number in range(len(trial.target))]
    trial.target.round(1).assign(id=ids).to_csv("clinic.csv", index=False)
    return tmp_path


def run(line):
    return CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)


def fit(extra, command="fit"):
    return run(f"{command} trial.csv {STUDY} --out out {extra}")


def gains():
    return pd.read_csv("out/evaluation.csv", index_col="candidate")


def test_fit_matches_python_and_apply_reproduces_its_recommendations(files):
    done = fit("--target clinic.csv --maximize score")
    assert (done.exit_code, done.stderr) == (0, "")
    assert "Use the rule" in done.stdout
    assert "effective sample size" in done.stdout

    trial, clinic = pd.read_csv("trial.csv"), pd.read_csv("clinic.csv")
    X, model = trial[["age", "weight", "site", "smoker"]], its.ShiftITR(control="placebo")
    design = {"treatment": trial["arm"], "X_target": clinic, "propensity": 0.5}
    expected = its.evaluate({"auto": model}, X, trial["score"], **design).to_frame()
    pd.testing.assert_frame_equal(gains(), expected, check_dtype=False)
    recommended = pd.read_csv("out/recommendations.csv", dtype=str)
    assert recommended["id"][7] == "007"
    assert recommended["recommended"].tolist() == list(
        model.fit(X, trial["score"], **design).predict(clinic)
    )

    assert run("apply out/rule.json clinic.csv --out again.csv").exit_code == 0
    assert (files / "again.csv").read_bytes() == (files / "out/recommendations.csv").read_bytes()
    assert "itrshift fit trial.csv --treatment arm" in (files / "out/report.html").read_text(
        "utf-8"
    )


def test_levels_make_a_yes_no_outcome_and_blanks_can_mean_no(files):
    done = fit("--minimize status=ill")
    assert "yes = 'ill'" in done.stdout
    assert "no = 'well'" in done.stdout
    from_status = gains()["gain"]
    assert fit("--maximize flag=y --blank-as-no").exit_code == 0
    assert gains()["gain"].tolist() == pytest.approx(from_status.tolist(), abs=0.02)


def test_one_file_gives_both_samples_and_a_budgeted_tree(files):
    rows = "--where 'weight>60' --target-where site=west"
    done = fit(f"--maximize score {rows} --rule tree --budget 20% --by smoker")
    assert done.exit_code == 0
    assert "to a random 20%" in done.stdout
    assert "Effect by smoker" in done.stdout
    recommended = pd.read_csv("out/recommendations.csv")
    assert set(recommended["site"]) == {"west"}
    assert 0.1 < (recommended["recommended"] == "drug").mean() <= 0.2
    assert pd.read_csv("out/budget_curve.csv")["budget"].tolist() == pytest.approx(
        np.linspace(0, 1, 21)
    )


def test_missing_codes_are_missing_at_fit_and_at_apply(files):
    trial = pd.read_csv("trial.csv")
    trial.assign(age=trial["age"].mask(trial.index % 10 == 0, 999)).to_csv("trial.csv", index=False)
    assert fit("--maximize score --missing age=999 --max-terms 1").exit_code == 0
    rule = its.load_rule("out/rule.json")
    scores = rule.decision_function(pd.DataFrame({"age": [999, np.nan, 80]}))
    assert scores[0] == scores[1] < scores[2]


def test_compare_gives_paired_differences_and_uses_a_target_trial_on_request(files):
    extra = "--maximize score --where 'site!=west' --target-where site=west --covariates age,weight"
    done = fit(
        f"{extra} --methods auto,rct-dr-itr --target-outcomes trial --target-propensity 1/2",
        "compare",
    )
    assert done.exit_code == 0
    assert "Does the effect differ" in done.stdout
    difference = pd.read_csv("out/differences.csv").iloc[0]
    assert difference["difference"] == pytest.approx(
        gains()["gain"]["auto"] - gains()["gain"]["rct-dr-itr"]
    )
    assert (
        json.loads((files / "out/rule-rct-dr-itr.json").read_text("utf-8"))["method"]
        == "rct-dr-itr"
    )


def test_a_grouping_that_is_no_covariate_shows_its_own_effect(files):
    said = fit("--target clinic.csv --maximize score --covariates weight --by age").stdout
    effects = [
        float(line.split("gains ")[1].split()[0]) for line in said.splitlines() if " gains " in line
    ]
    assert effects[0] < -1 < 2 < effects[3]


BAD_OPTIONS = {
    "--maximize =": "Name a column",
    "--maximize score --target-where site=west --target-outcomes trial": "in both the source",
    "--maximize scor": "Did you mean 'score'",
    "": "--maximize",
    "--maximize status": "as in status=",
    "--maximize status=wel": "Did you mean 'well'",
    "--maximize flag=Y": "--blank-as-no",
    "--maximize age": "cannot be a covariate",
    "--maximize score --target nowhere.csv": "nowhere.csv does not exist",
    "--maximize score --where site": "is not a condition",
    "--maximize score --where 'age>500'": "No row of trial.csv",
    "--maximize score --arms drug,plcebo": "Did you mean 'placebo'",
    "--maximize score --budget 30": "0.3 for 30%",
    "--maximize score --method lritr": "Did you mean 'lr-itr'",
    "--maximize score --method lr-itr --rule tree": "--method auto",
    "--maximize score --method rct-dr-itr --target clinic.csv": "--target-outcomes",
    "--maximize score --by ward": "no column 'ward'",
}


@pytest.mark.parametrize("options", BAD_OPTIONS)
def test_bad_input_gets_one_message_and_leaves_earlier_output_whole(files, options):
    (files / "out").mkdir()
    (files / "out/rule.json").write_text("earlier")
    done = fit(options)
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert BAD_OPTIONS[options] in done.stderr
    assert [(p.name, p.read_text()) for p in (files / "out").iterdir()] == [
        ("rule.json", "earlier")
    ]


def test_the_demos_target_changes_the_rule_for_the_better(files):
    lines = run("demo").stdout.splitlines()
    aimed, blind, everyone = (float(line.split()[-2]) for line in lines[-3:])
    assert aimed > max(blind, everyone) + 0.5
