import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from itrshift.data.schema import MAX_COVARIATES, Covariate, Schema
from itrshift.rules import Rule
from itrshift.rules.policies import Leaf, LinearPolicy, Split


def in_sqlite(query, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("patients", database, index=False)
        return pd.read_sql(query, database)


def in_duckdb(query, table):
    with duckdb.connect(config={"threads": 1}) as database:
        # Built without from_pandas, so that NaN stays NaN and does not become NULL.
        database.register("patients", pa.table({name: table[name].tolist() for name in table}))
        return database.execute(query).df()


engines = pytest.mark.parametrize("run", [in_sqlite, in_duckdb])


@engines
@pytest.mark.parametrize("seed", range(20))
def test_sql_agrees_with_predict_row_for_row(random_rule, patients, run, seed):
    rule = random_rule(seed)
    assert run(rule.to_sql(), patients)["recommended"].tolist() == rule.predict(patients).tolist()


@pytest.mark.parametrize("seed", [0, 4, 8])
def test_scores_in_duckdb_have_the_same_bits(random_rule, patients, seed):
    rule = random_rule(seed)
    scores = in_duckdb(rule.to_sql(), patients).filter(like="itrshift_score")
    assert (scores.to_numpy() == rule.scores(patients)[:, 1:]).all()


@engines
@pytest.mark.parametrize("seed", range(4))
def test_numbers_stored_as_text_and_codes_stored_as_numbers_agree(random_rule, patients, run, seed):
    rule, rng = random_rule(seed), np.random.default_rng(seed)
    table = patients.assign(
        age=rng.choice(["", "NA", "u", "999", "0.3", " -1.5", "2", "TRUE"], len(patients)),
        select=rng.choice([1.0, 2.0, 3.0, np.nan], len(patients)),
        stage=rng.choice([1, 2, 9], len(patients)),
    )
    assert run(rule.to_sql(), table)["recommended"].tolist() == rule.predict(table).tolist()


@engines
def test_booleans_count_as_zero_and_one(run):
    schema = Schema((Covariate("smoker"), Covariate("frail", ("True",), ("False",))))
    policy = LinearPolicy(np.array([0, -1.5]), np.array([[0, 1.0], [0, 1.0]]), np.zeros((2, 2)))
    rule = Rule(policy, schema, (0, 1))
    table = pd.DataFrame({"smoker": [True, True, False], "frail": [True, False, True]})
    assert run(rule.to_sql(), table)["recommended"].tolist() == [1, 0, 0]
    assert rule.predict(table).tolist() == [1, 0, 0]


def test_sqlite_does_not_take_an_absent_column_for_text(random_rule, patients):
    with pytest.raises(pd.errors.DatabaseError, match="no such column"):
        in_sqlite(random_rule(0).to_sql(), patients.drop(columns="age"))


@engines
def test_a_rule_with_more_terms_than_a_database_will_nest_runs(run):
    rng, width = np.random.default_rng(0), MAX_COVARIATES // 2 + 100
    table = pd.DataFrame(rng.normal(size=(20, width))).add_prefix("x")
    slope = np.c_[np.zeros(width), rng.normal(size=width)]
    rule = Rule(LinearPolicy(np.zeros(2), slope, slope), Schema.infer(table), (0, 1))
    assert run(rule.to_sql(), table)["recommended"].tolist() == rule.predict(table).tolist()


@engines
def test_the_deepest_tree_runs(run):
    tree = Leaf((0, 1))
    for depth in range(16):
        tree = Split((0,), float(depth), bool(depth % 3), tree, Leaf((0, depth % 2)))
    rule = Rule(tree, Schema((Covariate("x"),)), (0, 1))
    table = pd.DataFrame({"x": [*np.arange(-1, 18, 0.5), np.nan]})
    assert run(rule.to_sql(), table)["recommended"].tolist() == rule.predict(table).tolist()
