from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.samples import Trial
from itrshift.scores import censoring


def restricted_time(*arguments):
    return censoring.restricted_time(*arguments)[0]


def trial_of(time, arm=None, X=None, weight=None, groups=None):
    n = len(time)
    arm = np.zeros(n, dtype=int) if arm is None else arm
    return Trial(
        X=np.zeros((n, 1)) if X is None else X,
        y=np.asarray(time, dtype=float),
        arm=arm,
        n_arms=arm.max() + 1,
        weight=np.ones(n) if weight is None else weight,
        groups=groups,
    )


def kaplan_meier_mean(time, event, horizon, weight=None):
    lifelines = pytest.importorskip("lifelines")
    curve = lifelines.KaplanMeierFitter().fit(time, event, weights=weight).survival_function_
    curve = curve[curve.index < horizon].iloc[:, 0]
    return float(np.diff(np.r_[curve.index, horizon]) @ curve.to_numpy())


def frail_people_leave(n, seed=0):
    """Trial, events and the uncensored min(T, 1.5). High x0 brings both death and dropout."""
    rng = np.random.default_rng(seed)
    X, arm = rng.standard_normal((n, 3)), rng.integers(2, size=n)
    death = rng.weibull(1.3, n) * np.exp(-0.7 * X[:, 0] + 0.3 * X[:, 1] + 0.4 * arm)
    loss = rng.exponential(2.5, n) * np.exp(-0.9 * np.tanh(X[:, 0]) - 0.5 * arm)
    return trial_of(np.minimum(death, loss), arm, X), death <= loss, np.minimum(death, 1.5)


@given(st.integers(0, 10_000), st.integers(3, 40))
def test_without_covariates_arm_means_are_kaplan_meiers_with_ties_and_weights(seed, n_times):
    rng = np.random.default_rng(seed)
    death, loss = rng.integers(0, n_times + 2, (2, 240))
    death[:8] = loss[:8] = n_times
    time, event = np.minimum(death, loss), death <= loss
    arm, weight, horizon = np.arange(240) % 2, rng.integers(1, 4, 240) * 1.0, 0.7 * n_times
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(censoring, "log_risk", lambda spells, seed: np.zeros(len(spells)))
        found = restricted_time(trial_of(time, arm, weight=weight), event, horizon, 0)
    for own in arm == 0, arm == 1:
        wanted = kaplan_meier_mean(time[own], event[own], horizon, weight[own])
        assert np.average(found[own], weights=weight[own]) == pytest.approx(wanted, rel=1e-6)


def test_a_grid_of_censoring_times_moves_the_mean_by_a_small_part_of_its_error():
    trial, event, _ = frail_people_leave(3000)
    found = restricted_time(trial_of(trial.y), event, 1.5, 0)
    gap = found.mean() - kaplan_meier_mean(trial.y, event, 1.5)
    assert abs(gap) < 0.05 * found.std() / np.sqrt(3000)


def test_actg175_arm_means_agree_with_kaplan_meier(shared_data):
    table = pd.read_csv(shared_data / "actg175" / "actg175.csv")
    X = table[["age", "wtkg", "karnof", "cd40", "cd80", "symptom", "drugs"]].to_numpy(float)
    time, event, arm = (table[name].to_numpy() for name in ("days", "cens", "arms"))
    found = restricted_time(trial_of(time, arm, X), event, 900, 0)
    for code in range(4):
        own = arm == code
        assert found[own].mean() == pytest.approx(
            kaplan_meier_mean(time[own], event[own], 900), abs=2
        )


@pytest.mark.parametrize("ignored", [None, "events", "censoring"])
def test_one_right_model_removes_the_bias_that_kaplan_meier_has(ignored, monkeypatch):
    trial, event, truth = frail_people_leave(20_000)
    fitted = censoring.log_risk

    def log_risk(spells, seed):
        kind = "events" if event[spells.ended].all() else "censoring"
        return np.zeros(len(spells)) if kind == ignored else fitted(spells, seed)

    monkeypatch.setattr(censoring, "log_risk", log_risk)
    error = restricted_time(trial, event, 1.5, 0) - truth
    treated, frail = trial.arm == 1, trial.X[:, 0] > 0
    assert kaplan_meier_mean(trial.y[treated], event[treated], 1.5) - truth[treated].mean() > 0.04
    for rows in treated, ~treated, treated & frail, treated & ~frail:
        assert abs(error[rows].mean()) < 0.012


def test_without_censoring_before_the_horizon_the_outcome_is_exact():
    time, event = np.array([0.3, 2.0, 5.0, np.nan, 7.0]), np.array([1, 1, 0, 0, 1])
    found = restricted_time(trial_of(time), event, 5, 0)
    np.testing.assert_array_equal(found, [0.3, 2, 5, np.nan, 5])


def test_a_censored_row_gets_the_mean_of_those_who_outlive_it():
    found = restricted_time(trial_of([1, 2, 4, 9]), np.array([1, 0, 1, 0]), 8, 0)
    np.testing.assert_allclose(found, [1, 6, 6 - 2 * 1.5, 6 + 2 * 1.5])


def test_rows_without_a_time_stay_missing_and_change_no_other():
    trial, event, _ = frail_people_leave(400)
    gap = np.arange(400) % 7 == 0
    found = restricted_time(replace(trial, y=np.where(gap, np.nan, trial.y)), event, 1.5, 0)
    assert np.isnan(found[gap]).all()
    np.testing.assert_array_equal(
        found[~gap], restricted_time(trial.take(~gap), event[~gap], 1.5, 0)
    )


def test_units_column_order_and_threads_change_nothing():
    trial, event, _ = frail_people_leave(500)
    trial.X[::9, 0] = np.nan
    trial = replace(trial, groups=np.arange(500) // 4, weight=np.arange(500) % 3 * 1.0)
    with threads(1):
        found = restricted_time(trial, event, 1.5, 0)
    with threads(3):
        other = replace(trial, X=5 - 100 * trial.X[:, ::-1], y=365.25 * trial.y)
        in_days = restricted_time(other, event, 365.25 * 1.5, 0)
    assert np.isfinite(found).all()
    np.testing.assert_allclose(in_days / 365.25, found, rtol=1e-9)


def test_with_no_events_everyone_survives_to_the_horizon():
    found = restricted_time(trial_of(np.arange(1, 101)), np.zeros(100), 50, 0)
    np.testing.assert_allclose(found, 50)


@pytest.mark.parametrize("last_is_event", [0, 1])
def test_a_horizon_past_one_arms_follow_up_is_refused(last_is_event):
    time, arm = np.r_[np.arange(1, 21), np.arange(1, 61)], np.repeat([0, 1], [20, 60])
    event = (time + 1 + last_is_event) % 2 == 0
    with pytest.raises(InputError, match=r"horizon, 30, is past the follow-up.* time 20\."):
        restricted_time(trial_of(time, arm), event, 30, 0)
    assert np.isfinite(restricted_time(trial_of(time, arm), event, 20, 0)).all()
