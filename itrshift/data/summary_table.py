"""The rows of a baseline table as a person types them, such as ``age, mean (SD), 62.1 (11.3)``.

Only ``covariate`` and ``value`` must be there. The statistic may be left out where the value can
mean one thing only, and a blank covariate repeats the one above.
"""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from itrshift.core.errors import InputError, listing
from itrshift.data.labels import label_key
from itrshift.data.tables import FILE_NAME, as_frame, find_column

NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"

_COLUMNS = ("covariate", "level", "statistic", "value")
_SIZE_NAMES = ("n", "size", "sample size")
_WORDS = {
    **{word: word for word in ("mean", "sd", "median", "iqr", "range", "proportion", "n", "%")},
    **{"std": "sd", "percent": "%", "percentage": "%", "share": "proportion"},
    **{"count": "n", "no": "n", "size": "n"},
}
# What each number of a value is, in order. None is a number that tells nothing about the shift.
_LAYOUTS: dict[str, tuple[str | None, ...]] = {
    "mean": ("means",),
    "sd": ("sds",),
    "mean sd": ("means", "sds"),
    "median": ("medians",),
    "median iqr": ("medians", "lower", "upper"),
    "median range": ("medians", None, None),
    "mean range": ("means", None, None),
    "proportion": ("share",),
    "%": ("percent",),
    "n": ("count",),
    "n %": ("count", "percent"),
}
_EXAMPLES = "mean, SD, mean (SD), median, median (IQR), proportion, %, n or n (%)"


@dataclass(frozen=True)
class _Line:
    where: str
    covariate: str
    level: str
    statistic: str
    value: str

    def refuse(self, problem: str) -> InputError:
        return InputError(f"{self.where} ({self.covariate or 'n'}): {problem}")


def parse_summary(table: Any) -> dict[str, Any]:
    """The arguments of ``TargetSummary``."""
    frame = as_frame(table, "The summary")
    what = frame.attrs.get(FILE_NAME, "the summary")
    lines = _lines(frame, what)
    sizes = [line for line in lines if not line.covariate]
    if len(sizes) != 1:
        raise InputError(
            f"{what} needs one row that gives its number of people, with n as the covariate, "
            f"and it has {len(sizes)}."
        )
    if len(size := _numbers(sizes[0])) != 1 or size[0] < 2 or size[0] % 1:
        raise sizes[0].refuse(f"{sizes[0].value!r} is not a number of people.")
    found: dict[str, Any] = {"size": int(size[0])}
    for line in lines:
        for kind, figure in _figures(line, size[0]).items() if line.covariate else ():
            place, key = found.setdefault(kind, {}), line.covariate or None
            if kind == "proportions":
                place, key = place.setdefault(key, {}), line.level or None
            if key in place:
                raise line.refuse("an earlier row gives this already. Keep one of them.")
            place[key] = figure
    return found


def _lines(frame: pd.DataFrame, what: str) -> list[_Line]:
    """The rows that have a value. The one for the sample size has no covariate."""
    present = set(map(label_key, frame.columns))
    if not {"covariate", "value"} <= present:
        raise InputError(
            f"{what} needs a header with the columns {listing(_COLUMNS)}; level and statistic "
            f"may be left out. It has {listing(frame.columns)}."
        )
    cells = [
        find_column(frame, name).map(_text) if name in present else [""] * len(frame)
        for name in _COLUMNS
    ]
    lines: list[_Line] = []
    spelling: dict[str, str] = {}
    above = ""
    for row, covariate, level, statistic, value in zip(frame.index, *cells, strict=True):
        if not level and (joined := re.fullmatch(r"(.+?)\s*(?:=|(?=[<>≤≥]))\s*(.+)", covariate)):
            covariate, level = joined.groups()
        named_size = label_key(covariate or statistic) in _SIZE_NAMES
        if named_size and not level and label_key(statistic) in ("", *_SIZE_NAMES):
            covariate = ""
        elif covariate or above:
            covariate = above = spelling.setdefault(label_key(covariate or above), covariate)
        elif value:
            raise InputError(f"Row {row} of {what} has a value but no covariate. Name one.")
        if value:
            lines.append(_Line(f"Row {row} of {what}", covariate, level, statistic, value))
    return lines


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip()


def _numbers(line: _Line) -> list[float]:
    text = label_key(line.value).replace("\N{MINUS SIGN}", "-").replace("\N{MIDDLE DOT}", ".")
    text = re.sub(r"\+/?-|\bto\b|(?<=\d) ?-|\N{EN DASH}|^n ?=", " ", text)
    # A comma before exactly three digits separates thousands, unless a 0 leads.
    text = re.sub(
        r"(?<![\d.])[1-9]\d{0,2}(,\d{3})+(?!\d)", lambda digits: digits[0].replace(",", ""), text
    )
    if re.search(r"\d,\d", text):
        raise line.refuse(f"write {line.value!r} with a decimal point, or a space after the comma.")
    if re.sub(rf"{NUMBER}|[\s()\[\],;%±]", "", text):
        raise line.refuse(f"cannot read {line.value!r}. Give figures only, without units.")
    return [float(number) for number in re.findall(NUMBER, text)]


def _figures(line: _Line, size: float) -> dict[str, Any]:
    numbers = _numbers(line)
    layout = _LAYOUTS[_statistic(line, numbers)]
    if layout == ("share",) and "%" in line.value:
        layout = ("percent",)
    if len(layout) != len(numbers):
        raise line.refuse(f"{line.statistic!r} takes {len(layout)} figures, not {line.value!r}.")
    figures: dict[str, Any] = {k: v for k, v in zip(layout, numbers, strict=True) if k}
    if "lower" in figures:
        figures["quartiles"] = figures.pop("lower"), figures.pop("upper")
    if "percent" in figures:
        # A printed percentage has the right denominator where some values are missing.
        return {"proportions": figures["percent"] / 100}
    if "share" in figures or "count" in figures:
        return {"proportions": figures.get("share", figures.get("count", 0) / size)}
    if line.level:
        raise line.refuse(f"a level takes a proportion, not {line.statistic!r}. Leave it blank.")
    return figures


def _statistic(line: _Line, numbers: list[float]) -> str:
    if line.statistic:
        words = re.findall(r"[a-z]+|%", label_key(line.statistic))
        if (named := " ".join(_WORDS.get(word, "?") for word in words)) not in _LAYOUTS:
            raise line.refuse(f"the statistic {line.statistic!r} is not known. Use {_EXAMPLES}.")
        return named
    whole = bool(re.match(r"[\d,]+(?![\d,.\N{MIDDLE DOT}])", line.value))
    if len(numbers) == 1 and "%" in line.value:
        return "%"
    if len(numbers) == 1 and line.level and numbers[0] < 1:
        return "proportion"
    if len(numbers) == 2 and (line.level or "%" in line.value):
        if whole and not re.search(r"%\s*[(\[]|±|\+", line.value):
            return "n %"
    elif len(numbers) == 2 and re.search(r"±|\+/?-" if whole else r"±|\+/?-|\(", line.value):
        return "mean sd"
    raise line.refuse(f"{line.value!r} could mean several things. Name its statistic: {_EXAMPLES}.")
