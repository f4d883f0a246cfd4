import csv
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

from itrshift.cli import apply, export
from itrshift.core.errors import InputError
from itrshift.data.files import delimited, read_table, typed
from itrshift.data.schema import Covariate, Schema
from itrshift.rules import Rule, load_rule
from itrshift.rules.policies import Leaf, Split
from itrshift.rules.recommendations import write_recommendations

RULE = Path(__file__).parents[1] / "rules" / "version_1.json"
PATIENTS = pd.DataFrame({"age": [40, 40, 999, np.nan], "sex": ["female", "male", "male", "female"]})
SCORES = [-1, 1, 1.5, -0.5]


def run(command, *arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as stream:
        return list(csv.reader(stream))


def applied(tmp_path, rows, *options):
    with (tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    result = run(apply.command, RULE, tmp_path / "in.csv", "--out", tmp_path / "out.csv", *options)
    return rows_of(tmp_path / "out.csv"), result


def test_cells_come_out_as_they_went_in(tmp_path):
    cells = ["007", "1.50", "-3", "-1,5", "+1e-3", "-", "++", "NA", "", " a ", 'a "b",\nc', "é;ü"]
    rows = [["id", "Sex ", "AGE"], *([cell, "male", "40.0"] for cell in cells)]
    out, result = applied(tmp_path, rows)
    assert out == [[*rows[0], "recommended", "score"], *([*r, "drug", "1"] for r in rows[1:])]
    assert "Wrote 12 rows" in result.stdout


def test_no_cell_name_or_label_can_run_as_a_formula(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "-cmd|' /C calc'!A0"]
    pd.DataFrame({"=head": formulas, "age": 0, "sex": "male"}).to_parquet(tmp_path / "in.parquet")
    rule = replace(load_rule(RULE), arms=("=arm", "drug"))
    write_recommendations(rule, tmp_path / "in.parquet", tmp_path / "out.csv")
    out = rows_of(tmp_path / "out.csv")
    assert [row[0] for row in out] == [f"'{cell}" for cell in ["=head", *formulas]]
    assert out[1][-2:] == ["'=arm", "-4"]


def test_a_guarded_level_reads_back_as_itself(tmp_path):
    applied(tmp_path, [["age", "sex", "test"], [1, "male", "+ve"], [1, "male", "-ve"]])
    assert read_table(tmp_path / "out.csv")["test"].tolist() == ["+ve", "-ve"]


@pytest.mark.parametrize("out", ["csv", "tsv", "csv.gz", "parquet"])
@pytest.mark.parametrize("source", ["csv", "xlsx", "parquet", "sav", "dta", "xpt"])
def test_every_format_gives_the_same_scores(tmp_path, source, out):
    path = str(tmp_path / f"in.{source}")
    coded = PATIENTS.assign(sex=[0, 1, 1, 0])
    labels = {"variable_value_labels": {"sex": {0: "Female", 1: "Male"}}}
    {
        "csv": lambda: PATIENTS.to_csv(path),
        "xlsx": lambda: PATIENTS.to_excel(path, startrow=3, startcol=1),
        "parquet": lambda: PATIENTS.astype({"sex": "category"}).to_parquet(path),
        "sav": lambda: pyreadstat.write_sav(coded, path, **labels),
        "dta": lambda: pyreadstat.write_dta(coded, path, **labels),
        "xpt": lambda: pyreadstat.write_xport(PATIENTS, path),
    }[source]()
    run(apply.command, RULE, path, "--out", tmp_path / f"out.{out}")
    written = read_table(tmp_path / f"out.{out}")
    assert written["score"].tolist() == SCORES
    assert load_rule(RULE).predict(written).tolist() == written["recommended"].tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_batches_and_a_row_filter_agree_with_predict(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)
    monkeypatch.setattr(typed, "_BATCH_CELLS", 2000)
    rng, rule = np.random.default_rng(0), load_rule(RULE)
    table = pd.DataFrame({"age": rng.normal(45, 9, 2000), "sex": rng.choice(["male", "x"], 2000)})
    source, out = tmp_path / f"in.{suffix}", tmp_path / f"out.{suffix}"
    getattr(table, f"to_{suffix}")(source, index=False)
    chosen = read_table(source).iloc[700:].query("age > 40")
    written = write_recommendations(rule, source, out, rows=chosen.index)
    assert read_table(out)["score"].tolist() == rule.decision_function(chosen).tolist()
    assert written.counts["drug"] == (rule.predict(chosen) == "drug").sum()


def test_a_category_of_numbers_is_matched_in_any_spelling(tmp_path):
    schema = Schema((Covariate("dose", ("0.5",), ("1.0",)),))
    rule = Rule(Split((0,), 0.5, True, Leaf((0, -1)), Leaf((0, 1))), schema, (0, 1))
    (tmp_path / "in.csv").write_text("id;dose\n1;0,50\n2;1,0\n3;0,5\n")
    written = write_recommendations(rule, tmp_path / "in.csv", tmp_path / "out.csv")
    assert (written.counts, written.notes) == ({0: 1, 1: 2}, ())


def test_new_levels_are_reported(tmp_path):
    _, result = applied(tmp_path, [["age", "sex"], [1, "M"], [1, "M"], [1, "male"], [1, "NA"]])
    assert (
        "In 2 of the rows, 'sex' has a level that the source did not, such as 'M'" in result.stderr
    )


def test_a_column_named_score_is_kept(tmp_path):
    out, result = applied(tmp_path, [["age", "sex", "Score"], [40, "male", 7]])
    assert out == [
        ["age", "sex", "Score", "recommended", "score_2"],
        ["40", "male", "7", "drug", "1"],
    ]
    assert "'score_2'" in result.stderr


def test_the_decimal_option_settles_an_ambiguous_number(tmp_path):
    rows = [["age", "sex"], ["1,000", "female"]]
    scores = [applied(tmp_path, rows, "--decimal", mark)[0][1][-1] for mark in ("point", "comma")]
    assert scores == ["119", "-5.875"]


def test_a_bad_cell_far_down_leaves_the_earlier_output(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4096)
    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(InputError, match=r"'age' of .*in\.csv .* '4o', first in row 3002"):
        applied(tmp_path, [["age", "sex"], *[[40, "male"]] * 3000, ["4o", "male"]])
    assert (tmp_path / "out.csv").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("out", "message"),
    [("in.csv", "replace an input"), ("rule", "replace an input"), ("a.xlsx", "End its name")],
)
def test_a_wrong_destination_is_refused(tmp_path, out, message):
    PATIENTS.to_csv(tmp_path / "in.csv")
    (tmp_path / "rule").write_bytes(RULE.read_bytes())
    with pytest.raises(InputError, match=message):
        run(apply.command, tmp_path / "rule", tmp_path / "in.csv", "--out", tmp_path / out)


def test_apply_loads_no_model_library(tmp_path):
    PATIENTS.to_csv(tmp_path / "in.csv")
    script = (
        "import sys; from itrshift.cli.apply import command; command(standalone_mode=False);"
        "print({'numba', 'sklearn', 'scipy', 'torch', 'cvxpy', 'matplotlib'} & set(sys.modules))"
    )
    arguments = [RULE, tmp_path / "in.csv", "--out", tmp_path / "out.csv"]
    said = subprocess.check_output([sys.executable, "-c", script, *arguments], text=True)
    assert said.splitlines()[-1] == "set()"


def test_exported_sql_runs_on_the_named_table(tmp_path):
    run(export.command, RULE, "--table", "main.our clinic", "--out", tmp_path / "rule.sql")
    query = (tmp_path / "rule.sql").read_text(encoding="utf-8")
    assert query == run(export.command, RULE, "--table", "main.our clinic").stdout
    with closing(sqlite3.connect(":memory:")) as database:
        PATIENTS.to_sql("our clinic", database)
        assert pd.read_sql(query, database)["itrshift_score"].tolist() == SCORES
