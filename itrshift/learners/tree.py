"""A rule that fits on a card: a shallow tree."""

from collections.abc import Callable
from numbers import Integral, Real

import numpy as np
from sklearn.base import BaseEstimator

from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Ints, Rows, Sample
from itrshift.learners.budget import SHARE_SLACK
from itrshift.learners.design import arm_order, unit_rewards, unit_weights
from itrshift.learners.tree_search import Node, TreeSearch
from itrshift.learners.tree_splits import binned_covariates
from itrshift.rules.policies import Leaf, Split

MOST_DEPTH = 4
MOST_CUTS = 1_023
MOST_SPLITS = 32_000
_DEFAULT_CUTS_IN_ALL = 2_560
_BUDGET_TRIES = 8
# Gains and spending are whole numbers that total about this: exact, and far from overflow.
_GRAIN = 2.0**52


class TreeRule(BaseEstimator):
    """The tree with the largest weighted reward: exact at depth 1 and 2, and greedy beyond.

    The search is over these splits:

    - A number is cut between each pair of neighbouring values or, where that would take more
      than ``max_cuts`` cuts, at weighted quantiles. Missing values go to either side, or alone.
    - A category of up to 8 levels, counting "missing" as one, is split into any two sets. With
      more, a set is one level, or the levels on one side of a cut in their order by the
      difference between two arms.

    Under a budget, the search is given a share of the training rows, and its tree is as good as
    any that spends up to 99.8% of that share. The share is tuned until the target's budget is
    met. Deeper trees take each split from the best tree of depth 2 on the rows there.

    Args:
        depth: The most questions asked about one person, from 1 to 4.
        max_cuts: Cuts for each number, up to 1,023. By default 255, and with p > 10 covariates
            2560 / p - 1, but at least 15.
        min_gain: What a split must add, as a share of the mean gap between a row's best and
            worst arm. At 0, only splits that add nothing are left out.
    """

    # Smooth fitted effects blur the edges of a subgroup. The residuals show where they are.
    train_scores = "corrected"

    def __init__(self, depth: int = 2, max_cuts: int | None = None, min_gain: float = 0.0) -> None:
        self.depth = depth
        self.max_cuts = max_cuts
        self.min_gain = min_gain

    def learn(self, train: Sample, target: Sample, budget: float | None = None) -> Split | Leaf:
        """Maximise the reward on ``train``, treating at most a share ``budget`` of ``target``."""
        self._check()
        train = train.take(train.weight > 0)
        rewards, scale = unit_rewards(train)
        weight = unit_weights(train.weight) / len(train)
        arms = arm_order(rewards.T * weight)
        gains = rewards[:, arms] * weight[:, None]
        values = np.rint(_GRAIN * gains).astype(np.int64)
        markdown = 0.0
        if budget is not None and budget < 1:
            values[:, 0] = np.ceil(_GRAIN * (train.weight / train.weight.sum()))
            markdown = scale * rewards.max()
        search, everyone = self._search(train, weight, gains, values), np.arange(len(train))

        def policy(node: Node, rows: Ints) -> Split | Leaf:
            if not node.branches:
                means = np.average(rewards[rows], axis=0, weights=weight[rows])
                return _leaf(scale * means, int(arms[node.arm]), markdown)
            left = search.goes_left(node.split, rows)
            branches = policy(node.branches[0], rows[left]), policy(node.branches[1], rows[~left])
            covariate = search.covariates[search.covariate(node.split)]
            return covariate.as_policy(train.X[rows], weight[rows], left, branches)

        def best_tree(share: float) -> tuple[Split | Leaf, float]:
            limit = int((share + SHARE_SLACK) * values[:, 0].sum())
            tree = search.grow(everyone, self.depth, limit)
            return policy(tree, everyone), tree.spent / _GRAIN

        with threads():
            if budget is None or budget >= 1:
                return best_tree(1.0)[0]
            return _affordable(best_tree, target, budget) or policy(Node(), everyone)

    def _search(self, train: Sample, weight: Floats, gains: Floats, values: Ints) -> TreeSearch:
        by_default = _DEFAULT_CUTS_IN_ALL // max(len(set(train.covariate_of)), 10) - 1
        cuts = self.max_cuts or max(by_default, 15)
        covariates = binned_covariates(train.X, train.covariate_of, weight, gains, cuts)
        n_splits = sum(len(covariate.left) for covariate in covariates)
        if self.depth > 1 and n_splits > MOST_SPLITS:
            raise InputError(
                f"The covariates give {n_splits:,} possible splits, and a tree of depth 2 or more "
                f"can search {MOST_SPLITS:,}. Name fewer covariates, or lower max_cuts or depth."
            )
        # The floor keeps rounding error from paying for a split.
        return TreeSearch(covariates, values, int(_GRAIN * max(self.min_gain, 1e-11)))

    def _check(self) -> None:
        cuts = 1 if self.max_cuts is None else self.max_cuts
        for name, value, most in [("depth", self.depth, MOST_DEPTH), ("max_cuts", cuts, MOST_CUTS)]:
            if not isinstance(value, Integral) or value is True or not 1 <= value <= most:
                raise InputError(f"{name} is {value!r}. Give a whole number from 1 to {most:,}.")
        if not isinstance(self.min_gain, Real) or not 0 <= self.min_gain <= 1:
            raise InputError(f"min_gain is {self.min_gain!r}. Give a share from 0 to 1.")


def _affordable(
    best_tree: Callable[[float], tuple[Split | Leaf, float]], target: Rows, budget: float
) -> Split | Leaf | None:
    """The best tree for the largest share of the training rows found to fit the target's budget.

    Given the target's own rows to spend on, an exhaustive search finds the trees that slip
    between them: with 50 rows and a budget of 30%, it treats over half of the population.
    """
    shares = target.weight / target.weight.sum()
    found, fits, too_much, share = None, 0.0, 1.0, budget
    for _ in range(_BUDGET_TRIES if budget > 0 else 0):
        tree, spent = best_tree(share)
        on_target = shares @ (tree.scores(target.X).argmax(axis=1) > 0)
        share_due = spent * budget / on_target if on_target > 0 else 2 * spent
        if on_target <= budget + SHARE_SLACK:
            found, fits = tree, share
            if share_due <= 1.01 * share or on_target + shares.max() > budget:
                break
        else:
            too_much = spent
            share_due *= 0.995
        share = share_due if fits < share_due < too_much else (fits + too_much) / 2
    return found


def _leaf(effects: Floats, arm: int, markdown: float) -> Leaf:
    """Scores are the leaf's mean effects, moved where a budget or a tie chose another arm.

    Untreated leaves are all marked down alike, so that they keep their order in the queue.
    """
    scores = effects.copy()
    if arm == 0:
        scores[1:] -= max(markdown, scores.max())
    elif scores.argmax() != arm:
        scores[arm] = scores.max() + 1e-9 * (np.abs(scores).max() or 1.0)
    return Leaf(tuple(scores.tolist()))
