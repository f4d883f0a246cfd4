"""Keeping a rule within a budget: the largest share of the target that may leave control."""

from dataclasses import replace

import numpy as np

from itrshift.core.samples import Floats, Rows
from itrshift.learners.design import constant_policy
from itrshift.rules.policies import LinearPolicy

# Lets 3 rows of 10 meet a budget of 0.3, whichever way their sum is rounded.
SHARE_SLACK = 1e-12


def within_budget(policy: LinearPolicy, target: Rows, budget: float | None) -> LinearPolicy:
    """Lower the intercepts of all arms but control, alike, until the budget is met.

    A policy that meets it already is returned as it is. Otherwise the threshold falls midway
    between two target rows. Rows whose scores tie, to within rounding, stay on the same side, so
    part of the budget may go unspent; if even the first of them cost too much, nobody is treated.
    """
    if budget is None or budget >= 1:
        return policy
    counted = target.weight > 0
    scores = policy.scores(target.X)[counted]
    margin = scores[:, 1:].max(axis=1) - scores[:, 0]
    rounding = rounding_of(policy, margin)
    share = target.weight[counted] / target.weight.sum()
    if share[margin > -rounding].sum() <= budget + SHARE_SLACK:
        return policy
    threshold = budget_threshold(margin, share, budget, rounding)
    if np.isinf(threshold):
        return constant_policy(len(policy.slope), len(policy.intercept), 0)
    intercept = policy.intercept.astype(float)
    intercept[1:] -= threshold
    return replace(policy, intercept=intercept)


def rounding_of(policy: LinearPolicy, margin: Floats) -> float:
    """A gap far above the error of summing the terms in another order, as a database would."""
    return float(1e-9 * np.median(np.abs(margin)) + 1e-13 * np.abs(policy.intercept).max())


def budget_threshold(margin: Floats, share: Floats, budget: float, rounding: float = 0.0) -> float:
    """The lowest midpoint between rows that leaves at most ``budget`` of ``share`` above it.

    Margins closer than ``rounding`` count as tied. The answer is infinite if no midpoint will do.
    """
    order = np.argsort(-margin)
    ranked = margin[order]
    affordable = np.cumsum(share[order])[:-1] <= budget + SHARE_SLACK
    cuts = np.flatnonzero(affordable & (ranked[:-1] - ranked[1:] > rounding))
    return float(ranked[cuts[-1]] / 2 + ranked[cuts[-1] + 1] / 2) if len(cuts) else np.inf
