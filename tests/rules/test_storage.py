import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.data.labels import label_key
from itrshift.data.schema import Covariate, Schema
from itrshift.rules import Rule, load_rule
from itrshift.rules.policies import Leaf, LinearPolicy, Split

VERSION_1 = Path(__file__).with_name("version_1.json")

floats = st.floats(-1e100, 1e100)
labels = st.one_of(st.booleans(), st.integers(-(2**62), 2**62), floats, st.text())


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("rules") / "rule.json"


def test_a_version_1_file_keeps_its_meaning():
    rule = load_rule(VERSION_1)
    table = {"age": [40, 40, 999, 56], "sex": ["Female", 1, "other", 2]}
    assert rule.decision_function(table).tolist() == [-1, 1, 0.25, 1]
    assert rule.predict([[40, 70, "female"]]).tolist() == ["placebo"]
    assert (rule.outcome, rule.larger_is_better, rule.cost) == ("pain", False, (0, 0.5))
    assert json.loads(rule.to_json()) == json.loads(VERSION_1.read_text())


def test_a_version_1_tree_keeps_its_meaning(path):
    document = json.loads(VERSION_1.read_text())
    del document["linear"]
    good, bad = {"scores": [0, 1]}, {"scores": [0, -1]}
    men = {"column": "sex", "above": None, "levels": ["male"], "if_missing": True}
    old = {"column": "age", "above": 50, "levels": [], "if_missing": False}
    document["tree"] = old | {"yes": good, "no": men | {"yes": good, "no": bad}}
    path.write_text(json.dumps(document))
    table = {"age": [51, 50, None, 50], "sex": ["female", "female", "female", None]}
    assert load_rule(path).decision_function(table).tolist() == [1, -1, -1, 1]


@given(st.integers(0, 10**6))
def test_a_loaded_rule_scores_to_the_bit(random_rule, patients, path, seed):
    rule = random_rule(seed)
    rule.save(path)
    loaded = load_rule(path)
    assert (loaded.scores(patients) == rule.scores(patients)).all()
    assert (loaded, str(loaded), loaded.to_sql()) == (rule, str(rule), rule.to_sql())


@given(
    arms=st.lists(labels, min_size=2, max_size=4, unique=True),
    names=st.lists(st.text(), min_size=5, max_size=5, unique_by=label_key),
    data=st.data(),
)
def test_any_names_labels_and_numbers_survive_the_file(path, arms, names, data):
    size = 7 * len(arms)
    numbers = np.reshape(data.draw(st.lists(floats, min_size=size, max_size=size)), (7, -1))
    schema = Schema((Covariate(names[0]), Covariate(names[1], tuple(names[2:4]), (names[4],))))
    policy = LinearPolicy(numbers[0], numbers[1:4], numbers[4:])
    rule = Rule(policy, schema, arms, outcome=names[0], missing_codes={names[0]: arms})
    rule.save(path)
    loaded = load_rule(path)
    assert (loaded, loaded.form) == (rule, rule.form)
    assert [(type(arm), arm) for arm in loaded.arms] == [(type(arm), arm) for arm in arms]


def test_the_file_holds_nothing_of_columns_that_the_rule_ignores():
    schema = Schema.infer(pd.DataFrame({"age": [41.5, 52.5], "doctor": ["Jekyll", "Who"]}))
    saved = Rule(Split((0,), 50, True, Leaf((0, 0)), Leaf((0, 1))), schema, (0, 1)).to_json()
    assert not any(cell in saved for cell in ("Jekyll", "Who", "41.5", "52.5"))


def _places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from _places(node[key])


@settings(max_examples=300)
@given(st.integers(0, 9), st.data())
def test_any_one_edit_gives_a_working_rule_or_a_refusal(random_rule, patients, path, seed, data):
    document = json.loads(random_rule(seed).to_json())
    places = list(_places(document))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    junk = [None, True, -1, 10**400, float("nan"), "", "age", "\ud800", [], [[]], {}, {"a": 1}]
    if (value := data.draw(st.sampled_from([..., *junk]))) is ...:
        del node[key]
    else:
        node[key] = value
    path.write_text(json.dumps(document))
    try:
        rule = load_rule(path)
    except InputError as error:
        assert str(path) in str(error)
        return
    if set(rule.columns) <= set(patients):
        assert set(rule.predict(patients.head(20))) <= set(rule.arms)
    assert str(rule) and rule == replace(rule)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "damaged, or is not JSON"),
        (lambda text: "", "damaged, or is not JSON"),
        (lambda text: "[1]", "not an itrshift rule"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "newer itrshift"),
        (lambda text: text.replace("0.125", "NaN"), "'slope' holds a value that is not a finite"),
        (lambda text: text.replace("0.125", '"1+1"'), "'slope' holds the wrong kind"),
        (lambda text: text.replace('{"male"', '{"man"'), "'man' is not a level of 'sex'"),
        (lambda text: text.replace('"drug"', '"placebo"'), "different arms"),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(path, edit, message):
    path.write_text(edit(VERSION_1.read_text()))
    with pytest.raises(InputError, match=message):
        load_rule(path)


def test_a_pickle_is_not_run(path):
    witness = path.with_name("witness")
    path.write_bytes(f"cos\nmkdir\n(V{witness}\ntR.".encode())
    with pytest.raises(InputError, match="not JSON"):
        load_rule(path)
    assert not witness.exists()
