"""Formats whose columns have types: Parquet, SAS, Stata and SPSS. Rows are numbered from 1."""

from collections.abc import Generator, Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from itrshift.core.errors import InputError
from itrshift.data.files.table import Batch, ReadOptions, Table, Wanted
from itrshift.data.labels import is_missing_text, label_key
from itrshift.data.tables import parse_numbers

STATISTICAL = {
    ".xpt": "xport",
    ".sas7bdat": "sas7bdat",
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
}

_BATCH_CELLS = 2**21


def open_parquet(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """Open a Parquet file, to stream it."""
    from pyarrow import parquet

    header = parquet.read_schema(path).names

    def batches() -> Iterable[list[pa.Array]]:
        # Small buffers keep memory flat even if the whole file is one row group.
        with parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            size = _BATCH_CELLS // max(len(header), 8)
            yield from (cells.columns for cells in file.iter_batches(size, use_threads=False))

    return Table(str(path), header, _numbered(batches()))


def open_statistical(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """Read a SAS, Stata or SPSS file, with labels in place of the codes of its categories."""
    import pyreadstat

    read = getattr(pyreadstat, f"read_{STATISTICAL[path.suffix.lower()]}")
    try:
        frame, about = read(str(path), encoding=options.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise InputError(f"{path} cannot be read: {error}. Export it again.") from None
    columns, value_labels = [], {}
    for name, column in frame.items():
        if about.readstat_variable_types.get(name) == "float" and column.dtype == float:
            column = column.astype(np.float32)
        given = about.variable_value_labels.get(name, {})
        labels = {label_key(code): label for code, label in given.items() if label.strip()}
        if labels:
            column = _labelled(column, labels)
        if labels and not _are_numbers(labels):
            value_labels[name] = labels
        columns.append(pa.array(column, from_pandas=True))
    return Table(str(path), list(frame.columns), _numbered([columns]), value_labels=value_labels)


def _labelled(column: pd.Series, labels: dict[str, str]) -> pd.Series:
    """A category if most values have labels. An age with only 99 labelled stays a number."""
    keys = {value: label_key(value) for value in column.dropna().unique()}
    keys = {v: key for v, key in keys.items() if not is_missing_text(labels.get(key, key))}
    shown = {value: labels.get(key, str(value).removesuffix(".0")) for value, key in keys.items()}
    if _are_numbers(labels):
        return column.map(shown)
    if 2 * sum(key in labels for key in keys.values()) > len(keys):
        return column.map(shown).astype("category")
    return column.where(column.isin(keys))


def _are_numbers(labels: dict[str, str]) -> bool:
    """Whether the labels are the real values, as when R saves a factor of 0 and 1 as 1 and 2."""
    return not any(label.isalpha() for label in labels.values()) and bool(
        np.isfinite(parse_numbers(list(labels.values()))).all()
    )


def _numbered(batches: Iterable[list[pa.Array]]) -> Generator[Batch, None, None]:
    first = 1
    for columns in batches:
        if columns and (size := len(columns[0])):
            yield Batch(columns, np.arange(first, first + size))
            first += size
