import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest

from itrshift.core.errors import InputError
from itrshift.data.schema import Covariate, Schema
from itrshift.rules import Rule
from itrshift.rules.policies import Leaf, LinearPolicy, Split

SCHEMA = Schema((Covariate("age"), Covariate("unused"), Covariate("sex", ("M",), ("F",))))
ARMS = ("placebo", "drug")
TABLE = pd.DataFrame({"sex": ["F", "m", "F", "other", None], "age": [40, 45, 60, np.nan, 50]})


def linear(intercept, slope, if_missing, schema=SCHEMA):
    def with_control(values):
        return np.c_[np.zeros(len(values)), values]

    policy = LinearPolicy(np.array([0, intercept]), with_control(slope), with_control(if_missing))
    return Rule(policy, schema, ARMS)


POINTS = linear(-5.0, [0.1, 0, 2], [4.5, 0, 0.25])


def test_scores_are_the_sums_worked_by_hand():
    assert POINTS.decision_function(TABLE) == pytest.approx([-1, 1.5, 1, -0.25, 0.25])
    assert POINTS.predict(TABLE).tolist() == ["placebo", "drug", "drug", "placebo", "drug"]


def test_a_tie_goes_to_control():
    assert POINTS.predict([{"age": 50, "sex": "F"}]).tolist() == ["placebo"]


@pytest.mark.parametrize("seed", range(20))
def test_a_rule_scores_as_its_policy_does(random_rule, patients, seed):
    rule = replace(random_rule(seed), missing_codes={})
    features = rule.schema.encode(patients)
    assert rule.scores(patients) == pytest.approx(rule.policy.scores(features), abs=1e-12)
    assert [rule.arms[code] for code in rule.choose(features)] == rule.predict(patients).tolist()


def test_a_missing_code_scores_as_a_blank():
    rule = replace(POINTS, missing_codes={"age": ["999", "unknown"], "sex": ["M"]})
    coded = pd.DataFrame({"age": [999, "999.0", " Unknown", None], "sex": ["M", "m", None, None]})
    assert rule.decision_function(coded) == pytest.approx([-0.25] * 4)


def test_only_used_columns_are_needed_but_an_array_keeps_its_width():
    assert POINTS.columns == ("age", "sex")
    assert POINTS.predict([[60, 0, "F"]]).tolist() == ["drug"]
    with pytest.raises(InputError, match="2 unnamed columns"):
        POINTS.predict([[60, "F"]])
    with pytest.raises(InputError, match="Did you mean 'ages'"):
        POINTS.predict(TABLE.rename(columns={"age": "ages"}))


def test_polars_nullable_and_empty_tables_work():
    expected = POINTS.predict(TABLE).tolist()
    assert POINTS.predict(pl.from_pandas(TABLE)).tolist() == expected
    assert POINTS.predict(TABLE.convert_dtypes()).tolist() == expected
    assert POINTS.predict(TABLE.iloc[:0]).shape == (0,)


@pytest.mark.parametrize("arms", [(0, 1), (False, True), (0.5, 1.5), ("0", "1"), (0, "a  b ")])
def test_labels_keep_their_type(arms):
    chosen = replace(POINTS, arms=arms).predict(TABLE).tolist()[:2]
    assert [(type(label), label) for label in chosen] == [(type(arm), arm) for arm in arms]


def test_a_row_gets_the_answer_that_it_gets_alone():
    alone = [POINTS.decision_function(TABLE.iloc[[row]]).item() for row in range(len(TABLE))]
    assert POINTS.decision_function(TABLE).tolist() == alone


def test_a_score_that_overflows_is_refused():
    with pytest.raises(InputError, match="Row 1 has a value too large"):
        linear(0, [1e10, 0, 0], [0, 0, 0]).predict({"age": [1, 1e300]})


def test_a_linear_rule_reads_as_points():
    assert str(replace(POINTS, missing_codes={"age": [999]})).splitlines() == [
        "Give 'drug' if the score is above 0, and 'placebo' otherwise.",
        "score = -5",
        "    + 0.1 * age   (if missing: +4.5)",
        "    + 2 if sex is 'M'",
        "    + 0.25 if sex is missing",
        "A level that the source did not have counts as missing.",
        "In age, 999 counts as missing.",
    ]


def test_a_rule_on_a_year_of_birth_shows_enough_digits_and_its_cut():
    text = str(linear(2444.6127, [-1.234567, 0, 0], [-2444.5, 0, 0]))
    assert "score = 2444.613\n    - 1.234567 * age" in text
    assert text.endswith("give 'drug' if age < 1980.138 (or missing).")


def test_a_tree_reads_without_forks_that_change_nothing():
    idle = Split((1,), 3.0, True, Leaf((0, 1)), Leaf((0, 2)))
    by_sex = Split((2,), 0.5, False, Leaf((0, -1)), Leaf((0, 1)))
    assert str(Rule(Split((0,), 50.0, True, by_sex, idle), SCHEMA, ARMS)).splitlines()[:4] == [
        "if age > 50: give 'drug'",
        "otherwise:",
        "    if sex is 'M' (or missing): give 'drug'",
        "    otherwise: give 'placebo'",
    ]


def test_a_notebook_shows_the_rule_with_its_labels_as_text():
    shown = replace(POINTS, arms=("placebo", "<b>drug"))._repr_html_()
    assert "&lt;b&gt;drug" in shown and "<b>drug" not in shown


def test_a_constant_rule_says_so_and_needs_no_column():
    rule = linear(1.0, [0, 0, 0], [0, 0, 0])
    assert str(rule) == "Give everyone 'drug'."
    assert rule.predict({"anything": [1, 2]}).tolist() == ["drug", "drug"]


def test_equality_follows_the_numbers_and_survives_pickling():
    assert pickle.loads(pickle.dumps(POINTS)) == POINTS
    assert linear(-5.0, [0.1, 0, 2], [4.5, 0, 0.26]) != POINTS


def test_a_policy_of_the_users_own_predicts_but_is_not_saved():
    class Older:
        def scores(self, X):
            return np.c_[np.zeros(len(X)), X[:, 0] > 50]

    rule = Rule(Older(), SCHEMA, ARMS)
    assert rule.predict([[40, 0, "F"], [60, 0, "F"]]).tolist() == list(ARMS)
    with pytest.raises(InputError, match="Older cannot be saved"):
        rule.to_sql()


def test_a_policy_that_does_not_fit_is_refused():
    with pytest.raises(InputError, match="finite score"):
        linear(np.nan, [0, 0, 0], [0, 0, 0])
    with pytest.raises(InputError, match="2 features"):
        linear(0, [1, 1], [0, 0])
    with pytest.raises(InputError, match="one covariate"):
        Rule(Split((0, 1), 0, True, Leaf((0, 1)), Leaf((0, 0))), SCHEMA, ARMS)
