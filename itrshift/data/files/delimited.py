"""CSV and TSV, streamed as text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from itrshift.core.errors import InputError
from itrshift.data.files import layout
from itrshift.data.files.numbers import suggested_mark
from itrshift.data.files.table import (
    Batch,
    ReadOptions,
    Table,
    Wanted,
    check_width,
    flags,
    may_contain,
)

_BLOCK_BYTES = 2**22
_SAMPLE_ROWS = 2 * layout.HEADER_WITHIN_ROWS
# With more to choose from, short Western files are taken for Central European or Russian ones.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]


class _Shape(NamedTuple):
    """How the first rows look with one delimiter."""

    merit: tuple[float, ...]
    delimiter: str
    header: list[str]
    header_row: int
    header_line: int
    body: list[list[str]]


def open_delimited(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """Open a text file, which may be compressed."""
    with pa.input_stream(path) as stream:
        head = stream.read(_BLOCK_BYTES)
    if len(head) == _BLOCK_BYTES:
        if (end := max(head.rfind(b"\n"), head.rfind(b"\r"))) < 0:
            raise InputError(f"{path} has no header: its first line is over 4 MB. Give a table.")
        head = head[:end]
    encoding = options.encoding or _encoding_of(head, path)
    text = head.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    if not text.strip():
        raise InputError(f"{path} is empty. Give a table with a header and rows.")
    shape = max((_shape(text, mark, wanted, path) for mark in ",\t;|"), key=lambda s: s.merit)
    notes: list[str] = []
    batches = layout.data_rows(_batches(path, encoding, shape, notes), str(path), notes)
    # Semicolons are how spreadsheets make room for decimal commas.
    decimal = suggested_mark(shape.body, usual=None if shape.delimiter == ";" else ".")
    return Table(str(path), shape.header, batches, decimal, notes=notes)


def _encoding_of(head: bytes, path: Path) -> str:
    name = chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=_BLOCK_BYTES)["encoding"]
    if name is None:
        raise InputError(
            f"{path} is not plain text. Check that its extension names its format. If it is text "
            "with control characters, add --encoding utf-8."
        )
    return "utf-8" if name == "ascii" else name


def _shape(text: str, delimiter: str, wanted: Wanted, path: Path) -> _Shape:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows, lines = [], []
    # With the wrong delimiter a wide row is one cell, too long for the csv module.
    with suppress(csv.Error):
        for row in islice(reader, _SAMPLE_ROWS):
            check_width(len(row), str(path))
            rows.append(row)
            lines.append(reader.line_num)
    if not any(map(_extent, rows)):
        return _Shape((-1,), delimiter, [], 0, 0, [])
    found = layout.find_header(rows, wanted)
    header, body = rows[found.row], [row for row in rows[found.row + 1 :] if _extent(row)]
    named = _extent(header)
    fitting = sum(len(row) >= named and _extent(row) <= len(header) for row in body)
    regular = 2 * fitting >= len(body)
    if body and _extent(body[0]) <= named <= len(body[0]):
        # Some programs end the header, or only the rows, with a delimiter.
        header = (header + [""] * len(body[0]))[: len(body[0])]
    merit = (len(found.found), regular and named > 1, fitting / max(len(body), 1), -found.row)
    return _Shape(merit, delimiter, header, found.row + 1, lines[found.row], body)


def _extent(row: list[str]) -> int:
    """A row's length without the blank cells at its end."""
    return next((j for j in range(len(row), 0, -1) if row[j - 1].strip()), 0)


def _batches(path: Path, encoding: str, shape: _Shape, notes: list[str]) -> Iterator[Batch]:
    if not shape.body:
        return
    names = [str(j) for j in range(len(shape.header))]
    irregular = _IrregularRows(path, shape)
    with pa.input_stream(path) as stream:
        try:
            reader = arrow_csv.open_csv(
                stream,
                arrow_csv.ReadOptions(
                    use_threads=False,  # Arrow numbers the irregular rows only on one thread.
                    block_size=_BLOCK_BYTES,
                    skip_rows=shape.header_line,
                    column_names=names,
                    encoding=encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=shape.delimiter,
                    newlines_in_values=True,
                    ignore_empty_lines=False,
                    invalid_row_handler=irregular.meet,
                ),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            for cells in reader:
                batch = irregular.number(cells)
                _refuse_open_quote(batch, shape, path)
                yield batch
        except pa.ArrowInvalid as error:
            if irregular.refused:
                raise irregular.refusal() from None
            if "UTF8" in str(error):
                raise InputError(
                    f"{path} is not all UTF-8. Name its encoding, as in --encoding cp1252."
                ) from None
            raise
    if irregular.held:
        layout.note_left_out(notes, str(path), list(irregular.held))


class _IrregularRows:
    """Rows with the wrong number of cells. Only blank ones, and notes at the end, are let pass."""

    def __init__(self, path: Path, shape: _Shape) -> None:
        self.path, self.shape = path, shape
        self.next_row = shape.header_row + 1
        self.skipped: list[int] = []
        self.held: dict[int, int] = {}
        self.refused = False

    def meet(self, row: arrow_csv.InvalidRow) -> str:
        """Tell Arrow what to do with one."""
        number = row.number - self.shape.header_line + self.shape.header_row
        self.skipped.append(number)
        cells = row.text.split(self.shape.delimiter)
        if _extent(cells):
            self.held[number] = row.actual_columns
            self.refused = len(self.held) > layout.MOST_NOTES or not layout.reads_as_a_note(cells)
        return "error" if self.refused else "skip"

    def number(self, cells: pa.RecordBatch) -> Batch:
        """Give the next regular rows their numbers, and refuse any that follow a note."""
        skipped = list(self.skipped)
        rows = np.arange(self.next_row, self.next_row + len(cells) + len(skipped))
        rows = rows[~np.isin(rows, skipped)][: len(cells)]
        self.next_row = int(rows.max(initial=self.next_row - 1)) + 1
        del self.skipped[: np.searchsorted(skipped, self.next_row)]
        batch = Batch(cells.columns, rows)
        if self.held:
            later = batch.keep(rows > next(iter(self.held)))
            if any(flags(pc.not_equal(column, "")).any() for column in later.columns):
                raise self.refusal()
        return batch

    def refusal(self) -> InputError:
        """The error for the first one."""
        row, width = next(iter(self.held.items()))
        return InputError(
            f"Row {row} of {self.path} does not fit its header (row {self.shape.header_row}): "
            f"the header has {len(self.shape.header)} cells and the row {width}. Look there for a "
            f"lost cell, an open quote, or a {self.shape.delimiter!r} outside quotes."
        )


def _refuse_open_quote(batch: Batch, shape: _Shape, path: Path) -> None:
    """In the last column an open quote swallows the rows below, and leaves its own row regular."""
    last = batch.columns[-1]
    if len(shape.header) == 1 or not may_contain(last, b"\n"):
        return
    for place in np.flatnonzero(flags(pc.match_substring(last, "\n"))):
        lines = last[place].as_py().split("\n")[1:-1]
        if lines and all(line.count(shape.delimiter) == len(shape.header) - 1 for line in lines):
            raise InputError(
                f"Row {batch.rows[place]} of {path} opens a quote that takes in the rows below it. "
                "Close the quote or remove it."
            )
