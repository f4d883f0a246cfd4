"""What a rule gains: beside the baselines, at each budget, and in a less friendly population."""

from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from itrshift.evaluation.result import Evaluation
from itrshift.report.plots.style import (
    AMBER,
    BLUE,
    GREY,
    INK,
    draw_intervals,
    label_rows,
    legend,
    prepared,
    require_support,
    shortened,
)
from itrshift.report.tables import arm_label, choice_name


def plot_gains(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """A forest plot of each candidate's and baseline's gain, with its 95% interval."""
    require_support(evaluation)
    study, table = evaluation.study, evaluation.to_frame()
    outcome, control = shortened(study.outcome), shortened(arm_label(study.arms[0]), 24)
    ax = prepared(ax, f"Gain in {outcome} over {control} for all")
    colours = [BLUE if name in evaluation.candidates else GREY for name in table.index]
    ax.axvline(0, color=INK, linewidth=0.7)
    draw_intervals(ax, table, range(len(table)), colours)
    label_rows(ax, [choice_name(evaluation, name) for name in table.index])
    return ax


def plot_budget_curve(
    evaluation: Evaluation, ax: Axes | None = None, *, candidate: str | None = None
) -> Axes:
    """The gain at each budget, with pointwise 95% intervals, beside spending it at random."""
    require_support(evaluation)
    curve = evaluation.budget_curve(candidate)
    ax = prepared(ax, "Largest share of the target treated", "Gain")
    ax.axhline(0, color=INK, linewidth=0.7)
    ax.fill_between(curve.budget, curve.gain_low, curve.gain_high, color=BLUE, alpha=0.15, lw=0)
    (ranked,) = ax.plot(curve.budget, curve.gain, color=BLUE, linewidth=2)
    (random,) = ax.plot(curve.budget, curve.random_gain, color=GREY, linestyle="--")
    entries = [(ranked, "By score"), (random, "At random")]
    if (budget := evaluation.decisions[candidate or evaluation.candidates[0]].budget) is not None:
        entries.append((ax.axvline(budget, color=AMBER, linestyle=":"), "Budget"))
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    legend(ax, entries)
    return ax


def plot_sensitivity(
    evaluation: Evaluation, ax: Axes | None = None, *, candidate: str | None = None
) -> Axes:
    """The worst gain over reweightings of the target that keep each effective share, 1 / c^2."""
    require_support(evaluation)
    found = evaluation.sensitivity(candidate)
    ax = prepared(ax, "Effective share of the target kept", "Worst gain")
    ax.axhline(0, color=INK, linewidth=0.7)
    kept = found.curve["c"] ** -2
    (worst,) = ax.plot(kept, found.curve["worst_gain"], color=BLUE, linewidth=2)
    entries = [(worst, "Worst case")]
    if 1 < found.breakdown < float("inf"):
        vanishes = found.breakdown**-2
        (point,) = ax.plot(vanishes, 0, "o", color=AMBER)
        entries.append((point, f"No gain left at {vanishes:.0%}"))
    ax.set_xlim(1, kept.min())
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(ax, entries)
    return ax
