"""Tables out: CSV or TSV that a spreadsheet will not run, and Parquet."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from itrshift.core.errors import InputError
from itrshift.data.files.table import may_contain

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": ","}
_PARQUET = (".parquet", ".pq")

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
# Signed numbers, and the bare signs of a test result, compute nothing.
_HARMLESS = r"^ *([-+][\d.,'\pZ]*\d[.,]?([eE][-+]?\d+)?%?|[-+]+|-(?i:inf|infinity|nan)) *$"


def check_format(path: Path) -> None:
    """Refuse a name whose extension promises a format that cannot be written."""
    if path.suffix.lower() not in _PARQUET and _text_suffix(path) not in ("", *_DELIMITERS):
        raise InputError(f"Cannot write {path}. End its name in .csv, .tsv, .csv.gz or .parquet.")


def write_table(path: Path, header: Sequence[str], batches: Iterable[list[pa.Array]]) -> None:
    """Write batches of columns, of which there is at least one, as the extension says."""
    check_format(path)
    if path.suffix.lower() in _PARQUET:
        _write_parquet(path, header, batches)
        return
    delimiter = _DELIMITERS.get(_text_suffix(path), ",")
    with pa.output_stream(path) as stream:
        for columns in chain([[pa.array([name]) for name in header]], batches):
            cells = [_quoted(_as_text(column), delimiter) for column in columns]
            lines = pc.binary_join_element_wise(*cells, delimiter)
            stream.write(_joined(lines))
            stream.write(b"\n" if len(lines) else b"")


def spreadsheet_safe(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    if not may_contain(cells, b"-+=@\t\r"):
        return cells
    risky = pc.match_substring_regex(cells, _FORMULA)
    if not risky.true_count:
        return cells
    risky = pc.and_not(risky, pc.match_substring_regex(cells, _HARMLESS))
    if not risky.true_count:
        return cells
    return pc.if_else(risky, pc.binary_join_element_wise("'", cells, ""), cells)


def _text_suffix(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).suffix.lower()


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _as_text(column.dictionary).take(column.indices).fill_null("")
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        cells = column.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # Lists, records and raw bytes.
        return pa.array(
            ["" if cell is None else str(cell) for cell in column.to_pylist()], "string"
        )
    is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    return cells if is_number else spreadsheet_safe(cells)


def _quoted(cells: pa.Array, delimiter: str) -> pa.Array:
    # Semicolons too: a spreadsheet set to split on them would find a formula after one.
    special = f'{delimiter};\t"\r\n'
    if not may_contain(cells, special.encode()):
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, f"[{special}]"), quoted, cells)


def _joined(lines: pa.Array) -> pa.Buffer:
    return pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer()


def _write_parquet(path: Path, header: Sequence[str], batches: Iterable[list[pa.Array]]) -> None:
    from pyarrow import parquet

    records = (pa.RecordBatch.from_arrays(columns, list(header)) for columns in batches)
    first = next(records)
    # Scores and measurements seldom repeat enough to pay for a dictionary.
    repetitive = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(path, first.schema, use_dictionary=repetitive) as writer:
        for record in chain([first], records):
            writer.write_batch(record)
