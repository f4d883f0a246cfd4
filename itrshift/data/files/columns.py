"""From cells as they were written to columns that ``Schema`` can read."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Ints
from itrshift.data.files.numbers import plain_numbers, written_numbers
from itrshift.data.files.table import Table, flags, is_text
from itrshift.data.labels import MISSING_TEXT
from itrshift.data.tables import FILE_NAME, VALUE_LABELS

# Past this a float cannot tell neighbouring whole numbers apart.
_EXACT = 2.0**53


@dataclass(frozen=True)
class ColumnReader:
    """Makes frames of some of a table's columns.

    Attributes:
        table: The open file.
        places: Where each column stands in it, by the name that the frame will use.
        decimal: The decimal mark, if the user stated it.
        missing_codes: Further spellings of a missing value, by column.
        as_text: Columns whose text is never taken for numbers.
    """

    table: Table
    places: Mapping[str, int]
    decimal: str | None = None
    missing_codes: Mapping[str, Sequence[object]] = field(default_factory=dict)
    as_text: Collection[str] = ()

    def frame(self, cells: Mapping[int, pa.Array], rows: Ints) -> pd.DataFrame:
        """The frame of some arrays, given by place, and indexed by the file's row numbers."""
        columns = {name: self._column(name, cells[j], rows) for name, j in self.places.items()}
        frame = pd.DataFrame(columns, index=pd.Index(rows), copy=False)
        labels = self.table.value_labels
        written = {name: self.table.header[j] for name, j in self.places.items()}
        frame.attrs[FILE_NAME] = self.table.name
        frame.attrs[VALUE_LABELS] = {
            new: labels[old] for new, old in written.items() if old in labels
        }
        return frame

    def _column(self, name: str, cells: pa.Array, rows: Ints) -> Any:
        what = f"Column {name!r} of {self.table.name}"
        if pa.types.is_nested(cells.type):
            raise InputError(f"{what} holds lists or records. Give one value in each row.")
        if pa.types.is_decimal(cells.type):
            # Through text, because the direct cast does not give the nearest float.
            cells = cells.cast(pa.string()).cast(pa.float64())
        if is_text(cells) or pa.types.is_binary(cells.type):
            return self._from_text(name, cells.cast(pa.large_string()), rows, what)
        if cells.type == pa.float64():
            return _whole_if_exact(cells.to_numpy(zero_copy_only=False))
        if pa.types.is_integer(cells.type) and cells.null_count:
            return pd.arrays.IntegerArray(cells.fill_null(0).to_numpy(), flags(cells.is_null()))
        return cells.to_pandas(date_as_object=False).array

    def _from_text(self, name: str, cells: pa.Array, rows: Ints, what: str) -> Any:
        if name in self.as_text:
            spellings, codes = _distinct(cells)
            return pd.Categorical.from_codes(codes, spellings.to_pylist())
        coded = (str(code).strip().lower() for code in self.missing_codes.get(name, ()))
        cells = pc.utf8_trim_whitespace(cells)
        blanks = pa.array([*MISSING_TEXT, *coded], cells.type)
        cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), blanks), None, cells)
        mark = self.decimal or self.table.decimal
        plain = plain_numbers(cells, mark)
        if plain is not None and not _are_identifiers(cells, plain):
            return _whole_if_exact(plain)
        spellings, codes = _distinct(cells)
        values = np.array([*spellings.to_pylist(), None], dtype=object)
        if plain is not None:
            return values[codes]
        stated = self.decimal is not None
        numbers = written_numbers(spellings, codes, rows, mark=mark, stated=stated, what=what)
        if numbers is None:
            return values[codes]
        if not np.isnan(numbers).any():
            return _whole_if_exact(np.append(numbers, np.nan)[codes])
        # Some cells are not numbers. Schema will name them, once it can read those with marks.
        marked = flags(pc.match_substring_regex(spellings, r"[^\d.eE+-]|\.\d{3}\b"))
        respelt = np.flatnonzero(marked & ~np.isnan(numbers))
        values[respelt] = numbers[respelt]
        return values[codes]


def _distinct(cells: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct cells, without the apostrophe that keeps one from being a formula, and codes."""
    encoded = cells.dictionary_encode()
    spellings = pc.replace_substring_regex(encoded.dictionary, r"^'(\s*[-+=@])", r"\1")
    merged = spellings.dictionary_encode()
    codes = np.append(merged.indices.to_numpy(), -1)[encoded.indices.fill_null(-1).to_numpy()]
    return merged.dictionary, codes


def _are_identifiers(cells: pa.Array, numbers: Floats) -> bool:
    """Whether whole numbers would lose something, such as the zeros of 007 or a 17th digit."""
    if (numbers != np.floor(numbers))[~np.isnan(numbers)].any():
        return False
    return bool(flags(pc.match_substring_regex(cells, r"^(0\d+|\d{16,})$")).any())


def _whole_if_exact(numbers: Floats) -> Any:
    """Integers where they lose nothing, so that arm 1 is not reported as 1.0."""
    missing = np.isnan(numbers)
    if not (missing | ((numbers == np.floor(numbers)) & (np.abs(numbers) < _EXACT))).all():
        return numbers
    whole = np.where(missing, 0, numbers).astype(np.int64)
    return pd.arrays.IntegerArray(whole, missing) if missing.any() else whole
