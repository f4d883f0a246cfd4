"""The default learner: a short linear rule."""

from dataclasses import replace
from numbers import Integral
from typing import TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Ints, Sample
from itrshift.core.seeds import generator
from itrshift.learners.budget import budget_threshold, rounding_of, within_budget
from itrshift.learners.design import Design, arm_order, constant_policy, unit_rewards, unit_weights
from itrshift.learners.linear_problem import Payoff, Problem, best_arm, thin
from itrshift.learners.linear_regression import by_relevance, forward_selection, regression
from itrshift.learners.linear_search import search, with_ties_broken
from itrshift.rules.policies import LinearPolicy

_SEARCHED_COLUMNS = 1_000
_SEARCHED_CELLS = 2_000_000
_SEARCHED_ROWS = (10_000, 100_000)

AnyPayoff = TypeVar("AnyPayoff", bound=Payoff)


class LinearRule(BaseEstimator):
    """The linear rule with the largest weighted reward, on as few covariates as will do.

    It maximises ``sum_i w_i r_i[argmax_k (b_k + x_i . beta_k)]``. That is not concave, so the
    search climbs a smoothed form from many starts, drops covariates one by one, anneals the
    smoothing away and ends with exact line searches. A covariate, or a sharper fit, is kept only
    for a gain beyond what fitting the rows' accidents would give. Where one arm is best
    throughout, the rule is that arm. A budget shapes the slopes as well as the threshold.

    Args:
        max_terms: The most covariates that the rule may use. A category counts as one.
        random_state: Seeds the starts, and the subsample searched in a large table.
    """

    def __init__(self, max_terms: int | None = None, random_state: int | None = None) -> None:
        self.max_terms = max_terms
        self.random_state = random_state

    def learn(self, train: Sample, target: Sample, budget: float | None = None) -> LinearPolicy:
        """Maximise the reward on ``train``, treating at most a share ``budget`` of ``target``."""
        n_features, n_arms = train.X.shape[1], train.scores.shape[1]
        self._check()
        if budget is not None and budget <= 0:
            return constant_policy(n_features, n_arms, 0)
        budget = None if budget is None or budget >= 1 else float(budget)
        with threads():
            payoff, arms = _payoff(train, budget)
            policy = self._search(train, target, payoff)
            policy = _finished(policy, train, target, payoff)
        back = np.argsort(arms)
        policy = LinearPolicy(
            policy.intercept[back], policy.slope[:, back], policy.if_missing[:, back]
        )
        return within_budget(policy, target, budget)

    def _check(self) -> None:
        terms = self.max_terms
        if terms is not None and (not isinstance(terms, Integral) or terms < 1 or terms is True):
            raise InputError(
                f"max_terms is {terms!r}. Give a whole number of covariates, 1 or more, or None."
            )

    def _search(self, train: Sample, target: Sample, payoff: Payoff) -> LinearPolicy:
        rng = generator(self.random_state, "linear rule")
        most_rows = int(np.clip(_SEARCHED_CELLS // max(train.X.shape[1], 1), *_SEARCHED_ROWS))
        rows, factor = thin(payoff.share, np.ptp(payoff.reward, axis=0), most_rows, rng)
        searched, share = train.take(rows), payoff.share[rows] * factor
        # Weighted, so that a missing value is scored as the target's mean.
        design = Design.of(searched, share)
        problem = Problem(
            reward=np.ascontiguousarray(payoff.reward[:, rows] * factor),
            share=share / share.sum(),
            budget=payoff.budget,
            columns=_columns(design, searched.X, len(rows)),
            covariate_of=design.covariate_of,
        )
        kept = _most_relevant(problem)
        problem = replace(
            problem,
            columns=problem.columns[kept],
            covariate_of=np.unique(problem.covariate_of[kept], return_inverse=True)[1],
        )
        most = min(self.max_terms or problem.n_covariates, problem.n_covariates)
        if payoff.budget is None:
            rule = search(problem, most, rng)
        else:
            weight = unit_weights(target.weight)
            rows, factor = thin(weight, weight, most_rows, rng)
            spending = _columns(design, target.X[rows], len(share))[kept]
            both = replace(
                _spending_on(problem, weight[rows] * factor),
                columns=np.hstack([problem.columns, spending]),
            )
            rule = search(replace(problem, budget=_training_budget(problem, both)), most, rng)
            rule = with_ties_broken(both, both.settled(rule.coefficients), most)
        slopes = np.zeros((len(design.reads), len(payoff.reward)))
        slopes[kept] = rule.coefficients[1:]
        return design.policy(rule.coefficients[0], slopes)


def _most_relevant(problem: Problem) -> Ints:
    """The columns to search. Its cost is cubic in their number, so very many are screened."""
    if len(problem.columns) <= _SEARCHED_COLUMNS:
        return np.arange(len(problem.columns))
    ranked = by_relevance(problem, np.zeros(0, dtype=np.intp))
    widths = np.bincount(problem.covariate_of)[ranked]
    return problem.columns_of(ranked[np.cumsum(widths) - widths < _SEARCHED_COLUMNS])


def _payoff(train: Sample, budget: float | None) -> tuple[Payoff, Ints]:
    """The weighted rewards, scaled to a stake of 1, and the order of the arms in them."""
    share = unit_weights(train.weight)
    share /= share.sum()
    reward = unit_rewards(train)[0].T * share
    arms = arm_order(reward)
    reward = np.ascontiguousarray(reward[arms])
    second, best = np.sort(reward, axis=0)[-2:].sum(axis=1)
    # Not the range over the arms, which one very bad arm would set.
    stake = best - min(second, reward.sum(axis=1).max())
    if budget is not None:
        stake = max(stake, best) * min(2 * budget, 1)
    return Payoff(reward / (stake or 1.0), share, budget), arms


def _columns(design: Design, X: Floats, n_fitted: int) -> Floats:
    # No standardised value can pass sqrt(n) unless it is wild, and it would swamp the covariance.
    reach = np.float32(np.sqrt(n_fitted) + 10)
    return np.ascontiguousarray(np.clip(design(X), -reach, reach).T)


def _spending_on(payoff: AnyPayoff, target_weight: Floats) -> AnyPayoff:
    """Training rows, which only earn, followed by target rows, which only spend."""
    return replace(
        payoff,
        reward=np.pad(payoff.reward, [(0, 0), (0, len(target_weight))]),
        share=np.pad(target_weight / target_weight.sum(), (len(payoff.share), 0)),
    )


def _training_budget(problem: Problem, both: Problem) -> float:
    """The share of the training rows that corresponds to the budget in the target.

    Searching under the target's own rows would reward slopes that slip between them.
    """
    assert both.budget is not None
    fitted = regression(problem, forward_selection(problem, problem.n_covariates))
    scores = both.scores(problem.normalised(fitted))
    margin, n = scores[1:].max(axis=0) - scores[0], len(problem.share)
    treated = margin > budget_threshold(margin[n:], both.share[n:], both.budget, 1e-6)
    surplus = problem.share @ treated[:n] - both.share @ treated
    return float(np.clip(both.budget + surplus, both.budget / 4, 1))


def _finished(policy: LinearPolicy, train: Sample, target: Sample, payoff: Payoff) -> LinearPolicy:
    """Set the threshold on all rows, in the user's units, and clear the arms that nobody gets."""
    scores = policy.scores(train.X).T
    counted = payoff.share > 0
    if payoff.budget is not None:
        scores = np.hstack([scores, policy.scores(target.X).T])
        counted = np.concatenate([counted, target.weight > 0])
        payoff = _spending_on(payoff, unit_weights(target.weight))
    payoff = Payoff(payoff.reward[:, counted], payoff.share[counted], payoff.budget)
    scores = np.ascontiguousarray(scores[:, counted])
    step = payoff.best_step(scores, 0, rounding=2 * rounding_of(policy, scores[1:].max(axis=0)))
    scores[0] += step
    given = np.bincount(best_arm(scores)[0], minlength=len(scores)) > 0
    if given.sum() == 1:
        return constant_policy(len(policy.slope), len(given), int(given.argmax()))
    table = np.vstack([policy.intercept, policy.slope, policy.if_missing])
    table[0, 0] += step
    table = np.where(given, table - table[:, [given.argmax()]], 0.0)
    if not given[0]:
        # Scores are now relative to an arm that is given, and control must stay below it.
        table[0] += given
    table[0, 1:][~given[1:]] = -1
    return LinearPolicy(table[0], *np.split(table[1:], 2))
