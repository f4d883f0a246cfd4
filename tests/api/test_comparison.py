import os
import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

import itrshift as its
from itrshift.learners import TreeRule


def over_60(X):
    return np.where(X["age"] > 60, "drug", "placebo")


def evaluated(trial, candidates=over_60, **changes):
    """On a quick outcome model, which suits this trial's linear truth."""
    given = {"X": trial.X, "y": trial.y, **trial.design, "control": "placebo"}
    return its.evaluate(candidates, **{"contrast": LinearRegression(), **given, **changes})


def test_a_method_that_memorises_noise_is_not_credited_for_it(make_trial):
    trial = make_trial(n=300)
    noise = np.random.default_rng(1).normal(size=300)

    class Memory:
        def fit_trial(self, rows, focus=None):
            self.nearest = KNeighborsRegressor(1).fit(rows.X, rows.y * (2 * rows.arm - 1))
            return self.arm_means(rows.X)

        def arm_means(self, X):
            return np.outer(self.nearest.predict(X), [0, 1])

    method = its.ShiftITR(Memory(), learner=TreeRule(depth=4))
    result = evaluated(trial, method, y=noise, X_target=None)
    treats = (
        method.set_params(control="placebo")
        .fit(trial.X, noise, treatment=trial.arm)
        .predict(trial.X)
    )
    in_sample = np.mean((treats == "drug") * np.where(trial.arm == "drug", 2, -2) * noise)
    assert result.gain("rule").high < in_sample
    assert result.verdict().kind != "rule"


def test_the_evaluation_does_not_depend_on_the_other_candidates(make_trial):
    trial = make_trial()
    alone = evaluated(trial).gain("rule")
    beside = evaluated(trial, {"other": its.ShiftITR(LinearRegression()), "rule": over_60})
    assert beside.gain("rule") == alone


def test_folds_are_fitted_side_by_side(make_trial):
    both_fitting = threading.Barrier(2, timeout=30)

    class Meets:
        def fit_trial(self, rows, focus=None):
            both_fitting.wait()

        def arm_means(self, X):
            return np.zeros((len(X), 2))

    evaluated(make_trial(), contrast=Meets(), n_folds=2, n_jobs=2)
    assert not both_fitting.broken


def test_identical_parts_are_fitted_once_a_fold(make_trial):
    fits = []

    class Counted(LinearRegression):
        def fit(self, X, y):
            fits.append(len(X))
            return super().fit(X, y)

    trial = make_trial()
    evaluated(trial, {"a": its.ShiftITR(Counted())})
    once = len(fits)
    evaluated(trial, {"a": its.ShiftITR(Counted()), "b": its.ShiftITR(Counted(), "none")})
    assert len(fits) == 2 * once


def test_a_rule_is_refused_on_its_own_table_even_shuffled_and_reloaded(make_trial, tmp_path):
    trial = make_trial()
    model = its.ShiftITR(LinearRegression(), control="placebo").fit(
        trial.X, trial.y, **trial.design
    )
    model.rule_.save(tmp_path / "rule.json")
    rule = its.load_rule(tmp_path / "rule.json")
    with pytest.raises(its.InputError, match="Pass the estimator"):
        evaluated(
            trial, rule, X=trial.X.iloc[::-1, ::-1], y=trial.y[::-1], treatment=trial.arm[::-1]
        )
    with pytest.raises(its.InputError, match="Pass the estimator"):
        evaluated(trial, model.predict, y=trial.y.round(12))
    assert evaluated(make_trial(1), rule).gain("rule").low > 0


@pytest.mark.parametrize(
    "clash", [{"larger_is_better": False}, {"control": "drug"}, {"cost": {"drug": 1}}]
)
def test_candidates_must_agree(make_trial, clash):
    candidates = {"a": its.ShiftITR(control="placebo"), "b": its.ShiftITR(**clash)}
    with pytest.raises(its.InputError, match=f"disagreement on {next(iter(clash))}"):
        evaluated(make_trial(), candidates)


def test_minimising_the_negative_gives_the_same_gain_and_cost_comes_off_it(make_trial):
    trial = make_trial()
    plain = evaluated(trial)
    flipped = evaluated(trial, y=-trial.y, larger_is_better=False, cost=0.5)
    expected = plain.gain("rule").value - 0.5 * plain.share_treated("rule")
    assert flipped.gain("rule").value == pytest.approx(expected)
    assert flipped.mean_outcome("rule").value == pytest.approx(-plain.mean_outcome("rule").value)


