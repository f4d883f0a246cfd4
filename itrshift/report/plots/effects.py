"""Who benefits, whether the fitted effects come true, and which covariates matter."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from itrshift.evaluation.result import UNRESTRICTED, Evaluation
from itrshift.report.plots.style import (
    AMBER,
    BLUE,
    GREY,
    INK,
    MOST_ROWS,
    arm_colour,
    draw_intervals,
    label_rows,
    legend,
    prepared,
    require_support,
    shortened,
)
from itrshift.report.tables import arm_label

_QUARTERS = {1: "Lowest quarter of scores", 2: "Second", 3: "Third", 4: "Highest quarter of scores"}
_MOST_GROUPS = 30


def plot_effects(
    evaluation: Evaluation,
    ax: Axes | None = None,
    *,
    by: str | Callable[[Any], Any] | None = None,
    candidate: str | None = None,
) -> Axes:
    """Each arm's gain over control within groups of the target, before cost.

    Groups with too few rows behind them are left out, and so are all but the largest 30.

    Args:
        evaluation: The evaluation.
        ax: Where to draw.
        by: A column, or a function from a table to labels. By default, quarters of the score.
        candidate: Whose score to use.
    """
    require_support(evaluation)
    table = evaluation.effect_by_score(candidate) if by is None else evaluation.effect_by(by)
    arms = list(map(arm_label, evaluation.study.arms))
    ax = prepared(ax, f"Gain over {shortened(arms[0], 24)}")
    ax.axvline(0, color=INK, linewidth=0.7)
    entries = []
    for code in range(1, len(arms)):
        of_arm = table.iloc[code - 1 :: len(arms) - 1]
        of_arm = of_arm[of_arm["supported"]].nlargest(_MOST_GROUPS, "share").sort_index()
        offset = 0.6 * (code - len(arms) / 2) / (len(arms) - 1)
        points = draw_intervals(ax, of_arm, np.arange(len(of_arm)) + offset, arm_colour(code))
        entries.append((points, arms[code]))
    legend(ax, entries)
    groups = zip(of_arm["group"], of_arm["share"], strict=True)
    label_rows(ax, [_QUARTERS[g] if by is None else f"{g} ({share:.0%})" for g, share in groups])
    return ax


def plot_calibration(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Observed against fitted effects, in quarters of the fitted effect, with 95% intervals."""
    require_support(evaluation)
    table = evaluation.effect_by_score(UNRESTRICTED)
    arms = list(map(arm_label, evaluation.study.arms))
    ax = prepared(ax, "Fitted effect", "Observed effect")
    entries = []
    for code in range(1, len(arms)):
        of_arm, colour = table.iloc[code - 1 :: len(arms) - 1], arm_colour(code)
        of_arm = of_arm[of_arm["supported"]]
        ax.vlines(of_arm.fitted, of_arm.gain_low, of_arm.gain_high, colors=colour, linewidth=1.6)
        entries.append((ax.scatter(of_arm.fitted, of_arm.gain, c=colour, marker="s"), arms[code]))
    # The same range on both axes, so that effects fitted as alike look alike.
    low, high = min(ax.get_xlim() + ax.get_ylim()), max(ax.get_xlim() + ax.get_ylim())
    ax.plot([low, high], [low, high], color=GREY, linestyle="--", linewidth=1, zorder=0)
    ax.set(xlim=(low, high), ylim=(low, high))
    legend(ax, entries, letters=33)
    return ax


def plot_drivers(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """The covariates that most move the fitted effect, and that most set the target apart.

    The two have different units, so each is drawn against its own largest, with its value.
    """
    kinds = {"effect": (BLUE, "Moves the effect"), "shift": (AMBER, "Sets the target apart")}
    table = evaluation.drivers().fillna(0)
    if evaluation.study.target is None:
        table = table[["effect"]]
    relative = table / table.max().where(table.max() > 0, 1)
    shown = relative.index.isin(relative.max(axis=1).nlargest(MOST_ROWS).index)
    ax = prepared(ax, "")
    rows, entries = np.arange(shown.sum()), []
    for place, kind in enumerate(table):
        colour, meaning = kinds[str(kind)]
        bars = ax.barh(rows, relative[kind][shown], 0.6, left=1.3 * place, color=colour)
        values = zip(table[kind][shown], relative[kind][shown], strict=True)
        labels = [f"{float(f'{value:.2g}'):g}" if size > 0.02 else "" for value, size in values]
        ax.bar_label(bars, labels, padding=3, fontsize="small")
        entries.append((bars, meaning))
    label_rows(ax, table.index[shown])
    ax.grid(False)
    ax.set(xlim=(0, 1.3 * len(entries)), xticks=[])
    ax.spines["bottom"].set_visible(False)
    legend(ax, entries)
    return ax
