"""The small forms that options are typed in: lists, numbers, pairs and conditions."""

import csv
import operator
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

from itrshift.core.errors import InputError

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
_CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)


def items(text: str | None) -> list[str]:
    """A comma-separated list. An item that holds a comma goes in double quotes."""
    cells = next(csv.reader([" ".join((text or "").splitlines())], skipinitialspace=True), [])
    return list(dict.fromkeys(cell.strip() for cell in cells if cell.strip()))


def number(text: str) -> float | None:
    """A number typed as 0.25, 1/4 or 25%; None if it is not one."""
    typed = text.strip()
    try:
        value = float(Fraction(typed) if "/" in typed else typed.removesuffix("%"))
    except (ValueError, ZeroDivisionError):
        return None
    return value / 100 if typed.endswith("%") else value


def required_number(text: str, option: str) -> float:
    """The same, where nothing else will do."""
    if (value := number(text)) is None:
        raise InputError(f"{option} needs a number such as 0.25, 1/4 or 25%, not {text!r}.")
    return value


def number_by_arm(text: str, option: str) -> float | dict[str, float]:
    """One number, or ARM=NUMBER,ARM=NUMBER."""
    if "=" not in text:
        return required_number(text, option)
    pairs = (item.rpartition("=") for item in items(text))
    return {arm.strip(): required_number(value, option) for arm, _, value in pairs}


def column_and_levels(text: str) -> tuple[str, list[str]]:
    """COL, or COL=LEVEL,LEVEL."""
    column, _, levels = text.partition("=")
    return column.strip(), items(levels)


@dataclass(frozen=True)
class Condition:
    """A filter on rows, such as ``site=A,B`` or ``age>=50``."""

    column: str
    sign: str
    values: list[str]

    @classmethod
    def parse(cls, text: str, option: str) -> Self:
        """Read one, naming the option if it is malformed."""
        found = _CONDITION.fullmatch(text)
        if found is None or not items(found[3]):
            raise InputError(
                f"{option} {text!r} is not a condition. Write COL=VALUE, COL!=VALUE or, in "
                "quotes, 'COL<NUMBER' with one of <, <=, > and >=."
            )
        if found[2] in COMPARISONS:
            required_number(found[3], f"{option} {text}")
        return cls(found[1].strip(), found[2], items(found[3]))

    def __str__(self) -> str:
        return f"{self.column}{self.sign}{','.join(self.values)}"
