"""Finding the table among the titles, blank rows, totals and notes that people put around it."""

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from itrshift.core.samples import Mask
from itrshift.data.files.table import Batch, Wanted, flags
from itrshift.data.labels import label_key

HEADER_WITHIN_ROWS = 100
MOST_NOTES = 20

_TAIL_ROWS = 100
_PROSE = re.compile(r"[^\W\d]{2}.*\s\S|\s[^\W\d]{2}")
_NUMBER = re.compile(r"[+-]?[\d.,]*\d")
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?")


class Header(NamedTuple):
    """Which of some rows is the header, and the wanted names that it has, as keys."""

    row: int
    found: frozenset[str]


def find_header(rows: Sequence[Sequence[str]], wanted: Wanted) -> Header:
    """The first row with the most of the wanted names; with none of them, the first full row."""
    keys = frozenset(label_key(name) for name in (*wanted.required, *wanted.optional))
    rows = rows[:HEADER_WITHIN_ROWS]
    found = [keys.intersection(map(label_key, row)) for row in rows]
    # The first column counts even if it is blank: pandas and R leave the index unnamed.
    filled = [len(_filled(row[1:])) + bool(_filled(row)) for row in rows]
    fullest = max(filled)

    def merit(row: int) -> tuple[int, int]:
        return len(found[row]), filled[row] if not found[row] else 2 * filled[row] > fullest

    best = max(range(len(rows)), key=merit)
    if not found[best] and best and _has_number(rows[best]) and not _has_number(rows[best - 1]):
        # A header with unnamed columns is less full than the rows below it.
        best -= 2 * filled[best - 1] > fullest
    return Header(best, found[best])


def data_rows(
    batches: Iterable[Batch], name: str, notes: list[str]
) -> Generator[Batch, None, None]:
    """Batches of text without their blank rows, or the totals and notes at the end."""
    n_rows, first = 0, 0
    for batch, is_last in _with_a_long_last(map(_without_blank_rows, batches)):
        if is_last and (end := _end_of_data(batch)) < len(batch):
            if len(batch.columns) > 1:
                note_left_out(notes, name, batch.rows[end:].tolist())
            batch = batch.keep(np.arange(len(batch)) < end)
        if len(batch):
            n_rows, first = n_rows + len(batch), first or batch.rows[0]
            if is_last and (blank := batch.rows[-1] - first + 1 - n_rows):
                notes.append(f"Left out the blank rows of {name}: {blank:,} within the table.")
            yield batch


def reads_as_a_note(cells: Sequence[str]) -> bool:
    """Whether a row starts with a few words."""
    return any(_PROSE.search(cell) for cell in _filled(cells)[:1])


def note_left_out(notes: list[str], name: str, rows: Sequence[int]) -> None:
    """Record that some rows were not read."""
    which = f"row {rows[0]}" if len(rows) == 1 else f"rows {rows[0]} to {rows[-1]}"
    notes.append(f"Left out {which} of {name}: a total or notes below the table.")


def _filled(cells: Sequence[str]) -> list[str]:
    return [stripped for cell in cells if (stripped := cell.strip())]


def _with_a_long_last(batches: Iterable[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Flag the last batch, and make it hold any notes and enough of the table to tell them by."""
    held = None
    for batch in batches:
        if held is not None and len(batch) > _TAIL_ROWS:
            yield held, False
            held = None
        held = batch if held is None else held.then(batch)
    if held is not None and len(held):
        yield held, True


def _without_blank_rows(batch: Batch) -> Batch:
    # With one column, a blank row is how a missing value is written.
    return batch if len(batch.columns) == 1 else batch.keep(~_blank_rows(batch))


def _blank_rows(batch: Batch) -> Mask:
    blank = np.ones(len(batch), dtype=bool)
    for column in batch.columns:
        blank &= flags(pc.equal(pc.utf8_trim_whitespace(column), ""))
        if not blank.any():
            break
    return blank


def _end_of_data(batch: Batch) -> int:
    if len(batch.columns) == 1:
        return int(np.flatnonzero(~_blank_rows(batch)).max(initial=-1)) + 1
    first = max(len(batch) - _TAIL_ROWS, 0)
    columns = ([cell.strip() for cell in column[first:].to_pylist()] for column in batch.columns)
    rows = list(zip(*columns, strict=True))
    end = len(rows)
    while end > max(len(rows) - MOST_NOTES, 1) and _is_sparse_text(rows[end - 1]):
        end -= 1
    # Being nearly empty is not enough: a patient may have little but an identifier.
    if not any(_has_words_out_of_place(row, rows[:end]) for row in rows[end:]):
        end = len(rows)
    place, word = next((j, label_key(cell)) for j, cell in enumerate(rows[end - 1]) if cell)
    seen_above = any(label_key(row[place]) == word for row in rows[: end - 1])
    return first + end - bool(end > 2 and _TOTAL.fullmatch(word) and not seen_above)


def _is_sparse_text(row: Sequence[str]) -> bool:
    return 2 * len(_filled(row)) < len(row) and not _has_number(row)


def _has_number(row: Sequence[str]) -> bool:
    return any(map(_NUMBER.fullmatch, _filled(row)))


def _has_words_out_of_place(row: Sequence[str], above: Sequence[Sequence[str]]) -> bool:
    """Whether a cell has more words than any above it, and at least two."""
    return any(
        _PROSE.search(cell) and all(len(other[j].split()) < len(cell.split()) for other in above)
        for j, cell in enumerate(row)
    )
