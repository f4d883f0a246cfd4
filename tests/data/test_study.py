import numpy as np
import pandas as pd
import polars as pl
import pytest

from itrshift import InputError, Target
from itrshift.data.study import build_study


@pytest.fixture
def trial(make_trial):
    return make_trial()


def study_of(trial, **changes):
    given = {"X": trial.X, "y": trial.y, **trial.design, "control": "placebo", **changes}
    return build_study(**given)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True), ("0", "1"), (0.0, 1.0)])
def test_the_usual_codings_need_no_control(trial, labels):
    arm = [labels[int(name == "drug")] for name in trial.arm]
    study = study_of(trial, treatment=arm, control=None)
    assert study.arms == labels
    np.testing.assert_array_equal(study.source.arm, trial.arm == "drug")


@pytest.mark.parametrize("labels", [(1, 2), ("a", "b")])
def test_control_is_never_taken_from_sort_order(trial, labels):
    arm = [labels[int(name == "drug")] for name in trial.arm]
    with pytest.raises(InputError, match="which is the control"):
        study_of(trial, treatment=arm, control=None)
    assert study_of(trial, treatment=arm, control=labels[1]).arms == labels[::-1]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype({"site": "category"}),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_every_kind_of_table_encodes_alike(trial, convert):
    plain = study_of(trial)
    other = study_of(
        trial,
        X=convert(trial.X),
        X_target=convert(trial.target),
        y=pl.Series(trial.y),
        treatment=list(trial.arm),
    )
    np.testing.assert_array_equal(other.source.X, plain.source.X)
    np.testing.assert_array_equal(other.target.X, plain.target.X)


def test_target_columns_match_by_name(trial):
    shuffled = trial.target.iloc[:, ::-1].assign(note="x")
    np.testing.assert_array_equal(
        study_of(trial, X_target=shuffled).target.X, study_of(trial).target.X
    )


def test_rows_are_never_silently_realigned(trial):
    with pytest.raises(InputError, match="different indexes"):
        study_of(trial, y=trial.y.sample(frac=1, random_state=0))


def test_columns_that_disagree_with_each_other_are_refused_beside_an_array(trial):
    with pytest.raises(InputError, match="different indexes"):
        study_of(trial, X=trial.X.to_numpy(), X_target=None, y=trial.y[::-1])


def test_rows_without_an_arm_or_an_outcome_are_counted(trial):
    arm, y = trial.arm.mask(trial.arm.index < 7), trial.y.mask(trial.y.index < 10)
    counts = study_of(trial, treatment=arm, y=y).source_origin.counts
    assert (counts.given, counts.used, counts.no_arm, counts.no_outcome) == (400, 393, 7, 3)


@pytest.mark.parametrize(
    "propensity",
    ["equal", {"drug": 0.5}, {"drug": 0.25, "placebo": 0.25, "other": 0.5}, np.full(400, 0.5)],
)
def test_forms_of_a_propensity_agree(trial, propensity):
    np.testing.assert_allclose(study_of(trial, propensity=propensity).source.propensity, 0.5)


def test_a_propensity_for_the_wrong_arm_is_refused_even_when_its_mean_is_right(trial):
    chance = np.where(trial.X["smoker"].index % 2, 0.8, 0.2)
    treated = np.random.default_rng(0).random(400) < chance
    study_of(trial, treatment=treated, control=None, propensity=chance)
    with pytest.raises(InputError, match="Correct the propensity"):
        study_of(trial, treatment=treated, control=None, propensity=1 - chance)


def test_strata_give_their_own_shares_and_name_those_that_lack_an_arm(trial):
    strata = trial.X["site"].mask((trial.arm == "drug") & (trial.arm.index < 20), "annex")
    study = study_of(trial, strata=strata, propensity=None)
    assert study.source_origin.counts.incomplete_strata == ("annex",)
    kept = strata != "annex"
    shares = (trial.arm == "drug")[kept].groupby(strata[kept]).transform("mean")
    np.testing.assert_allclose(study.source.propensity[:, 1], shares)


def test_the_target_may_lack_only_adjusted_columns(trial):
    lacking = trial.target.drop(columns="weight")
    assert "weight" not in study_of(trial, X_target=lacking, adjust=["weight"]).shared.names
    with pytest.raises(InputError, match="no column 'weight'"):
        study_of(trial, X_target=lacking)


BAD_INPUT = {
    "probability of 0.25": lambda t: {"propensity": 0.25},
    "probability of 0.2,": lambda t: {"propensity": 0.2, "groups": np.arange(400) % 9},
    "differs between strata": lambda t: {"strata": (t.arm == "drug") ^ (t.arm.index % 6 == 0)},
    "strictly between": lambda t: {"propensity": 1.0},
    "Did you mean 'placebo'": lambda t: {"control": "plcebo"},
    "only the arm": lambda t: {"treatment": ["placebo"] * 400},
    "only 1 rows": lambda t: {
        "treatment": t.arm.mask(t.arm.index == 3, "durg"),
        "propensity": None,
    },
    "limit is 50 arms": lambda t: {"treatment": t.y},
    "399 values": lambda t: {"y": t.y.to_numpy()[1:]},
    "infinite in row 5": lambda t: {"y": t.y.mask(t.y.index == 5, np.inf)},
    "wherever it is recorded": lambda t: {"y": np.ones(400)},
    "like an identifier": lambda t: {"X": t.X.assign(id=[f"p{i}" for i in range(400)])},
    "fixed by the arm": lambda t: {"X": t.X.assign(dose=10 * (t.arm == "drug")), "X_target": None},
    "the outcome itself": lambda t: {"X": t.X.assign(later=t.y), "X_target": None},
    "is negative in row 0": lambda t: {"sample_weight": np.r_[-1, np.ones(399)]},
    "is missing in row 2": lambda t: {"groups": pd.Series(np.arange(400.0)).mask(lambda s: s == 2)},
    "is empty": lambda t: {"X_target": t.target.assign(age=np.nan)},
    "no rows": lambda t: {"X_target": t.target.iloc[:0]},
    "both y and treatment": lambda t: {"X_target": Target(t.target, y=np.ones(200))},
    "both event and horizon": lambda t: {"horizon": 5},
    "not 0 or 1": lambda t: {"y": t.y.abs(), "event": np.full(400, 2), "horizon": 1},
    "not an arm": lambda t: {"cost": {"drugs": 1}},
    "not a column of X": lambda t: {"adjust": "height"},
    "True or False": lambda t: {"larger_is_better": "no"},
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_names_its_cause(trial, message):
    with pytest.raises(InputError, match=message):
        study_of(trial, **BAD_INPUT[message](trial))
