"""Numbers in text, with either decimal mark. A thousands mark is never guessed."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.data.files.table import flags, may_contain

_OTHER = {".": ",", ",": "."}
_SPACED_THOUSANDS = r"^[+-]?[1-9]\d{0,2}([\pZ'\x{2019}]\d{3})+([.,]\d*)?$"


def suggested_mark(rows: Sequence[Sequence[str]], usual: str | None) -> str | None:
    """The one decimal mark that some rows' cells show, or else the format's ``usual`` one."""
    cells = _tidied(pa.array([cell.strip() for row in rows for cell in row], pa.string()))
    point, comma = _fits(cells, "."), _fits(cells, ",")
    shown = [mark for mark, only in ((".", point & ~comma), (",", comma & ~point)) if only.any()]
    return shown[0] if len(shown) == 1 else usual


def plain_numbers(cells: pa.Array, mark: str | None) -> Floats | None:
    """The common case, quickly: every cell is null or a number with the expected mark."""
    if mark != "." and may_contain(cells, b"." if mark else b".,"):
        return None
    if mark == ",":
        cells = pc.replace_substring(cells, ",", ".")
    try:
        cells[:64].cast(pa.float64())  # Failing on a whole column of words is slow.
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def written_numbers(
    spellings: pa.Array, codes: Ints, rows: Ints, *, mark: str | None, stated: bool, what: str
) -> Floats | None:
    """Each distinct cell of a column as a number or NaN; None if most rows hold other text.

    Args:
        spellings: The distinct cells.
        codes: Each row's place among them, or -1.
        rows: Each row's number in the file.
        mark: The decimal mark that the user stated, or that the file suggests.
        stated: Whether the user stated it. If not, the column's own cells count for more.
        what: The column's name, for messages.
    """
    cells = _tidied(spellings)
    counts = np.bincount(codes[codes >= 0], minlength=len(cells))
    fits = {each: _fits(cells, each) for each in _OTHER}
    has = {each: flags(pc.match_substring(cells, each)) for each in _OTHER}
    if 2 * counts[fits["."] | fits[","]].sum() < counts.sum():
        return None
    only = {each: fits[each] & ~fits[_OTHER[each]] for each in _OTHER}
    if not stated:
        if any(each.any() for each in only.values()):
            mark = max(only, key=lambda each: counts[only[each]].sum())
        doubtful = fits["."] & fits[","] & (has[_OTHER[mark]] if mark else has["."] | has[","])
        if doubtful.any() and not (mark and (only[mark] & has[_OTHER[mark]]).any()):
            code = int(doubtful.argmax())
            raise _ambiguous(what, spellings[code].as_py(), rows[np.argmax(codes == code)])
    mark = mark or "."
    digits = pc.replace_substring(pc.replace_substring(cells, _OTHER[mark], ""), mark, ".")
    numbers = pc.if_else(pa.array(fits[mark]), digits, None).cast(pa.float64())
    return np.asarray(numbers.to_numpy(zero_copy_only=False))


def _tidied(cells: pa.Array) -> pa.Array:
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    spaced = pc.match_substring_regex(cells, _SPACED_THOUSANDS)
    if not flags(spaced).any():
        return cells
    return pc.if_else(spaced, pc.replace_substring_regex(cells, r"[^-+\d.,]", ""), cells)


def _fits(cells: pa.Array, mark: str) -> Mask:
    """Which cells are numbers if the decimal mark is ``mark``."""
    decimal, thousands = f"[{mark}]", f"[{_OTHER[mark]}]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
    number = rf"^[+-]?({whole}({decimal}\d*)?|{decimal}\d+)([eE][+-]?\d+)?$"
    return flags(pc.match_substring_regex(cells, number))


def _ambiguous(what: str, cell: str, row: int) -> InputError:
    as_point, as_comma = cell.replace(",", ""), cell.replace(".", "").replace(",", ".")
    return InputError(
        f"{what} has {cell!r} in row {row}, which could mean {as_point} or {as_comma}. Name the "
        "decimal mark: --decimal point for the first, or --decimal comma for the second."
    )
