"""Excel and OpenDocument workbooks, read as the text of their cells."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError

from itrshift.core.errors import InputError, listing, suggestion
from itrshift.data.files import layout
from itrshift.data.files.numbers import suggested_mark
from itrshift.data.files.table import Batch, ReadOptions, Table, Wanted
from itrshift.data.labels import label_key


def open_workbook(path: Path, wanted: Wanted, options: ReadOptions) -> Table:
    """Open the sheet that is named, or else the only one with the wanted columns."""
    mark = options.decimal or "."
    try:
        with CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            chosen = names if options.sheet is None else [_named(options.sheet, names, path)]
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen
            }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}. Save it again.") from None
    heads = {
        name: [
            [_text(cell, mark) for cell in row] for row in _rows(sheet, layout.HEADER_WITHIN_ROWS)
        ]
        for name, sheet in sheets.items()
    }
    headers = {name: layout.find_header(head, wanted) for name, head in heads.items() if head}
    if not headers:
        raise InputError(f"{path} has nothing in {listing(chosen)}. Give a sheet with a table.")
    name = _only_sheet(headers, wanted, path)
    title = f"{path} (sheet {name!r})" if len(names) > 1 else str(path)
    top, notes = headers[name].row, list[str]()
    batches = layout.data_rows(_body(sheets[name], top, mark), title, notes)
    decimal = suggested_mark(heads[name][top + 1 :], usual=".")
    return Table(title, heads[name][top], batches, decimal, notes=notes)


def _named(sheet: str | int, names: list[str], path: Path) -> str:
    by_key = {str(number): name for number, name in enumerate(names, 1)}
    by_key |= {label_key(name): name for name in names}
    if label_key(sheet) not in by_key:
        raise InputError(f"{path} has no sheet {sheet!r}. {suggestion(sheet, names)}")
    return by_key[label_key(sheet)]


def _only_sheet(headers: dict[str, layout.Header], wanted: Wanted, path: Path) -> str:
    required = {label_key(name) for name in wanted.required}
    merit = {name: (len(required & h.found), bool(h.found)) for name, h in headers.items()}
    best = [name for name in headers if merit[name] == max(merit.values())]
    if len(best) > 1:
        raise InputError(f"{path} has several sheets: {listing(best)}. Choose one with --sheet.")
    return best[0]


def _rows(sheet: Any, n_rows: int | None = None) -> list[list[Any]]:
    # The empty area is kept so that rows have the numbers that the user sees.
    return list(sheet.to_python(skip_empty_area=False, nrows=n_rows, preserve_errors=True))


def _body(sheet: Any, top: int, mark: str) -> Iterator[Batch]:
    if body := _rows(sheet)[top + 1 :]:
        columns = ([_text(cell, mark) for cell in column] for column in zip(*body, strict=True))
        arrays = [pa.array(column, pa.string()) for column in columns]
        yield Batch(arrays, np.arange(len(body)) + top + 2)


def _text(cell: object, mark: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", mark)
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).upper() if isinstance(cell, bool) else str(cell)
