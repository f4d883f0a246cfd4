"""A rule in words. Numbers are rounded for reading; the saved rule has every digit."""

import math
from collections.abc import Iterator, Mapping, Sequence

from itrshift.data.labels import Label
from itrshift.data.schema import Schema
from itrshift.rules.forms import Form, Points, Question, Term, only_arm
from itrshift.rules.policies import Leaf


def describe(
    form: Form, schema: Schema, arms: Sequence[Label], missing_codes: Mapping[str, Sequence[Label]]
) -> str:
    """A rule that gives more than one arm, as a few lines of text."""
    names = [arm_name(arm) for arm in arms]
    lines = list(_points(form, names) if isinstance(form, Points) else _tree(form, names, ""))
    if any(covariate.is_category for covariate in schema.covariates):
        lines.append("A level that the source did not have counts as missing.")
    for name in schema.names:
        if codes := missing_codes.get(name):
            lines.append(f"In {name}, {_either([str(code) for code in codes])} counts as missing.")
    return "\n".join(lines)


def arm_name(arm: Label) -> str:
    """An arm's label, fit to stand in a sentence."""
    return repr(arm) if isinstance(arm, str) else f"arm {arm}"


def condition(question: Question) -> str:
    """The words for a fork's yes, such as "age > 50 (or missing)"."""
    if question.above is not None:
        test = f"{question.column} > {_threshold(question.above)}"
    elif question.levels:
        test = f"{question.column} is {_either([repr(level) for level in question.levels])}"
    else:
        return f"{question.column} is missing"
    return f"{test} (or missing)" if question.if_missing else test


def significant_digits(points: Points) -> int:
    """How many digits to show: more where large terms nearly cancel, as with a year of birth."""
    digits = 4
    for arm in range(1, len(points.intercept)):
        # A missing value is scored as a typical one, so these are a typical row's terms.
        typical = [points.intercept[arm], *(term.if_missing[arm] for term in points.terms)]
        if 0 < abs(total := sum(typical)) < math.inf:
            digits = max(
                digits, 3 + int(math.log10(max(map(abs, typical))) - math.log10(abs(total)))
            )
    return min(digits, 8)


def _points(points: Points, names: Sequence[str]) -> Iterator[str]:
    digits = significant_digits(points)
    if len(names) == 2:
        yield f"Give {names[1]} if the score is above 0, and {names[0]} otherwise."
    else:
        yield f"Give the arm with the highest score; {names[0]} scores 0."
    for arm in range(1, len(names)):
        title = "score" if len(names) == 2 else f"score of {names[arm]}"
        yield f"{title} = {points.intercept[arm]:.{digits}g}"
        for term in points.terms:
            yield from (f"    {line}" for line in _term(term, arm, digits))
    if len(names) == 2 and len(points.terms) == 1:
        term = points.terms[0]
        if term.slope is not None and term.slope[1]:
            side, cut = ">" if term.slope[1] > 0 else "<", -points.intercept[1] / term.slope[1]
            also = " (or missing)" if points.intercept[1] + term.if_missing[1] > 0 else ""
            yield f"That is, give {names[1]} if {term.column} {side} {_threshold(cut)}{also}."


def _term(term: Term, arm: int, digits: int) -> Iterator[str]:
    def signed(value: float) -> str:
        return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"

    if term.slope is not None and term.slope[arm]:
        instead = f"{term.if_missing[arm]:+.{digits}g}"
        yield f"{signed(term.slope[arm])} * {term.column}   (if missing: {instead})"
        return
    for level, scores in term.levels.items():
        if scores[arm]:
            yield f"{signed(scores[arm])} if {term.column} is {level!r}"
    if term.if_missing[arm]:
        yield f"{signed(term.if_missing[arm])} if {term.column} is missing"


def _tree(node: Question | Leaf, names: Sequence[str], indent: str) -> Iterator[str]:
    assert isinstance(node, Question)
    for heading, branch in ((f"if {condition(node)}:", node.yes), ("otherwise:", node.no)):
        if (arm := only_arm(branch)) is not None:
            yield f"{indent}{heading} give {names[arm]}"
        else:
            yield indent + heading
            yield from _tree(branch, names, indent + "    ")


def _threshold(value: float) -> str:
    return f"{value:.{7 if abs(value) < 1e6 else 15}g}"


def _either(words: Sequence[str]) -> str:
    return words[0] if len(words) == 1 else f"{', '.join(words[:-1])} or {words[-1]}"
