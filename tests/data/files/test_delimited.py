import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from itrshift.core.errors import InputError
from itrshift.data.files import ReadOptions, delimited, read_table
from itrshift.data.schema import Schema

COLUMNS = ["age", "weight", "site"]
CLEAN = """id,age,weight,site
007,41,70.5,Zürich
008,52,,São Paulo
009,63,-1.25,Zürich
010,74,1234.5,São Paulo
"""
FEATURES = [[41, 70.5, 0], [52, np.nan, 1], [63, -1.25, 0], [74, 1234.5, 1]]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234,5", "1.234,5"),
    "thousands spaces": SEMICOLONS.replace("1234,5", "1\u202f234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "minus sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n009", "\n\n  \n,,,\n009") + ",,,\n\n",
    "title": 'Trial export, by age\n"two\nlines"\n\n' + CLEAN,
    "title and semicolons": "sep=;\nExport, 2024;;;\n" + SEMICOLONS,
    "notes below": CLEAN + "\nSource: the registry, 2024\n",
    "padded notes below": CLEAN + "Weights are in kg,,,\n",
    "total": CLEAN + "Total,230,1303.75,\n",
    "spaces and case": CLEAN.replace(",", " , ").replace("age", "AGE").replace("5 , Zü", "5 , ZÜ"),
    "delimiter ends rows": CLEAN.replace("\n", ",\n").replace("site,", "site"),
    "delimiter ends header": CLEAN.replace("site", "site,"),
    **{word: CLEAN.replace(",,", f",{word},") for word in ("NA", "n/a", ".", "NULL", "#N/A")},
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")

    def from_content(content, name="table.csv", columns=None, missing_codes=None, **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        keywords = {"missing_codes": missing_codes, "options": ReadOptions(**options)}
        return read_table(folder / name, columns=columns, **keywords)

    return from_content


def features(frame):
    return Schema.infer(frame).encode(frame)


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
@pytest.mark.parametrize("columns", [COLUMNS, None])
def test_a_file_as_people_save_it_gives_the_clean_values(read, form, columns):
    frame = read(AS_PEOPLE_SAVE_IT[form], columns=columns)
    np.testing.assert_array_equal(features(frame)[:, -3:], FEATURES)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_usual_encodings_need_no_option(read, encoding):
    frame = read(CLEAN.encode(encoding), columns=["id", "site"])
    assert frame.to_numpy().tolist()[:2] == [["007", "Zürich"], ["008", "São Paulo"]]


def test_utf8_with_mixed_scripts_is_not_taken_for_windows_text(read):
    assert read(CLEAN.replace("Zürich", "苦戈莉方苦戈"))["site"].iloc[0] == "苦戈莉方苦戈"


def test_another_encoding_can_be_named(read):
    assert read("ёж,уж\n1,2\n".encode("cp1251"), encoding="cp1251").to_dict("list") == {
        "ёж": [1],
        "уж": [2],
    }


def test_gzip_is_read_and_a_cut_one_refused(read):
    packed = gzip.compress(CLEAN.encode())
    np.testing.assert_array_equal(features(read(packed, "t.csv.gz", COLUMNS)), FEATURES)
    with pytest.raises(InputError, match=r"t\.csv\.gz cannot be read"):
        read(packed[:-20], "t.csv.gz")


def test_rows_have_the_numbers_that_a_spreadsheet_shows(read):
    text = 'A title\n\nid,age\n"two\nlines",1\n\n \n4,2\n'
    assert read(text, columns=["age"]).index.tolist() == [4, 7]


def test_rows_keep_their_numbers_across_batches(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2048)
    lines = [" " if row % 7 == 0 else f"{row},{row}.5" for row in range(2, 3000)]
    frame = read("\n".join(["row,x", *lines, "Made by the registry"]))
    assert frame.index.tolist() == frame["row"].tolist() == [r for r in range(2, 3000) if r % 7]


def test_text_that_stops_being_utf8_far_down_is_refused(read, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 2048)
    with pytest.raises(InputError, match="--encoding"):
        read(("a,b\n" + "1,x\n" * 2000 + "1,ü\n").encode("cp1252"))


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_every_float_is_read_to_the_bit(read, values, mark):
    text = "".join(f"0{mark}5;{repr(value).replace('.', mark)}\n" for value in values)
    assert features(read("a;b\n" + text))[:, 1].tolist() == values


@pytest.mark.parametrize(
    "text", ['a,b\n1.5,"1,234"\n2,999\n', "a;b\n1,5;1.234\n2;999\n", "a;b\n1;1.234\n2;999\n"]
)
def test_a_thousands_mark_is_never_guessed(read, text):
    with pytest.raises(InputError, match=r"Column 'b' of .*table\.csv has '1.234' in row 2"):
        read(text)
    assert {read(text, decimal=mark)["b"].iloc[0] for mark in ".,"} == {1234, 1.234}


def test_other_columns_can_show_that_a_comma_is_decimal(read):
    assert read("a;b\n1,5;1,234\n2;999\n")["b"].tolist() == [1.234, 999]


@pytest.mark.parametrize(
    ("values", "slip"),
    [("0 1 0 1", "l"), ("70.5 81.25 66", "7o"), ("70,5 81,25 66", "7o"), ("70.5 81.25 66", "7,5")],
)
def test_one_typo_is_named_with_its_row_and_never_becomes_a_category(read, values, slip):
    rows = "".join(f"x;{value}\n" for value in [*values.split(), slip])
    row = len(values.split()) + 4
    with pytest.raises(InputError, match=rf"'b' of .*table\.csv .* '{slip}', first in row {row}\."):
        features(read("Title\n\na;b\n" + rows, columns=["b"]))


def test_measurements_with_many_below_a_limit_are_no_category(read):
    with pytest.raises(InputError, match="'<5'"):
        features(read("crp\n" + "".join(f"{value}\n<5\n" for value in range(5, 20))))


def test_stages_with_a_letter_are_a_category(read):
    assert Schema.infer(read("stage\n" + "1\n2\n3\n4a\n" * 3))["stage"].levels == (*"123", "4a")


def test_a_level_with_a_stray_full_stop_is_named(read):
    with pytest.raises(InputError, match=r"'female' in row 3 and 'female\.' in row 4"):
        features(read("sex\nmale\nfemale\nfemale.\n"))


def test_missing_codes_leave_numbers_behind(read):
    frame = read("a;b\nU;999,0\nu;1\nU;2\n1,5;3\n", missing_codes={"A": ["U"], "b": [999]})
    np.testing.assert_array_equal(features(frame).T, [[np.nan] * 3 + [1.5], [np.nan, 1, 2, 3]])


def test_long_identifiers_stay_apart(read):
    assert read("id\n12345678901234567890\n12345678901234567891\n")["id"].nunique() == 2


def test_a_last_patient_with_only_a_name_is_kept(read):
    assert len(read("name,a,b\nAnn Lee,1,2\nBo Chan,3,4\nCy Young,,\n")) == 3
    assert len(read("id,a,b\nP1,1,2\nP2,3,4\nP3,,\n")) == 3


def test_what_is_left_out_is_said(read, caplog):
    read(AS_PEOPLE_SAVE_IT["total"])
    read(AS_PEOPLE_SAVE_IT["blank rows"])
    assert "Left out row 6" in caplog.text
    assert "3 within the table" in caplog.text


def test_with_one_column_a_blank_row_is_a_missing_value(read):
    np.testing.assert_array_equal(features(read('a\n1\n""\n\n2\n\n')).T, [[1, np.nan, np.nan, 2]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("age,weight,site\n\n", "no rows below its header"),
        (CLEAN.replace("weight", "wieght"), "no column 'weight'. Did you mean 'wieght'"),
        (CLEAN.replace("id", "age"), "2 columns named 'age'"),
        (CLEAN.replace("70.5", "70,5"), "Row 2 of .* has 4 cells and the row 5"),
        (CLEAN.replace("63,", ""), "Row 4 of .* has 4 cells and the row 3"),
        (CLEAN[:-18], "Row 5 of .* has 4 cells and the row 2"),
        (CLEAN.replace("009", "Second ward\n009"), "Row 4 of .* and the row 1"),
        (CLEAN.replace("5,Zü", '5,"Zü', 1), "Row 2 of .* opens a quote"),
        (b"\x00\x01\x02\xff" * 50, "not plain text"),
    ],
)
def test_a_faulty_file_is_refused_with_the_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text, columns=COLUMNS)


@pytest.mark.parametrize("name", ["actg175/actg175.csv", "ist/ist.csv.gz", "star/star.csv.gz"])
def test_real_files_agree_with_pandas(shared_data, name):
    ours, theirs = read_table(shared_data / name), pd.read_csv(shared_data / name)
    numbers = theirs.select_dtypes("number").columns
    np.testing.assert_allclose(ours[numbers].astype(float), theirs[numbers], rtol=1e-15)
    words = theirs.columns.difference(numbers)
    assert (ours[words].fillna("").to_numpy() == theirs[words].fillna("").to_numpy()).all()
