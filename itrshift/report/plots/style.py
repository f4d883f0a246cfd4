"""What the plots share: colours, labels that are safe with any text, and rows of intervals."""

import unicodedata
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from itrshift.core.errors import InputError
from itrshift.evaluation.result import Evaluation

# Distinct for colour-blind readers, and in grey. The style sheet gives the arms the same colours.
BLUE, AMBER, GREY, INK, FAINT = "#14629e", "#c06a00", "#8a949e", "#1d2733", "#e6eaee"
_ARM_COLOURS = (BLUE, AMBER, "#1d7a5a", "#8a4a9c")
LABEL_WIDTH = 34
MOST_ROWS = 12
# Left to itself, matplotlib reads text between two dollar signs as a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def prepared(ax: Axes | None, xlabel: str, ylabel: str = "") -> Axes:
    """The axes to draw on, labelled and without clutter."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    ax.locator_params(nbins=5)
    ax.set_xlabel(xlabel, **PLAIN)
    ax.set_ylabel(ylabel, **PLAIN)
    return ax


def require_support(evaluation: Evaluation) -> None:
    """Refuse to draw numbers that the verdict withholds."""
    if evaluation.obstacle is not None:
        raise InputError(f"There are no estimates to plot: {evaluation.obstacle}.")


def arm_colour(code: int) -> str:
    """The colour of an arm other than control."""
    return _ARM_COLOURS[(code - 1) % len(_ARM_COLOURS)]


def shortened(text: object, width: int = LABEL_WIDTH) -> str:
    """One line of at most ``width`` Latin letters. The middle goes, as names differ at the ends."""
    line = "".join(c if c.isprintable() else " " for c in str(text))
    sizes = [2 if unicodedata.east_asian_width(c) in "WF" else 1 + c.isupper() / 3 for c in line]
    if sum(sizes) <= width:
        return line
    head = sum(total <= 0.6 * width for total in accumulate(sizes))
    tail = sum(total <= 0.4 * width - 2 for total in accumulate(reversed(sizes)))
    return f"{line[:head]}…{line[len(line) - tail :]}"


def label_rows(ax: Axes, labels: Iterable[object]) -> None:
    """Name rows 0, 1, ... from the top down."""
    names = [shortened(label) for label in labels]
    ax.set_yticks(range(len(names)), names, **PLAIN)
    ax.set_ylim(max(len(names), 1) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color=FAINT, linewidth=0.6)
    ax.set_axisbelow(True)


def draw_intervals(ax: Axes, table: pd.DataFrame, rows: Any, colour: str | Sequence[str]) -> Any:
    """A point and a line for each ``gain``, ``gain_low`` and ``gain_high``."""
    ax.hlines(np.asarray(rows), table["gain_low"], table["gain_high"], colors=colour, linewidth=2)
    return ax.scatter(table["gain"], rows, c=colour, s=34, marker="s", zorder=3)


def legend(ax: Axes, entries: Sequence[tuple[Any, object]], letters: int = 54) -> None:
    """A key above the axes, where it can hide nothing, with room for so many letters a line."""
    columns = min(len(entries), 3)
    key = ax.legend(
        [handle for handle, _ in entries],
        [shortened(label, letters // columns) for _, label in entries],
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        borderaxespad=0.1,
        columnspacing=1.2,
        handletextpad=0.5,
        handlelength=1.4,
    )
    for text in key.get_texts():
        text.set(**PLAIN)