def test_intervals_cover_under_shift_with_a_wrong_outcome_model():
    truth, covered = np.mean(np.maximum(np.random.default_rng(0).normal(0.5, 1, 10**6), 0) ** 2), 0
    for seed in range(60):
        rng = np.random.default_rng(seed)
        X, target, arm = (
            rng.normal(size=(500, 1)),
            rng.normal(0.5, 1, (200, 1)),
            rng.integers(2, size=500),
        )
        y = arm * X[:, 0] ** 2 + rng.normal(size=500)
        design = {"treatment": arm, "X_target": target, "propensity": 0.5, "n_folds": 2}
        gain = its.evaluate(
            lambda X: X[:, 0] > 0, X, y, **design, contrast=LinearRegression()
        ).gain("rule")
        covered += gain.low <= truth <= gain.high
    assert covered >= 52


def test_copies_within_clusters_do_not_narrow_the_interval(make_trial):
    trial = make_trial(n=200)
    rows = np.repeat(np.arange(200), 4)
    copies = {"X": trial.X.iloc[rows], "y": trial.y.iloc[rows], "treatment": trial.arm.iloc[rows]}
    plain = evaluated(trial, X_target=None).gain("rule").se
    assert evaluated(trial, **copies, X_target=None, groups=rows).gain("rule").se == pytest.approx(
        plain, rel=0.1
    )


def test_survey_weights_choose_the_population(make_trial):
    trial = make_trial(n=1000, m=1000)
    old = trial.target["age"] > 60
    weighted = evaluated(
        trial, X_target=its.Target(trial.target, sample_weight=np.where(old, 5, 1))
    )
    truth = np.average((trial.target["age"] - 60) / 5, weights=np.where(old, 5, 1))
    assert weighted.gain("all: drug").value == pytest.approx(truth, abs=0.25)


def test_a_targets_own_trial_reveals_a_contrast_shift(make_trial):
    trial, local = make_trial(n=1000), make_trial(1, n=1000)
    y = local.y - 1.5 * (local.arm == "drug")
    result = evaluated(
        trial, X_target=its.Target(local.X, y=y, treatment=local.arm, propensity=0.5)
    )
    assert result.contrast_shift("all: drug").value == pytest.approx(-1.5, abs=0.3)
    gains = [result.gain("all: drug", using=using).value for using in ("trial", "pooled", "source")]
    assert gains == sorted(gains)
    assert result.gain("all: drug").value == gains[0] == pytest.approx(-1.9, abs=0.25)
    assert result.risk_bounds().lr_remainder > 1


def test_under_a_budget_the_verdict_compares_with_a_lottery(make_trial):
    trial = make_trial(n=800)
    y = trial.y + 5 * (trial.arm == "drug")
    result = evaluated(trial, its.ShiftITR(LinearRegression(), budget=0.3), y=y)
    assert result.gain("random: drug").value == pytest.approx(0.3 * result.gain("all: drug").value)
    assert result.gain("all: drug").value > result.gain("rule").value
    assert (result.verdict().kind, result.verdict().baseline) == ("rule", "random: drug")
    assert result.share_treated("unrestricted") == pytest.approx(0.3, abs=0.02)


def test_a_constant_effect_gets_one_arm_and_an_estimated_propensity_its_caveat(make_trial):
    trial = make_trial()
    y = np.random.default_rng(5).normal(size=400) + (trial.arm == "drug")
    verdict = evaluated(trial, y=y, propensity=None).verdict()
    assert (verdict.kind, verdict.baseline) == ("one arm", "all: drug")
    assert "no hidden confounding" in verdict.sentence


OBSTACLES = {
    "never followed": lambda t: {"y": t.y.mask((t.X["age"] > 60) & (t.arm == "drug"))},
    "in only 3 clusters": lambda t: {
        "groups": np.where(t.arm == "drug", np.arange(400) % 3, 3 + np.arange(400) % 9),
        "propensity": None,
    },
    "outside": lambda t: {"X_target": t.target.assign(age=t.target["age"] + 100)},
    "100% of the target lies outside": lambda t: {"X_target": t.target.assign(site="east")},
    "1 rows are too few": lambda t: {"X_target": t.target.iloc[:1]},
    "6 clusters are too few": lambda t: {"groups": np.arange(400) % 6},
    "almost never given|worth only": lambda t: {
        "treatment": np.where(t.X["age"] > 58, "drug", "placebo"),
        "propensity": None,
    },
}


