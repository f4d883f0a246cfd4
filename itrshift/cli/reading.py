"""The options of every command that reads a table."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

import click

_MARKS: dict[str | None, Literal[".", ","]] = {"point": ".", "comma": ","}


def reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --sheet, --decimal and --encoding, and pass them on as ``options``."""

    @click.option("--sheet", metavar="NAME", help="A workbook's sheet, by name or number.")
    @click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark, where a number such as 1,234 leaves it open.",
    )
    @click.option(
        "--encoding",
        metavar="NAME",
        help="The encoding of text that is not UTF-8, UTF-16 or Windows-1252.",
    )
    @wraps(command)
    def gathered(sheet: str | None, decimal: str | None, encoding: str | None, **rest: Any) -> Any:
        from itrshift.data.files import ReadOptions

        return command(options=ReadOptions(sheet, _MARKS.get(decimal), encoding), **rest)

    return gathered
