"""Whole analyses of unedited public files, against figures computed from them by other means."""

import shlex

import pandas as pd
import pytest
from click.testing import CliRunner

from itrshift.cli.main import cli

ACTG = "--covariates age,wtkg,karnof,cd40,cd80,race,homo,drugs,symptom,preanti --treatment arms"
STROKE = (
    "--treatment RXASP --control N --propensity 0.5 --maximize OCCODE=3,4 --missing OCCODE=0,9 "
    "--covariates AGE,SEX,RSBP,RCONSC,RATRIAL,STYPE --where COUNTRY=UK"
)
STAR = (
    "--treatment stark --arms small,regular --control regular --maximize mathk "
    "--covariates gender,ethnicity,birth,lunchk --strata schoolidk --cluster schoolidk"
)
NHEFS = (
    "--treatment qsmk --minimize wt82_71 "
    "--covariates race,age,education,smokeintensity,smokeyrs,exercise,active,wt71"
)


@pytest.fixture
def fit(shared_data, tmp_path):
    def run(file, options):
        arguments = ["fit", str(shared_data / file), *shlex.split(options), "--out", str(tmp_path)]
        done = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.stderr
        return done.stdout, pd.read_csv(tmp_path / "evaluation.csv", index_col="candidate")

    return run


def test_men_say_little_about_women_in_actg175(fit, tmp_path):
    options = "--arms 2,3 --control 2 --maximize cd420 --propensity 0.5"
    said, gains = fit(
        "actg175/actg175.csv", f"{ACTG} {options} --where gender=1 --target-where gender=0"
    )
    assert "Overlap is poor" in said
    assert "cannot tell" in said
    assert 60 < gains["effective_sample_size"].iloc[0] < 160
    assert len(pd.read_csv(tmp_path / "recommendations.csv")) == 368


def test_four_arms_to_a_horizon_agree_with_kaplan_meier(fit, shared_data):
    from lifelines import KaplanMeierFitter
    from lifelines.utils import restricted_mean_survival_time

    options = "--control 0 --propensity equal --maximize days --event cens --horizon 900"
    _, gains = fit("actg175/actg175.csv", f"{ACTG} {options}")
    for arm, rows in pd.read_csv(shared_data / "actg175/actg175.csv").groupby("arms"):
        area = restricted_mean_survival_time(
            KaplanMeierFitter().fit(rows["days"], rows["cens"]), t=900
        )
        assert gains.loc[f"all: {arm}", "mean_outcome"] == pytest.approx(area, abs=8)


def test_hillstroms_budget_is_compared_with_a_lottery(fit, tmp_path):
    said, gains = fit(
        "hillstrom/hillstrom.csv.gz",
        "--treatment segment --control 'No E-Mail' --propensity equal --maximize visit "
        "--covariates recency,history,mens,womens,zip_code,newbie --budget 0.3 "
        "--where channel=Phone,Web --target-where channel=Multichannel",
    )
    assert "to a random 30%" in said.split("Verdict")[1]
    assert gains.loc["random: Mens E-Mail", "gain"] == pytest.approx(0.3 * 0.0766, abs=0.008)
    assert (
        0.25
        < (pd.read_csv(tmp_path / "recommendations.csv")["recommended"] != "No E-Mail").mean()
        <= 0.3
    )


def test_italy_as_rows_and_as_summaries_agree(fit, shared_data, tmp_path_factory):
    said, from_rows = fit("ist/ist.csv.gz", f"{STROKE} --target-where COUNTRY=ITAL")
    assert "yes = '3', '4'" in said
    assert "no = '1', '2'" in said
    italy = pd.read_csv(shared_data / "ist/ist.csv.gz", low_memory=False).query("COUNTRY == 'ITAL'")
    summary = tmp_path_factory.mktemp("typed") / "italy.csv"
    summary.write_text(
        f"covariate,level,statistic,value\nn,,,{len(italy)}\n"
        f"AGE,,mean (SD),{italy.AGE.mean():.1f} ({italy.AGE.std():.1f})\n"
        f"RSBP,,mean,{italy.RSBP.mean():.0f}\nSEX,M,,{(italy.SEX == 'M').mean():.0%}\n"
    )
    said, from_summary = fit(
        "ist/ist.csv.gz", f"{STROKE} --target-summary {shlex.quote(str(summary))}"
    )
    assert "summaries matched" in said
    assert from_summary.loc["all: Y", "gain"] == pytest.approx(
        from_rows.loc["all: Y", "gain"], abs=0.012
    )


def test_star_counts_pupils_without_an_arm_and_names_a_school_that_lacks_one(fit):
    said, gains = fit("star/star.csv.gz", STAR)
    assert "5,273 rows without an arm" in said
    assert "strata that lack an arm (14)" in said
    assert gains.loc["all: small", "gain_low"] > 0
    said, _ = fit(
        "star/star.csv.gz", f"{STAR} --where schoolk=rural --target-where schoolk=suburban"
    )
    assert "few clusters" in said


def test_quitting_smoking_adds_weight_and_the_young_cannot_speak_for_the_old(fit):
    said, gains = fit("nhefs/nhefs.csv", f"{NHEFS},sex")
    assert gains.loc["all: 1", "gain"] == pytest.approx(-3.4, abs=0.3)
    assert "no hidden confounding" in said
    said, _ = fit("nhefs/nhefs.csv", f"{NHEFS} --where 'age<50' --target-where 'age>=50'")
    assert "cannot tell" in said
    assert "95% interval" not in said
