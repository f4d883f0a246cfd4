"""When two cells mean the same label, and when a cell means that nothing was recorded."""

import re
import unicodedata

import numpy as np

Label = bool | int | float | str

# "None" and "-" are absent on purpose: they are common levels, and among numbers may mean 0.
MISSING_TEXT = frozenset(
    {"", ".", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "null", "#null!", "missing"}
)

_WHOLE_DECIMAL = re.compile(r"(-?\d+)\.0*")


def label_key(value: object) -> str:
    """The form in which labels are compared: 2, 2.0 and "2" agree, as do "Male" and " male"."""
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).casefold()
    text = " ".join(unicodedata.normalize("NFC", str(value)).split()).casefold()
    whole = _WHOLE_DECIMAL.fullmatch(text)
    return whole[1] if whole else text


def is_missing_text(value: object) -> bool:
    """Whether a cell is one of the usual spellings of a missing value."""
    return isinstance(value, str) and label_key(value) in MISSING_TEXT


def plain(value: object) -> Label:
    """A label as a built-in value that JSON can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, bool | int | float) else " ".join(str(value).split())
