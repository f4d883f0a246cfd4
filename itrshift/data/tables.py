"""Tables and columns from pandas, polars, NumPy and lists."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, listing, suggestion
from itrshift.core.samples import Floats, Ints
from itrshift.data.labels import is_missing_text, label_key, plain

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
    places = [j for j, known in enumerate(frame.columns) if known == name] or [
        j for j, known in enumerate(frame.columns) if label_key(known) == label_key(name)
    ]
    if not places:
        raise InputError(f"{what} has no column {name!r}. {suggestion(name, frame.columns)}")
    if len(places) > 1:
        raise InputError(f"{what} has {len(places)} columns named {name!r}. Keep or rename one.")
    return frame.iloc[:, places[0]]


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
    codes, spellings = pd.factorize(column)
    if pd.api.types.is_numeric_dtype(column):
        return codes, [plain(value) for value in spellings]
    code_of_key: dict[str, int] = {}
    labels, recoded = [], []
    for value in spellings:
        key = label_key(value)
        if key not in code_of_key and not is_missing_text(value):
            code_of_key[key] = len(labels)
            labels.append(plain(value))
        recoded.append(code_of_key.get(key, -1))
    return np.array([*recoded, -1])[codes], labels


def parse_numbers(labels: list[Any]) -> Floats:
    """Each label as a number, or NaN where it is not one."""
    keys = pd.Series([label_key(label) for label in labels], dtype=object)
    numbers = pd.to_numeric(keys, errors="coerce").astype(float)
    return np.asarray(numbers.fillna(keys.map(_NUMBER_OF_WORD).astype(float)), dtype=float)


def as_numbers(column: pd.Series, what: str) -> Floats:
    """A column as floats with NaN for missing. Text that is no number, and infinity, are refused."""
    if pd.api.types.is_numeric_dtype(column):
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
    else:
        codes, labels = factorize(column)
        parsed = parse_numbers(labels)
        if len(bad := np.flatnonzero(np.isnan(parsed))):
            raise InputError(
                f"{what} should hold numbers, but has {listing(labels[i] for i in bad)}, first in "
                f"{row_name(column, codes == bad[0])}. Correct such cells, or mark them as missing."
            )
        numbers = np.append(parsed, np.nan)[codes]
    if (infinite := np.isinf(numbers)).any():
        raise InputError(
            f"{what} is infinite in {row_name(column, infinite)}. Correct it, or leave it blank."
        )
    return numbers


def row_name(column: pd.Series, flagged: Any) -> str:
    """Name the first flagged row by its index label, which for a file is its row number."""
    return f"row {column.index[int(np.argmax(flagged))]}"
