"""Least squares on the rewards: the best rule when they are linear, and a guide when not."""

import numpy as np

from itrshift.core.samples import Floats, Ints
from itrshift.learners.linear_problem import Problem

_BINS = 8


def regression(problem: Problem, terms: Ints) -> Floats:
    """The rule whose scores are the weighted least-squares fit on some covariates."""
    used, totals = problem.columns_of(terms), problem.reward.sum(axis=1)
    cross = problem.columns[used] @ problem.reward.T - np.outer(problem.mean[used], totals)
    gram = problem.covariance[np.ix_(used, used)] + 1e-8 * np.eye(len(used))
    coefficients = np.zeros((1 + len(problem.columns), len(totals)))
    coefficients[1 + used] = np.linalg.solve(gram, cross)
    coefficients[0] = totals - problem.mean @ coefficients[1:]
    # Slopes this small are the rounding error of constant rewards.
    coefficients[1:][np.abs(coefficients[1:]) < 1e-7 * np.abs(totals).max()] = 0
    return coefficients


def forward_selection(problem: Problem, most: int) -> Ints:
    """At most ``most`` covariates, in the order in which stepwise regression takes them.

    It keeps the number that is best by an extended BIC, on the effective number of rows.
    """
    outcome = _centred(problem.reward / problem.share, problem.share)
    cross = (outcome * problem.share) @ problem.columns.T
    total = unexplained = float(np.sum(outcome**2 @ problem.share))
    variance = problem.covariance.diagonal().copy()
    n_columns, n_others = len(variance), len(outcome) - 1
    basis = np.zeros((min(n_columns, int(problem.size / 2)), n_columns))
    terms: dict[int, None] = {}
    best, best_score, score = 0, 0.0, 0.0
    for step in range(len(basis) if total > 1e-12 else 0):
        gain = np.where(variance > 1e-6, np.sum(cross**2, axis=0) / np.maximum(variance, 1e-6), 0)
        if len(terms) == most:
            gain *= np.isin(problem.covariate_of, list(terms))
        column = int(gain.argmax())
        if gain[column] <= 1e-5 * total:
            break
        remaining = max(unexplained - gain[column], 1e-12 * total)
        score += n_others * (problem.size - step - 2) * np.log(unexplained / remaining)
        score -= 2 * n_others + 2 + 2 * np.log(n_columns / (step + 1))
        terms[int(problem.covariate_of[column])] = None
        if score > best_score:
            best, best_score = len(terms), score
        root = np.sqrt(variance[column])
        basis[step] = (problem.covariance[column] - basis[:step, column] @ basis[:step]) / root
        cross -= np.outer(cross[:, column] / root, basis[step])
        variance -= basis[step] ** 2
        unexplained = remaining
    return np.array(list(terms)[:best], dtype=np.intp)


def by_relevance(problem: Problem, linear_terms: Ints) -> Ints:
    """All covariates, first those whose bins explain most of the rewards, in any shape.

    The size of the regression's residual counts too: that is how an interaction shows.
    """
    outcome = _centred(problem.reward / problem.share, problem.share)
    residual = outcome
    if len(linear_terms):
        fitted = problem.scores(regression(problem, linear_terms))
        residual = outcome - _centred(fitted, problem.share)
    spread = np.abs(residual).sum(axis=0)
    signals = np.vstack([outcome, spread - spread @ problem.share]) * problem.share
    relevance = np.zeros(problem.n_covariates)
    for column, covariate in zip(problem.columns, problem.covariate_of, strict=True):
        bins = np.clip(1.5 * column + _BINS / 2, 0, _BINS - 1).astype(np.intp)
        mass = np.bincount(bins, problem.share) + 1 / problem.size
        explained = sum(np.sum(np.bincount(bins, signal) ** 2 / mass) for signal in signals)
        relevance[covariate] = max(relevance[covariate], explained)
    return np.argsort(-relevance, kind="stable")


def _centred(values: Floats, share: Floats) -> Floats:
    """Take off each row's mean over the arms, then each arm's mean over the rows."""
    values = values - values.mean(axis=0)
    return values - (values @ share)[:, None]
