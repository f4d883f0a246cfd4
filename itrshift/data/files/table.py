"""What the reader of every format gives: a header, and batches of cells as they were written."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa

from itrshift.core.errors import InputError
from itrshift.core.samples import Ints, Mask

MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class ReadOptions:
    """What a file may leave open.

    Attributes:
        sheet: A workbook's sheet, by name or by number from 1.
        decimal: The decimal mark. The other of the two then separates thousands.
        encoding: The encoding of text, if it is not UTF-8, UTF-16 or Windows-1252.
    """

    sheet: str | int | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is {self.decimal!r}. Give '.' or ','.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(
                f"There is no encoding {self.encoding!r}. Give a name such as utf-8 or cp1251."
            ) from None


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller looks for, which also show where the header is."""

    required: Sequence[str] = ()
    optional: Sequence[str] = ()


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows: an array for each column, and each row's number as the user sees it."""

    columns: list[pa.Array]
    rows: Ints

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, kept: Mask) -> "Batch":
        """Only the flagged rows."""
        if kept.all():
            return self
        flags = pa.array(kept)
        return Batch([column.filter(flags) for column in self.columns], self.rows[kept])

    def then(self, later: "Batch") -> "Batch":
        """These rows followed by some more."""
        pairs = zip(self.columns, later.columns, strict=True)
        return Batch([pa.concat_arrays(pair) for pair in pairs], np.append(self.rows, later.rows))


@dataclass(frozen=True, eq=False)
class Table:
    """An open file.

    Attributes:
        name: The file's name, for messages.
        header: The columns' names, as written.
        batches: The rows, which can be read once.
        decimal: The decimal mark that the file as a whole suggests, if any.
        value_labels: For some columns, the label of each code.
        notes: What was left out. It is complete once the batches have been read.
    """

    name: str
    header: list[str]
    batches: Generator[Batch, None, None]
    decimal: str | None = "."
    value_labels: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_width(len(self.header), self.name)


def check_width(n_columns: int, name: str) -> None:
    """Refuse a table that is past the limit."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{name} has {n_columns:,} columns, and may have {MAX_COLUMNS:,}. "
            "Save only those that are needed."
        )


def is_text(column: pa.Array) -> bool:
    """Whether an array holds strings."""
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def flags(answers: pa.Array) -> Mask:
    """An Arrow array of booleans in NumPy, with False for null."""
    return np.asarray(answers.fill_null(False).to_numpy(zero_copy_only=False))


def may_contain(column: pa.Array, characters: bytes) -> bool:
    """A quick look through an array of strings, to spare most columns a slower search."""
    content = column.buffers()[2]
    written = b"" if content is None else content.to_pybytes()
    return any(character in written for character in characters)
