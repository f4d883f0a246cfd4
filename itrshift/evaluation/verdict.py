"""The answer in one sentence: use the rule, give everyone one arm, or the data cannot tell."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from itrshift.core.estimate import Estimate

Kind = Literal["rule", "one arm", "cannot tell"]


@dataclass(frozen=True)
class Verdict:
    """What the evidence supports.

    Attributes:
        kind: "rule" if it beats every baseline; else "one arm" if one baseline beats all the
            others; else "cannot tell".
        sentence: The verdict in words.
        baseline: The baseline with the highest estimated gain, as ``to_frame`` names it.
        advantage: The rule's gain over that baseline; None where the data support no estimate.
    """

    kind: Kind
    sentence: str
    baseline: str
    advantage: Estimate | None

    def __str__(self) -> str:
        return self.sentence


def judge(
    candidate: str,
    baselines: Mapping[str, str],
    difference: Callable[[str, str], Estimate],
    *,
    lotteries: Sequence[str],
    measure: str,
    caveats: list[str],
    obstacle: str | None,
) -> Verdict:
    """Compare a candidate with the baselines.

    A claim needs the 95% interval against *each* baseline to be above 0. That is an
    intersection-union test, so picking the best baseline from the data does not inflate its error.

    Args:
        candidate: The candidate's name.
        baselines: Each baseline's name and its description, such as "giving everyone aspirin".
        difference: The paired gain of one name over another.
        lotteries: The baselines that spend a budget at random. The best is always mentioned.
        measure: What a gain is measured in, such as "mean cd4 in the target".
        caveats: Clauses to end the sentence with.
        obstacle: Why there can be no estimate, if so.
    """
    advantages = {name: difference(candidate, name) for name in baselines}
    best = min(advantages, key=lambda name: advantages[name].value)
    if obstacle is not None:
        sentence = f"The data cannot tell which choice is best for {measure}: {obstacle}."
        return Verdict("cannot tell", sentence, best, None)

    advantage = advantages[best]
    leads = {name: difference(best, name) for name in baselines if name != best}
    rival = min(leads, key=lambda name: leads[name].low, default=None)
    kind: Kind
    if all(each.low > 0 for each in advantages.values()):
        kind = "rule"
        sentence = (
            f"Use the rule: it improves {measure} by {in_words(advantage)} over {baselines[best]}, "
            "the best option without a rule"
        )
    elif rival is not None and leads[rival].low > 0:
        kind = "one arm"
        sentence = (
            f"{baselines[best].replace('giving', 'Give', 1)}: that improves {measure} by "
            f"{in_words(leads[rival])} over {baselines[rival]}, and {_shortfall(advantage)}"
        )
    else:
        kind = "cannot tell"
        sentence = (
            f"The data cannot tell which choice is best for {measure}: {baselines[best]} is not "
            f"clearly the best option without a rule, and {_shortfall(advantage)}"
        )
    if lotteries and best not in lotteries:
        lottery = min(lotteries, key=lambda name: advantages[name].value)
        sentence += (
            f"; the rule's gain over {baselines[lottery]} is {in_words(advantages[lottery])}"
        )
    return Verdict(kind, "; ".join([sentence, *caveats]) + ".", best, advantage)


def _shortfall(advantage: Estimate) -> str:
    if advantage.se == 0 and advantage.value == 0:
        return "the rule comes to the same thing"
    finding = "does worse than that" if advantage.high < 0 else "shows no clear gain over that"
    return f"the rule {finding}, at {in_words(advantage)}"


def in_words(estimate: Estimate) -> str:
    """An estimate and its interval, to the precision that the interval warrants."""
    value, low, high = (rounded_like(x, estimate.se) for x in estimate[:1] + estimate[2:])
    return f"{value} (95% interval {low} to {high})"


def rounded_like(value: float, se: float) -> str:
    """A number shown to the second significant digit of a standard error."""
    scale = se or abs(value) / 10 or 100
    decimals = 1 - math.floor(math.log10(scale))
    if decimals > 8 or abs(value) >= 1e15:
        return f"{value:.3g}"
    return f"{round(value, max(decimals, 0)) + 0.0:,.{max(decimals, 0)}f}"
