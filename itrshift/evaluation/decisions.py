"""What a candidate decides for each row, and in what order it would spend a budget."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from itrshift.core.samples import Floats, Ints
from itrshift.evaluation.evidence import Paired
from itrshift.rules.rule import Rule


@dataclass(frozen=True, eq=False)
class Queue:
    """Rows in the order that a rule would treat them, as shares of the target.

    Shares, unlike scores, can be pooled over folds whose rules differ in scale.

    Attributes:
        chosen: The arm that the rule gives.
        offer: Its best arm other than control.
        ahead: The share of the target that is strictly before the row.
        level: The share that is before it or tied with it.
        worthwhile: The share beyond which treating more is expected to lose.
    """

    chosen: Ints
    offer: Ints
    ahead: Floats
    level: Floats
    worthwhile: Floats

    @classmethod
    def of(cls, scores: Floats, reference: Floats, weight: Floats, least: float = 0.0) -> Self:
        """Place rows among a sample of the target.

        Args:
            scores: The rule's scores at the rows to place, (n, K).
            reference: Its scores at the sample, (m, K).
            weight: The sample's weights, (m,).
            least: A share that is known to be worth treating, whatever the scores' sign.
        """
        urgency, known = _urgency(scores), _urgency(reference)
        order = np.argsort(-known)
        shares = np.concatenate([[0.0], np.cumsum(weight[order])])
        ahead, level = (
            shares[np.searchsorted(-known[order], -urgency, side)] / shares[-1]
            for side in ("left", "right")
        )
        worthwhile = np.full(len(scores), max(np.average(known > 0, weights=weight), least))
        return cls(
            scores.argmax(axis=1), 1 + scores[:, 1:].argmax(axis=1), ahead, level, worthwhile
        )

    def within(self, share: Any) -> Floats:
        """Each row's chance of being in the first ``share`` of the target. Ties draw lots."""
        tied = self.level - self.ahead
        spread = np.clip((share - self.ahead) / np.where(tied > 0, tied, 1), 0, 1)
        inside = (self.ahead <= share) & (np.asarray(share) > 0)
        return np.where(tied > 0, spread, inside)

    def choice(self, n_arms: int, budget: float | None = None) -> Floats:
        """Each arm's probability, (n, K): the rule as it is, or moved to spend at most a budget."""
        arms = np.eye(n_arms)
        if budget is None:
            return arms[self.chosen]
        treated = self.within(np.minimum(budget, self.worthwhile))[:, None]
        return treated * arms[self.offer] + (1 - treated) * arms[0]


@dataclass(frozen=True, eq=False)
class Decisions:
    """One candidate's decisions, each made without the row's own fold.

    Attributes:
        source: For the source rows.
        target: For the target rows.
        n_arms: K.
        budget: The candidate's budget.
        rules: The rule learned in each fold. Empty for a fixed candidate.
        stability: The share of the target on which two folds' rules agree, on average.
    """

    source: Queue
    target: Queue
    n_arms: int
    budget: float | None = None
    rules: tuple[Rule, ...] = ()
    stability: float = 1.0

    def choice(self, budget: float | None = None) -> Paired:
        """Each arm's probability at every row: as decided, or moved to spend at most a budget."""
        return Paired(*(side.choice(self.n_arms, budget) for side in (self.source, self.target)))


def _urgency(scores: Floats) -> Floats:
    return scores[:, 1:].max(axis=1) - scores[:, 0]
