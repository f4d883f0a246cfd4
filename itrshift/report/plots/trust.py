"""Whether the source, once weighted, can stand for the target. No plot shows a single row."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import StepPatch
from matplotlib.ticker import PercentFormatter

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Rows
from itrshift.evaluation.result import Evaluation
from itrshift.report.plots.style import (
    AMBER,
    BLUE,
    FAINT,
    GREY,
    INK,
    MOST_ROWS,
    arm_colour,
    label_rows,
    legend,
    prepared,
)
from itrshift.report.tables import arm_label, least_balanced

_WELL_BALANCED = 0.1
_MOST_SCORED = 10_000


def plot_balance(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Standardised differences, before and after weighting, for the features that differ most."""
    table = least_balanced(evaluation, MOST_ROWS)
    ax = prepared(ax, "Target less source, in standard deviations")
    rows = np.arange(len(table))
    ax.axvspan(-_WELL_BALANCED, _WELL_BALANCED, color=FAINT, linewidth=0)
    ax.axvline(0, color=INK, linewidth=0.7)
    ax.hlines(rows, table["before"], table["after"], colors=GREY, linewidth=0.8)
    (before,) = ax.plot(table["before"], rows, "o", color=GREY, markerfacecolor="white")
    (after,) = ax.plot(table["after"], rows, "o", color=BLUE)
    label_rows(ax, table.index)
    legend(ax, [(before, "Before weighting"), (after, "After")])
    return ax


def plot_overlap(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Both samples, by how much more often people like each row occur in the target."""
    study, shift = evaluation.study, evaluation.predictors.shift
    if shift is None or not isinstance(study.target, Rows):
        raise InputError("The overlap plot needs a target that is a table of rows.")
    samples = []
    for X, weight in [(study.shared_X, study.source.weight), (study.target.X, study.target.weight)]:
        step = 1 + len(X) // _MOST_SCORED
        samples.append((shift.ratio(X[::step]), weight[::step]))
    ax = prepared(ax, "How much commoner in the target", "Share of the sample")
    source, target = _ratio_histograms(ax, samples, [GREY, AMBER])
    legend(ax, [(source, "Source"), (target, "Target")])
    return ax


def plot_weights(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """The weights that the estimates give to the source's rows, and where the total lies."""
    weight = evaluation.evidence.source_weight / evaluation.evidence.source_weight.mean()
    ax = prepared(ax, "A row's weight, against the average", "Share")
    rows, total = _ratio_histograms(
        ax, [(weight, np.ones(len(weight))), (weight, weight)], [GREY, BLUE]
    )
    legend(ax, [(rows, "Of the rows"), (total, "Of the total weight")])
    return ax


def plot_propensity(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Each arm's source rows, by their chance of getting an arm other than control."""
    study, propensity = evaluation.study, evaluation.evidence.propensity
    assert propensity is not None
    ax = prepared(ax, "Chance of being treated", "Share of the arm")
    edges, entries = np.linspace(0, 1, 21), []
    for code, arm in enumerate(study.arms):
        weight = study.source.weight * (study.source.arm == code)
        shares = np.histogram(1 - propensity[:, 0], edges, weights=weight / weight.sum())[0]
        colour = arm_colour(code) if code else GREY
        entries.append(
            (ax.stairs(shares, edges, fill=True, color=colour, alpha=0.55), arm_label(arm))
        )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(ax, entries, letters=33)
    return ax


def _ratio_histograms(
    ax: Axes, samples: list[tuple[Floats, Floats]], colours: list[str]
) -> list[StepPatch]:
    """Weighted histograms on a scale of doublings. The end bins hold everything beyond them."""
    doublings = [np.log2(np.clip(ratios, 2.0**-6, 2.0**10)) for ratios, _ in samples]
    low = min(int(np.floor(min(map(np.min, doublings)))), -2)
    high = max(int(np.ceil(max(map(np.max, doublings)))), 2)
    edges = np.arange(low - 0.25, high + 0.5, 0.5)
    patches = []
    for values, (_, weight), colour in zip(doublings, samples, colours, strict=True):
        shares = np.histogram(values, edges, weights=weight / weight.sum())[0]
        patches.append(ax.stairs(shares, edges, fill=True, color=colour, alpha=0.55))
    ticks = [t for t in range(low, high + 1) if t % (1 + (high - low) // 7) == 0]
    ax.set_xticks(ticks, [f"{2**t}" if t >= 0 else f"1/{2**-t}" for t in ticks])
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return patches
