"""Tables and columns from pandas, polars, NumPy and lists.

A table read from a file carries two notes in ``attrs``: the file's name, for messages, and for each
column the value labels of SPSS or Stata, by code.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, listing, suggestion
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.data.labels import is_missing_text, label_key, plain

FILE_NAME = "file"
VALUE_LABELS = "value_labels"

_NUMBER_OF_WORD = {"true": 1.0, "false": 0.0}


def has_names(table: Any) -> bool:
    """Whether a table names its columns. Those that do not are matched by position."""
    if isinstance(table, list | tuple):
        return len(table) > 0 and isinstance(table[0], Mapping)
    return hasattr(table, "columns") or isinstance(table, Mapping)


def as_frame(table: Any, what: str = "X") -> pd.DataFrame:
    """Any table as a DataFrame with text column names; unnamed columns become x0, x1, ..."""
    if isinstance(table, pd.DataFrame):
        frame = table
    elif hasattr(table, "to_pandas") and hasattr(table, "columns"):
        frame = table.to_pandas()
    else:
        try:
            frame = pd.DataFrame(table).infer_objects()
        except (ValueError, TypeError) as error:
            raise InputError(f"{what} is not a table of rows and columns: {error}") from error
        if not has_names(table):
            return frame.set_axis([f"x{j}" for j in range(frame.shape[1])], axis=1)
    if all(isinstance(name, str) for name in frame.columns):
        return frame
    return frame.set_axis([str(name) for name in frame.columns], axis=1)


def find_column(frame: pd.DataFrame, name: str, what: str = "the table") -> pd.Series:
    """A column by name. Letter case and stray spaces matter only where they tell two apart."""
    return frame.iloc[:, find_place(frame.columns.tolist(), name, frame.attrs.get(FILE_NAME, what))]


def find_place(header: Sequence[str], name: str, what: str) -> int:
    """Where a name stands in a header, matched as by ``find_column``."""
    key = label_key(name)
    places = [j for j, known in enumerate(header) if known == name] or [
        j for j, known in enumerate(header) if label_key(known) == key
    ]
    if not places:
        raise InputError(f"{what} has no column {name!r}. {suggestion(name, header)}")
    if len(places) > 1:
        raise InputError(f"{what} has {len(places)} columns named {name!r}. Keep or rename one.")
    return places[0]


def as_column(values: Any, what: str, table: Any, n_rows: int) -> pd.Series:
    """One value for each row of a table, refusing pandas objects whose rows do not line up."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    if isinstance(values, pd.Series):
        column = values
    elif hasattr(values, "to_pandas") and not hasattr(values, "columns"):
        column = values.to_pandas()
    else:
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
        if array.ndim != 1:
            raise InputError(f"{what} must hold one value for each row, not shape {array.shape}.")
        column = pd.Series(array).infer_objects()
    if len(column) != n_rows:
        raise InputError(f"{what} has {len(column)} values, but its table has {n_rows} rows.")
    both_indexed = isinstance(values, pd.Series) and isinstance(table, pd.DataFrame)
    if both_indexed and not values.index.equals(table.index):
        raise InputError(
            f"{what} and its table have different indexes, so their rows may not line up. "
            "Reindex one to match, or pass .to_numpy() to match by position."
        )
    return column


def factorize(column: pd.Series) -> tuple[Ints, list[Any]]:
    """Codes, with -1 for missing, and each label as first spelt, in order of appearance."""
    try:
        codes, spellings = pd.factorize(column)
    except TypeError:
        raise InputError(
            f"Column {column.name!r} has cells that hold lists or the like. Give one value a cell."
        ) from None
    if pd.api.types.is_numeric_dtype(column):
        return codes, [plain(value) for value in spellings]
    code_of_key: dict[str, int] = {}
    labels: list[Any] = []
    recoded = []
    for value in spellings:
        key = label_key(value)
        if key not in code_of_key and not is_missing_text(value):
            code_of_key[key] = len(labels)
            labels.append(plain(value))
        recoded.append(code_of_key.get(key, -1))
    return np.array([*recoded, -1])[codes], labels


def parse_numbers(labels: list[Any]) -> Floats:
    """Each label as a number, or NaN where it is not one."""
    return np.array([_number(label_key(label)) for label in labels], dtype=float)


def _number(key: str) -> float:
    # Not pandas.to_numeric, which can miss the nearest float. Python would read 1_2 as 12.
    try:
        return np.nan if "_" in key else float(key)
    except ValueError:
        return _NUMBER_OF_WORD.get(key, np.nan)


def as_numbers(column: pd.Series, what: str) -> Floats:
    """A column as floats with NaN for missing. Other text, and infinity, are refused."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, labels = factorize(column)
        parsed = parse_numbers(labels)
        if len(bad := np.flatnonzero(np.isnan(parsed))):
            raise InputError(
                f"{what} should hold numbers, but has {listing(labels[i] for i in bad)}, first in "
                f"{row_name(column, codes == bad[0])}. Correct such cells, or mark them as missing "
                "(--missing COLUMN=VALUE on the command line)."
            )
        numbers = np.append(parsed, np.nan)[codes]
    if (infinite := np.isinf(numbers)).any():
        raise InputError(
            f"{what} is infinite in {row_name(column, infinite)}. Correct it, or leave it blank."
        )
    return numbers


def value_labels(column: pd.Series) -> dict[str, str]:
    """The labels that a column's file gives to its codes."""
    return dict(column.attrs.get(VALUE_LABELS, {}).get(column.name, {}))


def as_held(column: pd.Series, named: object) -> object:
    """A value that the user named by its code or by its label, as the column holds it."""
    labels, key = value_labels(column), label_key(named)
    code_of_label = {label_key(label): code for code, label in labels.items()}
    if pd.api.types.is_numeric_dtype(column):
        return named if key in labels else code_of_label.get(key, named)
    return named if key in code_of_label else labels.get(key, named)


def with_codes(column: pd.Series, values: Sequence[str]) -> list[str]:
    """Some values, and the codes of those that are value labels, for tables that have no labels."""
    keys = {label_key(value) for value in values}
    codes = (code for code, label in value_labels(column).items() if label_key(label) in keys)
    return list(dict.fromkeys([*values, *codes]))


def matches(column: pd.Series, values: Sequence[object]) -> Mask:
    """Which rows hold one of some values, each named by code or by label, in any spelling."""
    named = [as_held(column, value) for value in values]
    numbers = parse_numbers(named)
    if pd.api.types.is_numeric_dtype(column):
        # A float32 column holds 99.9 only roughly.
        kind = np.float32 if column.dtype == np.float32 else np.float64
        return np.isin(column.to_numpy(dtype=kind, na_value=np.nan), numbers.astype(kind))
    codes, labels = factorize(column)
    keys = {label_key(value) for value in named}
    same_text = np.array([label_key(label) in keys for label in labels], dtype=bool)
    return np.append(same_text | np.isin(parse_numbers(labels), numbers), False)[codes]


def without_codes(column: pd.Series, codes: Sequence[object]) -> pd.Series:
    """A column in which some values, such as 999, have become missing."""
    return column.mask(matches(column, codes)) if len(codes) else column


def row_name(column: pd.Series, flagged: Any) -> str:
    """Name the first flagged row by its index label, which for a file is its row number."""
    return f"row {column.index[int(np.argmax(flagged))]}"
