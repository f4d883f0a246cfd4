"""Gain against budget."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from itrshift.core.estimate import Estimate
from itrshift.core.samples import Floats
from itrshift.data.arms import checked_budget
from itrshift.evaluation.decisions import Decisions
from itrshift.evaluation.evidence import Evidence, Using

_POINTS = 21
_MARGIN = 0.05


def budget_curve(
    evidence: Evidence,
    decisions: Decisions,
    cost: Floats,
    using: Using,
    budgets: Sequence[float] | None,
) -> pd.DataFrame:
    """The gain from treating at most each share of the target, beside spending it at random.

    The intervals are pointwise. The curve is flat once nobody left is expected to benefit.
    """
    control = evidence.everyone(0)
    best_arm_gain = max(
        evidence.mean(evidence.everyone(code) - control, less=cost, using=using).value
        for code in range(1, decisions.n_arms)
    )
    rows = []
    for budget in np.linspace(0, 1, _POINTS) if budgets is None else budgets:
        checked_budget(budget)
        switch = decisions.choice(budget) - control
        gain = evidence.mean(switch, less=cost, using=using)
        if 0 < budget < decisions.target.worthwhile.mean():
            # The threshold comes from these same target rows, so the share treated cannot vary:
            # only a person's gain over the marginal person's adds noise.
            price = np.r_[
                0, np.full(len(cost) - 1, _marginal_gain(evidence, decisions, cost, budget))
            ]
            spread = evidence.mean(switch, less=cost + price, using=using)
            margin = spread.high - spread.value
            gain = Estimate(gain.value, spread.se, gain.value - margin, gain.value + margin)
        rows.append(
            {
                "budget": budget,
                "share_treated": np.average(-switch.target[:, 0], weights=evidence.target_weight)
                + 0,
                **gain.named("gain"),
                "random_gain": budget * best_arm_gain,
            }
        )
    return pd.DataFrame(rows)


def _marginal_gain(evidence: Evidence, decisions: Decisions, cost: Floats, budget: float) -> float:
    queue, net = decisions.target, evidence.means.target - cost
    near = (
        queue.within(budget + _MARGIN) - queue.within(budget - _MARGIN)
    ) * evidence.target_weight
    gains = net[np.arange(len(net)), queue.offer] - net[:, 0]
    return float(np.average(gains, weights=near)) if near.any() else 0.0
