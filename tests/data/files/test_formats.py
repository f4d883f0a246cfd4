from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from itrshift.core.errors import InputError
from itrshift.data.files import ReadOptions, read_table
from itrshift.data.schema import Covariate, Schema
from itrshift.data.tables import as_held, matches, with_codes

SEX = {1: "Male", 2: "Female"}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def labelled(path, values, labels):
    write = pyreadstat.write_sav if path.suffix == ".sav" else pyreadstat.write_dta
    write(pd.DataFrame({"x": values}), str(path), variable_value_labels={"x": labels})
    return read_table(path)


def test_sas_transport_zeros_are_zeros_and_blanks_are_missing(shared_data):
    frame = read_table(shared_data / "formats" / "adsl.xpt", columns=["trt01pn", "DSRAEFL"])
    assert frame["trt01pn"].value_counts().to_dict() == {0: 86, 54: 84, 81: 84}
    assert frame["DSRAEFL"].dropna().unique().tolist() == ["Y"]


def test_stata_factors_of_numbers_give_the_numbers_of_the_csv(shared_data):
    columns = ["qsmk", "sex", "race", "education", "exercise", "age"]
    stata = read_table(shared_data / "formats" / "nhefs.dta", columns=columns)
    assert (stata.to_numpy() == pd.read_csv(shared_data / "nhefs" / "nhefs.csv")[columns]).all(None)


@pytest.mark.parametrize("name", ["iris.sav", "iris.dta", "iris.sas7bdat"])
def test_iris_has_its_published_means_in_every_format(shared_data, name):
    frame = read_table(shared_data / "formats" / name)
    assert frame.iloc[:, :4].mean().tolist() == pytest.approx(
        [5.843, 3.057, 3.758, 1.199], abs=1e-3
    )
    assert (frame.iloc[:, 4] == "setosa").sum() == 50


@pytest.mark.parametrize("columns", [None, ["age"]])
def test_notes_above_and_below_a_sheet_are_left_out(shared_data, columns):
    frame = read_table(shared_data / "formats" / "deaths.xlsx", sheet="arts", columns=columns)
    assert frame.index.tolist() == list(range(6, 16))


def test_the_sheet_is_the_named_one_or_the_only_one_that_fits(tmp_path):
    sheets = {"Notes": [["Read me"]], "Trial": [["age", "arm"], [1, "a"]], "Clinic": [["age"], [2]]}
    path = workbook(tmp_path / "book.xlsx", Empty=[], **sheets)
    assert read_table(path, columns=["age", "arm"])["age"].tolist() == [1]
    assert [read_table(path, sheet=sheet)["age"].item() for sheet in ("clinic", 4)] == [2, 2]
    with pytest.raises(InputError, match="several sheets: 'Trial', 'Clinic'"):
        read_table(path, columns=["age"])
    with pytest.raises(InputError, match="Did you mean 'Clinic'"):
        read_table(path, sheet="Clinics")


def test_numbers_in_a_sheet_are_not_touched_by_the_mark_of_its_text(tmp_path):
    path = workbook(tmp_path / "a.xlsx", Data=[["a", "b"], [1.234, "1.234"], ["NA", "2,5"]])
    frame = read_table(path, options=ReadOptions(decimal=","))
    np.testing.assert_array_equal(frame, [[1.234, 1234], [np.nan, 2.5]])


def test_a_spreadsheet_error_is_named_with_its_row(tmp_path):
    frame = read_table(workbook(tmp_path / "a.xlsx", Data=[[], ["a"], [1], ["#DIV/0!"], [2]]))
    with pytest.raises(InputError, match="'#DIV/0!', first in row 4"):
        Schema.infer(frame).encode(frame)


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_a_labelled_source_reads_a_target_of_codes_or_of_labels(tmp_path, suffix):
    schema = Schema.infer(labelled(tmp_path / f"a{suffix}", [1, 1, 2], SEX))
    assert schema["x"].levels == ("Female",)
    for target in ([2, 1, 3], ["female", "MALE", "other"]):
        np.testing.assert_array_equal(schema.encode({"x": target}).ravel(), [1, 0, np.nan])


def test_labels_count_for_more_than_codes_that_differ_between_files(tmp_path):
    schema = Schema.infer(labelled(tmp_path / "a.sav", [1, 1, 2], SEX))
    target = labelled(tmp_path / "b.dta", [0, 1, 2], {0: "male", 1: "female", 2: "other"})
    np.testing.assert_array_equal(schema.encode(target).ravel(), [0, 1, np.nan])


@pytest.mark.parametrize(
    ("covariate", "expected"),
    [
        (Covariate("x"), [2, 1]),
        (Covariate("x", ("2",), ("1",)), [1, 0]),
        (Covariate("x", ("female",), ("male",)), [1, 0]),
    ],
)
def test_a_labelled_target_fits_a_source_of_codes_or_of_labels(tmp_path, covariate, expected):
    target = labelled(tmp_path / "a.sav", [2, 1], SEX)
    assert Schema((covariate,)).encode(target).ravel().tolist() == expected


def test_a_value_can_be_named_by_its_code_or_its_label(tmp_path):
    sex = labelled(tmp_path / "a.sav", [1, 2], SEX)["x"]
    assert as_held(sex, 2) == "Female"
    assert matches(sex, ["2"]).tolist() == matches(sex, ["female"]).tolist() == [False, True]


def test_a_number_with_a_few_labels_stays_a_number(tmp_path, caplog):
    path = tmp_path / "a.sav"
    frame = labelled(path, [40, 50, 60, 98, 99], {98: "Missing", 99: "Refused"})
    np.testing.assert_array_equal(Schema.infer(frame).encode(frame).T, [[40, 50, 60, np.nan, 99]])
    assert "99 = Refused" in caplog.text
    assert read_table(path, missing_codes={"x": ["refused"]})["x"].count() == 3
    assert with_codes(frame["x"], ["refused"]) == ["refused", "99"]


def test_parquet_types_encode_as_they_do_in_memory(tmp_path):
    table = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int8"),
            "flag": pd.array([True, None, False], "boolean"),
            "price": [Decimal("0.30"), Decimal("1.10"), None],
            "small": np.float32([0.1, np.nan, 2]),
            "ward": pd.Categorical([7, 8, 7]),
            "name": ["a", None, "b"],
        }
    )
    table.to_parquet(tmp_path / "a.parquet")
    frame, schema = read_table(tmp_path / "a.parquet"), Schema.infer(table)
    np.testing.assert_array_equal(schema.encode(frame), schema.encode(table))


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sav", "dta", "xpt", "sas7bdat", "csv.gz"])
def test_a_file_that_is_not_what_its_name_says_is_refused(tmp_path, suffix):
    (tmp_path / f"a.{suffix}").write_text("a,b\n1,2\n" * 200)
    with pytest.raises(InputError, match=f"a.{suffix} cannot be read"):
        read_table(tmp_path / f"a.{suffix}")