@pytest.mark.parametrize("reason", OBSTACLES)
def test_data_that_cannot_support_an_estimate_get_none(make_trial, reason):
    trial = make_trial()
    result = evaluated(trial, **OBSTACLES[reason](trial))
    verdict, frame = result.verdict(), result.to_frame()
    assert (verdict.kind, verdict.advantage) == ("cannot tell", None)
    assert pd.Series(verdict.sentence).str.contains(reason).item()
    assert not frame["supported"].any()
    assert frame.notna().all().all()


def test_threads_and_a_dask_cluster_that_loses_a_worker_give_identical_numbers(
    make_trial, tmp_path
):
    from distributed import Client, LocalCluster

    flag, parent = tmp_path / "lost", os.getpid()

    class LosesAWorker(LinearRegression):
        def fit(self, X, y):
            if os.getpid() != parent and not flag.exists():
                flag.touch()
                os._exit(1)
            return super().fit(X, y)

    trial = make_trial(n=200)
    method = its.ShiftITR(LinearRegression())
    serial = evaluated(trial, method, n_jobs=1).to_frame()
    pd.testing.assert_frame_equal(
        evaluated(trial, method, n_jobs=3).to_frame(), serial, check_exact=True
    )
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        spread = evaluated(trial, its.ShiftITR(LosesAWorker())).to_frame()
    assert flag.exists()
    pd.testing.assert_frame_equal(spread, serial, check_exact=True)


def test_the_real_trial_agrees_with_its_raw_difference_and_is_tighter(shared_data):
    trial = pd.read_csv(shared_data / "actg175" / "actg175.csv").query("arms < 2")
    X = trial[
        ["age", "wtkg", "karnof", "cd40", "cd80", "race", "homo", "drugs", "symptom", "preanti"]
    ]
    gain = its.evaluate({}, X, trial["cd420"], treatment=trial["arms"], propensity=0.5).gain(
        "all: 1"
    )
    assert gain.value == pytest.approx(67.0, abs=8.9)
    assert gain.se < 8.0


def test_a_target_of_one_clinic_still_shows_its_shift(make_trial):
    trial = make_trial()
    alone = evaluated(trial).to_frame()
    in_one = evaluated(trial, X_target=its.Target(trial.target, groups=np.zeros(200))).to_frame()
    in_two = evaluated(trial, X_target=its.Target(trial.target, groups=np.arange(200) % 2))
    pd.testing.assert_frame_equal(in_one, alone)
    assert in_two.overlap.effective_size < 370


def test_no_gain_is_claimed_from_people_whom_the_source_never_saw():
    rng = np.random.default_rng(0)
    age, arm = rng.uniform(20, 60, (1000, 1)), rng.integers(2, size=1000)
    target = np.r_[rng.uniform(20, 60, 850), rng.uniform(70, 85, 150)][:, None]
    y = arm * np.maximum(3 - (age[:, 0] - 20) / 14, 0.3) + rng.normal(size=1000)
    design = {"treatment": arm, "X_target": target, "propensity": 0.5}
    verdict = its.evaluate(
        lambda X: X[:, 0] < 65, age, y, **design, contrast=LinearRegression()
    ).verdict()
    assert verdict.advantage.value > 0
    assert verdict.kind == "one arm"


def test_people_who_are_never_followed_to_the_horizon_get_no_estimate():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(800, 1)), rng.integers(2, size=800)
    death, loss = rng.exponential(8, 800), np.where(X[:, 0] > 0, rng.uniform(0, 0.5, 800), 20)
    design = {"treatment": arm, "event": death <= loss, "horizon": 10, "propensity": 0.5}
    result = its.evaluate({}, X, np.minimum(death, loss), **design, contrast=LinearRegression())
    assert "never followed to an outcome" in result.obstacle


def test_a_fixed_rule_that_overspends_is_compared_with_a_lottery_of_its_own_size(make_trial):
    trial = make_trial()
    result = evaluated(trial, budget=0.1)
    lottery = result.verdict().baseline
    assert result.share_treated(lottery) == pytest.approx(result.share_treated("rule"), abs=0.001)
    assert "over its budget of 10%" in result.verdict().sentence


def test_a_targets_trial_is_checked_like_the_source(make_trial):
    trial, local = make_trial(), make_trial(1)
    by_age = its.Target(local.X, y=local.y, treatment=over_60(local.X))
    assert evaluated(trial, X_target=by_age).obstacle is not None
    with pytest.raises(its.InputError, match="in the source too"):
        evaluated(
            trial, X_target=its.Target(trial.X[:99], y=trial.y[:99], treatment=trial.arm[:99])
        )
