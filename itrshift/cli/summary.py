"""An analysis as text for the terminal."""

import textwrap
from collections.abc import Sequence
from itertools import combinations

from itrshift.core.estimate import Estimate
from itrshift.core.samples import Trial
from itrshift.evaluation.result import Evaluation
from itrshift.evaluation.verdict import in_words
from itrshift.evaluation.wording import describe_measure, gain_table
from itrshift.rules.rule import Rule
from itrshift.rules.text import arm_name


def summary(
    evaluation: Evaluation, rules: dict[str, Rule], notes: Sequence[str], by: Sequence[str] = ()
) -> str:
    """The rows used, the rules, their gains beside the baselines, and the verdicts."""
    sections = {"Data": "\n".join([*notes, *evaluation.notes()])}
    sections |= {f"Rule ({method})": str(rule) for method, rule in rules.items()}
    if evaluation.obstacle is None:
        study = evaluation.study
        title = f"Gain in {describe_measure(study)} over {arm_name(study.arms[0])} for all"
        sections[f"{title}, cross-fitted"] = gain_table(evaluation.to_frame())
        sections["Paired differences in gain"] = "\n".join(
            f"{a} - {b}: {in_words(evaluation.difference(a, b))}" for a, b in combinations(rules, 2)
        )
        sections |= {f"Effect by {column}": _effects(evaluation, column) for column in by}
    if isinstance(evaluation.study.target, Trial):
        sections["Does the effect differ in the target's own trial?"] = _shifts(evaluation)
    for method in rules:
        title = "Verdict" if len(rules) == 1 else f"Verdict ({method})"
        sections[title] = str(evaluation.verdict(method))
    return "\n\n".join(
        f"{title}\n{textwrap.indent(body, '  ')}" for title, body in sections.items() if body
    )


def _effects(evaluation: Evaluation, column: str) -> str:
    lines = []
    for row in evaluation.effect_by(column).itertuples():
        effect = Estimate(row.gain, row.gain_se, row.gain_low, row.gain_high)
        found = f"gains {in_words(effect)}" if row.supported else "has too few rows to tell"
        lines.append(f"{row.group} ({row.share:.0%} of the target): {arm_name(row.arm)} {found}")
    return "\n".join(lines)


def _shifts(evaluation: Evaluation) -> str:
    lines = []
    for name in [*evaluation.candidates, *(f"all: {arm}" for arm in evaluation.study.arms[1:])]:
        shift = evaluation.contrast_shift(name)
        answer = "yes" if shift.low > 0 or shift.high < 0 else "not clearly"
        lines.append(f"{name}: {answer}; its gain there less the source's is {in_words(shift)}")
    return "\n".join(lines)
