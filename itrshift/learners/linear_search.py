"""The search for the best linear rule, and the test that each complication must pass.

Rewards are scaled so that what is at stake is about 1.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from itrshift.core.samples import Floats, Ints
from itrshift.learners.linear_problem import Candidate, Problem
from itrshift.learners.linear_regression import by_relevance, forward_selection, regression
from itrshift.learners.linear_smooth import Smoothed, ridged_covariance

# What a covariate must add to be worth asking for.
TERM_PRICE = 5e-4
_SHORTLIST = 8
_STARTS = 40
_EXPLORED_ROWS = 2_000
_STEPS = 30
_MOST_POLISHED = 12
# In paired standard errors, per root of the number of parameters that were free to fit them.
_TO_LEAVE_CONSTANT = 0.9
_TO_ADD_TERMS = 0.45
_TO_LEAVE_REGRESSION = 0.6
_TO_SHARPEN = 0.9


def search(problem: Problem, most: int, rng: np.random.Generator) -> Candidate:
    """The best rule on at most ``most`` covariates, short of fitting the rows' accidents."""
    linear_terms = forward_selection(problem, most)
    plain = max(
        (_regression_rule(problem, linear_terms[:size]) for size in _sizes(len(linear_terms))),
        key=_net_value,
    )
    if most == 0:
        return plain
    ranked = [*linear_terms[: _SHORTLIST // 2], *by_relevance(problem, linear_terms)]
    shortlist = np.array(list(dict.fromkeys(ranked))[:_SHORTLIST])
    bandwidth = 0.8 * problem.size**-0.2

    pool = [_regression_rule(problem, shortlist[:0]), *_single_covariate_rules(problem, shortlist)]
    starts = [regression(problem, linear_terms), max(pool, key=_net_value).coefficients]
    found = _explore(problem.thinned(_EXPLORED_ROWS, rng), shortlist, starts, bandwidth, rng)
    pool += _shrinking_rules(problem, found, np.arange(problem.n_covariates), bandwidth, most)
    if problem.n_covariates > _SHORTLIST:
        pool += _shrinking_rules(problem, found, shortlist, bandwidth, most)
    rule = _simplest_good_rule(problem, pool)
    if 1 < len(rule.terms) == most:
        rule = _swapped(problem, rule, shortlist, bandwidth)
    rule = _sharpened(problem, rule, bandwidth, rng)
    errors = _TO_LEAVE_REGRESSION * np.sqrt(max(_freedom(problem, rule) - 1, 0))
    return rule if beats(rule, plain, errors) else plain


def beats(challenger: Candidate, holder: Candidate, errors: float) -> bool:
    """Whether the gain pays for the added covariates and exceeds some paired standard errors.

    What d parameters gain by fitting accidents is a number of standard errors that grows as
    sqrt(d), whether the rewards are smooth or noisy.
    """
    error = np.linalg.norm(challenger.earned - holder.earned)
    return bool(_net_value(challenger) - _net_value(holder) > errors * error)


def _net_value(rule: Candidate) -> float:
    return rule.value - TERM_PRICE * len(rule.terms)


def _freedom(problem: Problem, rule: Candidate) -> int:
    return len(problem.columns_of(rule.terms)) * (len(problem.reward) - 1)


def _sizes(largest: int) -> list[int]:
    """Numbers of covariates to try, falling: each small one, and fewer of the large."""
    sizes = [largest]
    while sizes[-1] > 0:
        sizes.append(sizes[-1] - max(sizes[-1] // 4, 1))
    return sizes


def _regression_rule(problem: Problem, terms: Ints) -> Candidate:
    return problem.settled(problem.normalised(regression(problem, terms)))


def _single_covariate_rules(problem: Problem, terms: Ints) -> Iterator[Candidate]:
    for term in terms[:, None]:
        fitted, used = regression(problem, term), problem.columns_of(term)
        if not fitted[1:].any():
            fitted[1 + used, 1:] = 1
        # The regression's sign is the wrong one for some U-shaped rewards.
        for sign in (1, -1):
            yield problem.settled(problem.normalised(sign * fitted))


def _explore(
    problem: Problem, terms: Ints, starts: list[Floats], bandwidth: float, rng: np.random.Generator
) -> Floats:
    """Climb a little from many starts, and on from the best few."""
    smoothed = Smoothed(problem, terms)
    n_others, width = len(problem.reward) - 1, len(smoothed.used)
    points = [smoothed.point_of(start) for start in starts]
    for row in rng.choice(len(problem.share), _STARTS // 2, p=problem.share):
        # Heavy tails give starts that lean on a few covariates. Boundaries pass through a row.
        slopes = rng.normal(size=(n_others, width)) * rng.exponential(size=width)
        point: Floats = np.column_stack([-slopes @ smoothed.columns[:, row], slopes])
        points += [point, -point]
    climbed = [smoothed.climb(point, [bandwidth], _STEPS) for point in points[: len(starts)]]
    for number, point in enumerate(points):
        # Wide smoothing sees far, but loses a small group that should be treated differently.
        first = bandwidth * (2.5 if number % 4 < 2 else 1.0)
        climbed.append(smoothed.climb(point, [first, bandwidth], _STEPS // 4))
    climbed.sort(key=lambda reached: -reached[1])
    finished = [smoothed.climb(point, [bandwidth], _STEPS) for point, _ in climbed[:6]]
    rules = [smoothed.coefficients_of(point) for point, _ in finished]
    return max(rules, key=lambda rule: problem.settled(rule).value)


def _refitted(problem: Problem, start: Floats, terms: Ints, bandwidth: float) -> Floats:
    smoothed = Smoothed(problem, terms)
    point, _ = smoothed.climb(smoothed.point_of(start), [bandwidth], _STEPS)
    return smoothed.coefficients_of(point)


def _shrinking_rules(
    problem: Problem, start: Floats, terms: Ints, bandwidth: float, most: int
) -> Iterator[Candidate]:
    """Backward elimination, with a refit at each of ``_sizes``."""
    sizes = {*_sizes(len(terms)), min(most, len(terms))} - {0}
    for size in sorted(sizes, reverse=True):
        terms = _strongest(problem, start, terms, size)
        start = _refitted(problem, start, terms, bandwidth)
        if size <= most:
            yield problem.settled(start)


def _strongest(problem: Problem, coefficients: Floats, terms: Ints, size: int) -> Ints:
    """Drop in turn the covariate whose part in the scores the others can best make up."""
    if size == len(terms):
        return terms
    used = problem.columns_of(terms)
    owner = problem.covariate_of[used]
    slopes = coefficients[1 + used] - coefficients[1 + used].mean(axis=1, keepdims=True)
    precision = np.linalg.inv(ridged_covariance(problem, used))
    while len(terms) > size:
        loss = np.sum(slopes**2, axis=1) / np.maximum(precision.diagonal(), 1e-12)
        weakest = terms[np.bincount(owner, loss)[terms].argmin()]
        for column in np.flatnonzero(owner == weakest):
            share = precision[:, column] / precision[column, column]
            slopes -= np.outer(share, slopes[column])
            precision -= np.outer(share, precision[column])
        terms = terms[terms != weakest]
    return terms


def _simplest_good_rule(problem: Problem, pool: Iterable[Candidate]) -> Candidate:
    """Go up through the best rule of each size, moving on only for a gain beyond chance."""
    best_of_size = {len(rule.terms): rule for rule in sorted(pool, key=_net_value)}
    holder, *larger = (best_of_size[size] for size in sorted(best_of_size))
    for rule in larger:
        added = len(rule.terms) - len(holder.terms)
        # Choosing the added covariates from many is a freedom too.
        choice = 2 * added * np.log((problem.n_covariates - len(holder.terms)) / added)
        freedom = max(_freedom(problem, rule) - _freedom(problem, holder), added)
        # Placing a boundary anywhere gains more by chance than tilting one that is there.
        bar = _TO_ADD_TERMS if len(holder.terms) else _TO_LEAVE_CONSTANT
        if beats(rule, holder, bar * np.sqrt(2 * freedom + choice)):
            holder = rule
    return holder


def _swapped(problem: Problem, rule: Candidate, shortlist: Ints, bandwidth: float) -> Candidate:
    """Exchange one covariate for another while that pays, when no more may be added."""
    for _ in range(3):
        safe = _strongest(problem, rule.coefficients, rule.terms, max(len(rule.terms) - 3, 0))
        exchanges = [
            np.append(rule.terms[rule.terms != old], new)
            for old in np.setdiff1d(rule.terms, safe)
            for new in np.setdiff1d(shortlist, rule.terms)
        ]
        rivals = [
            problem.settled(_refitted(problem, rule.coefficients, terms, bandwidth))
            for terms in exchanges
        ]
        best = max([rule, *rivals], key=_net_value)
        if not beats(best, rule, 1.0):
            break
        rule = best
    return rule


def _sharpened(
    problem: Problem, rule: Candidate, bandwidth: float, rng: np.random.Generator
) -> Candidate:
    """Anneal the smoothing away and polish exactly, as far as each stage gains beyond chance."""
    if len(rule.terms) == 0:
        return rule
    smoothed = Smoothed(problem, rule.terms)
    point = smoothed.point_of(rule.coefficients)
    stages = []
    for narrower in bandwidth / np.array([1, 2, 4, 10]):
        point, _ = smoothed.climb(point, [narrower], _STEPS)
        stages.append(problem.settled(smoothed.coefficients_of(point)))
    freedom = _freedom(problem, rule)
    if freedom <= _MOST_POLISHED:
        stages.append(problem.polished(max(stages, key=_net_value), 3, rng))
    for stage in stages:
        if beats(stage, rule, _TO_SHARPEN * np.sqrt(freedom - 1)):
            rule = stage
    return rule


def with_ties_broken(problem: Problem, rule: Candidate, most: int) -> Candidate:
    """Spend what is left of a budget when the next rows in line are tied and too many.

    A small slope on another column splits them. The columns with most distinct values are tried.
    """
    assert problem.budget is not None
    distinct = np.array([len(np.unique(column[:1000])) for column in problem.columns])
    finest = np.argsort(-distinct, kind="stable")[: 2 * _SHORTLIST]
    for size in 0.1 / 3.0 ** np.arange(6):
        unspent = problem.budget - problem.share @ (rule.arm > 0)
        if unspent <= max(0.005 * problem.budget, problem.share.max()):
            break
        used = problem.columns_of(rule.terms)[: 2 * _SHORTLIST]
        rivals = [rule]
        for column in used if len(rule.terms) >= most else np.union1d(used, finest):
            for step in (size, -size):
                coefficients = rule.coefficients.copy()
                coefficients[1 + column, 1:] += step
                rivals.append(problem.settled(coefficients))
        best = max(rivals, key=_net_value)
        if beats(best, rule, 1.5):
            rule = best
    return rule
