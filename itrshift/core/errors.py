"""The one error that bad input raises, and help with wording it."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 8


class InputError(ValueError):
    """Input that itrshift cannot use. The message names the cause and the fix."""


class ExtrapolationWarning(UserWarning):
    """Much of the target lies outside the source."""


def listing(values: Iterable[object]) -> str:
    """Quote values for a message, cutting a long list short."""
    quoted = [repr(str(value)) for value in values]
    shown = ", ".join(quoted[:_MOST_LISTED])
    hidden = len(quoted) - _MOST_LISTED
    return f"{shown} and {hidden} more" if hidden > 0 else shown


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    by_folded = {str(option).casefold(): str(option) for option in known}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if close:
        return f"Did you mean {by_folded[close[0]]!r}?"
    return f"Choose from {listing(by_folded.values())}."
