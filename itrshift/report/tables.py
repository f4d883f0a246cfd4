"""Rules and results as rows of text, ready for a template."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from itrshift.core.estimate import Estimate
from itrshift.data.labels import Label
from itrshift.evaluation.result import UNRESTRICTED, Evaluation
from itrshift.evaluation.verdict import rounded_like
from itrshift.rules.forms import Form, Points, Question
from itrshift.rules.policies import Leaf
from itrshift.rules.rule import Rule
from itrshift.rules.text import arm_name, significant_digits


class Table(NamedTuple):
    """Headings, and rows whose first cell names them."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


class PointsLine(NamedTuple):
    """One line of a points table: when it applies, and the points for each arm but control."""

    when: str
    points: list[str]
    if_missing: bool = False


def choice_name(evaluation: Evaluation, name: str) -> str:
    """A row of ``Evaluation.to_frame``, for a reader who has not seen the manual."""
    if name in evaluation.candidates:
        return f"Rule ({name})"
    if name == UNRESTRICTED:
        return "Best fitted arm for each"
    kind, _, text = name.partition(": ")
    arm = next(arm_label(arm) for arm in evaluation.study.arms if str(arm) == text)
    return f"Everyone: {arm}" if kind == "all" else f"At {kind}: {arm}"


def arm_label(arm: Label) -> str:
    """An arm's label without quotes. A bare number would read as a result."""
    return arm if isinstance(arm, str) else arm_name(arm)


def percent(share: float) -> str:
    """A whole percentage that says 0% or 100% only if it means it."""
    if 1e-9 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"


def number(value: float, se: float) -> str:
    """A number to the precision of a standard error, with a true minus sign."""
    return _with_minus(rounded_like(value, se))


def interval(estimate: Estimate, se: float | None = None) -> tuple[str, str]:
    """An estimate, and its interval if it has one."""
    value, _, low, high = (number(x, estimate.se if se is None else se) for x in estimate)
    return value, f"{low} to {high}" if estimate.se else "\N{EN DASH}"


def gains(evaluation: Evaluation) -> Table:
    """Each choice's share treated, mean outcome and gain."""
    frame = evaluation.to_frame()
    se = frame["gain_se"].max()
    rows = [
        (
            choice_name(evaluation, str(name)),
            percent(row.share_treated),
            number(row.mean_outcome, se),
            *interval(Estimate(row.gain, row.gain_se, row.gain_low, row.gain_high), se),
        )
        for name, row in frame.iterrows()
    ]
    return Table(("Choice", "Treated", "Mean outcome", "Gain", "95% interval"), rows)


def differences(evaluation: Evaluation) -> Table:
    """The paired difference between each two candidates."""
    rows = [
        (f"{first} over {second}", *interval(evaluation.difference(first, second)))
        for first, second in combinations(evaluation.candidates, 2)
    ]
    return Table(("Rule against rule", "Difference in gain", "95% interval"), rows)


def contrast_shifts(evaluation: Evaluation) -> Table:
    """Each choice's gain in the target's own trial, less what the source implies."""
    names = [*evaluation.candidates, *(f"all: {arm}" for arm in evaluation.study.arms[1:])]
    rows = [
        (choice_name(evaluation, name), *interval(evaluation.contrast_shift(name)))
        for name in names
    ]
    return Table(("Choice", "Target's trial less source", "95% interval"), rows)


def least_balanced(evaluation: Evaluation, most: int) -> pd.DataFrame:
    """The rows of ``Evaluation.balance`` that differ most, before weighting or after."""
    table = evaluation.balance().dropna()
    gap = table[["before", "after"]].abs().max(axis=1).to_numpy()
    return table.iloc[np.argsort(-gap, kind="stable")[:most]]


def means(evaluation: Evaluation, most: int) -> Table:
    """The least balanced features' means in the source, the weighted source and the target."""
    rows = []
    for name, row in least_balanced(evaluation, most).iterrows():
        values = row[["source", "weighted", "target"]]
        sd = (row.target - row.source) / row.before if row.before else abs(row.target)
        rows.append((str(name), *(number(value, sd / 4) for value in values)))
    return Table(("Mean", "Source", "Source, weighted", "Target"), rows)


def shares_by_arm(evaluation: Evaluation, name: str) -> list[float]:
    """The share of the target that a candidate gives each arm."""
    chances, weight = evaluation.choice(name).target, evaluation.evidence.target_weight
    return list(np.average(chances, axis=0, weights=weight))


def simplest_form(rule: Rule) -> Form | None:
    """The rule's form, except that points for one number and two arms become one question."""
    form = rule.form
    if not isinstance(form, Points) or len(rule.arms) > 2 or len(form.terms) != 1:
        return form
    term, start = form.terms[0], form.intercept[1]
    if term.slope is None or (slope := term.slope[1]) == 0:
        return form
    above_if_missing = (start + term.if_missing[1] > 0) == (slope > 0)
    yes, no = Leaf((0.0, slope)), Leaf((0.0, -slope))
    return Question(term.column, -start / slope, (), above_if_missing, yes, no)


def points_lines(points: Points) -> Iterator[tuple[str | None, list[PointsLine]]]:
    """The starting points, under no column, and then each column's lines."""
    digits = significant_digits(points)
    amounts = [[points.intercept], *([t.if_missing, *t.levels.values()] for t in points.terms)]
    orders = [int(np.floor(np.log10(np.abs(each).max() or 1.0))) for each in amounts]
    # A small term can be the one that decides, as when it breaks ties under a budget.
    decimals = digits - 1 - max(orders) + int(np.clip(max(orders) - min(orders) - 1, 0, 2))

    def shown(scores: Sequence[float], style: str = f".{max(decimals, 0)}f") -> list[str]:
        texts = [f"{score:+{style}}" for score in scores[1:]]
        return [_with_minus(text) if float(text) else "0" for text in texts]

    yield None, [PointsLine("for everyone", shown(points.intercept))]
    for term in points.terms:
        lines = [PointsLine(f"if {level}", shown(scores)) for level, scores in term.levels.items()]
        if term.slope is not None and any(term.slope):
            lines.append(PointsLine("per unit", shown(term.slope, f".{digits}g")))
        yield term.column, [*lines, PointsLine("if missing", shown(term.if_missing), True)]


def _with_minus(text: str) -> str:
    return text.replace("-", "\N{MINUS SIGN}")
