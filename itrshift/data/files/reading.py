"""Opening a file by its extension, and reading it whole."""

import logging
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from itrshift.core.errors import InputError, listing
from itrshift.core.output import PathLike
from itrshift.core.samples import Ints
from itrshift.data.files.columns import ColumnReader
from itrshift.data.files.delimited import open_delimited
from itrshift.data.files.table import Batch, ReadOptions, Table, Wanted
from itrshift.data.files.typed import STATISTICAL, open_parquet, open_statistical
from itrshift.data.files.workbooks import open_workbook
from itrshift.data.labels import label_key
from itrshift.data.tables import find_place, matches, value_labels, without_codes

_OPENERS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), open_workbook),
    **dict.fromkeys((".parquet", ".pq"), open_parquet),
    **dict.fromkeys(STATISTICAL, open_statistical),
}

_log = logging.getLogger("itrshift")


def read_table(
    path: PathLike,
    *,
    columns: Sequence[str] | None = None,
    optional: Sequence[str] = (),
    missing_codes: Mapping[str, Sequence[object]] | None = None,
    sheet: str | int | None = None,
    options: ReadOptions | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file as people save it.

    Args:
        path: The file. Its extension gives the format, and an unknown one means text.
        columns: The columns to read, in any letter case. By default, all that have names.
        optional: More columns, to read if they are there.
        missing_codes: For some columns, values that stand for a missing one.
        sheet: Short for ``options=ReadOptions(sheet=...)``.
        options: The sheet, decimal mark or encoding, where the file leaves them open.

    Returns:
        The columns, named as they were asked for. The index holds the rows' numbers in the file,
        so that later messages can point to them.
    """
    options = options or ReadOptions()
    if sheet is not None:
        options = replace(options, sheet=sheet)
    with open_table(path, Wanted(columns or (), optional), options) as table:
        if columns is None:
            columns = [name.strip() for name in table.header if name.strip()]
        present = {label_key(name) for name in table.header}
        names = [*columns, *(name for name in optional if label_key(name) in present)]
        places = {name: find_place(table.header, name, table.name) for name in names}
        by_key = {label_key(name): codes for name, codes in (missing_codes or {}).items()}
        codes = {name: by_key.get(label_key(name), ()) for name in places}
        reader = ColumnReader(table, places, options.decimal, codes)
        frame = reader.frame(*_gathered(table, set(places.values())))
    for name in places:
        if codes[name]:
            frame[name] = without_codes(frame[name], codes[name])
        table.notes.extend(_labelled_numbers(frame[name], table.name))
    for note in table.notes:
        _log.warning(note)
    return frame


@contextmanager
def open_table(path: PathLike, wanted: Wanted, options: ReadOptions) -> Iterator[Table]:
    """Open a file to read in batches. Its reader's errors become an ``InputError``."""
    path = Path(path)
    if not path.is_file():
        cause = "is not an ordinary file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give the path of a table's file.")
    opener = _OPENERS.get(path.suffix.lower(), open_delimited)
    with _naming(path):
        table = opener(path, wanted, options)

    def batches() -> Generator[Batch, None, None]:
        with _naming(path), closing(table.batches):
            first = next(table.batches, None)
            if first is None:
                raise InputError(f"{table.name} has no rows below its header.")
            yield first
            del first
            yield from table.batches

    with closing(batches()) as checked:
        yield replace(table, batches=checked)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path} cannot be decoded: {error}. Name its --encoding.") from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise InputError(
            f"{path} cannot be read: {str(error).strip().rstrip('.')}. "
            "Check that it is whole, and that its extension names its format."
        ) from None


def _gathered(table: Table, places: set[int]) -> tuple[dict[int, pa.Array], Ints]:
    pieces: dict[int, list[pa.Array]] = {place: [] for place in places}
    rows = []
    for batch in table.batches:
        rows.append(batch.rows)
        for place, arrays in pieces.items():
            arrays.append(batch.columns[place])
    return {place: pa.concat_arrays(pieces.pop(place)) for place in places}, np.concatenate(rows)


def _labelled_numbers(column: pd.Series, file: str) -> Iterator[str]:
    """Only the user can say whether a labelled number is the end of a scale or a refusal."""
    if pd.api.types.is_numeric_dtype(column):
        labels = value_labels(column)
        if held := [f"{code} = {labels[code]}" for code in labels if matches(column, [code]).any()]:
            yield (
                f"Column {column.name!r} of {file} is read as numbers, among them {listing(held)}. "
                f"If a code means missing, add --missing {column.name}=CODE."
            )
