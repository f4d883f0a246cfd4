"""A sparse Bayesian additive model: lines, curves and products, in a baseline and in effects.

    link(E[y | x, arm]) = sum of terms f(x) + sum of terms g(x) . code(arm)

It is fitted by Newton steps on the likelihood, each solved under the prior of ``shrinkage``. A term
is weighed by the sandwich variance of its score, so that clusters, row weights and a few huge
outcomes are not mistaken for evidence.
"""

from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np
from scipy.linalg import helmert
from scipy.sparse import csr_array

from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints, Trial
from itrshift.scores.basis import Basis
from itrshift.scores.folded import N_BUNDLES, Folded, chunks
from itrshift.scores.links import Link
from itrshift.scores.shrinkage import Quadratic, Shrinkage
from itrshift.scores.terms import Terms

N_FOLDS = 10
_MOST_STEPS = 12
_MOST_HALVINGS = 8


@dataclass(frozen=True, eq=False)
class Additive:
    """A fitted model.

    Attributes:
        terms: The terms.
        link: From the sum of terms to the mean.
        codes: A 1 and the centred contrasts of each arm, (K, K), arms in columns.
        coefficients: One for each design column.
        inclusion: Each term's posterior probability.
    """

    terms: Terms
    link: Link
    codes: Floats
    coefficients: Floats
    inclusion: Floats

    def __call__(self, Z: Floats) -> Floats:
        """The mean under each arm, (n, K)."""
        by_arm = self.coefficients[:, None] * self.codes[self.terms.factors[2]]

        def predict(rows: Ints) -> Floats:
            return self.terms.design(self.terms.basis(Z[rows])).T @ by_arm.astype(np.float32)

        sums = np.vstack(thread_map(predict, chunks(np.arange(len(Z)), self.terms.width)))
        return self.link.mean(sums.astype(np.float64))


def fit_additive(data: Folded, link: Link) -> tuple[Additive, Floats]:
    """Choose terms on the pilot sample, and take the last step on every row.

    Returns:
        The model, and its held-out arm means, (n, K). Each fold's terms are selected and shrunk
        anew, from the Hessian of the other folds.
    """
    trial, folds = data.trial, data.folds(N_FOLDS)
    rough, dispersion = _fit_pilot(data.pilot(), data.basis, link)
    terms, around = rough.terms, rough.coefficients

    def summarise(fold: Ints) -> tuple[Floats, Floats]:
        totals = np.zeros((N_BUNDLES, len(around)))
        hessian = np.zeros((len(around), len(around)), dtype=np.float32)
        for rows in chunks(fold[trial.weight[fold] > 0], terms.width):
            part = trial.take(rows)
            design = terms.design(terms.basis(part.X), rough.codes[:, part.arm])
            more_totals, more_hessian = _derivatives(rough, design, part)
            totals += more_totals
            hessian += more_hessian
        return totals, hessian

    parts = thread_map(summarise, folds)
    totals, hessian = (reduce(np.add, each) for each in zip(*parts, strict=True))
    whole = Quadratic(around, totals.sum(axis=0), hessian)
    prior = Shrinkage(terms, whole, _noise(terms, totals, hessian, dispersion))
    model = replace(rough, coefficients=prior.solve(whole, learn=True), inclusion=prior.inclusion)
    held_out = np.empty((len(trial), trial.n_arms))

    def predict(k: int) -> None:
        rows, (own_totals, own_hessian) = folds[k], parts[k]
        others = Quadratic(around, whole.gradient - own_totals.sum(axis=0), hessian - own_hessian)
        held_out[rows] = replace(model, coefficients=prior.solve(others))(trial.X[rows])

    thread_map(predict, range(len(folds)))
    return model, held_out


def arm_codes(trial: Trial) -> Floats:
    """A row of ones over K - 1 contrasts that treat all arms alike and average zero; (K, K)."""
    contrasts = helmert(trial.n_arms) * np.sqrt(trial.n_arms)
    share = np.bincount(trial.arm, trial.weight, trial.n_arms) / trial.weight.sum()
    centred = contrasts - (contrasts @ share)[:, None]
    return np.vstack([np.ones(trial.n_arms), centred]).astype(np.float32)


def _fit_pilot(trial: Trial, basis: Basis, link: Link) -> tuple[Additive, float]:
    """Alternate screening and Newton steps. Also returns the dispersion."""
    expanded = basis(trial.X)
    terms = Terms.none(basis, trial.n_arms)
    start = np.zeros(trial.n_arms)
    start[0] = link.start(float(np.average(trial.y, weights=trial.weight)))
    model = Additive(terms, link, arm_codes(trial), start, np.zeros(0))
    codes = model.codes[:, trial.arm]
    sums, freedom = np.full(len(trial), start[0]), 1.0
    loss = link.deviance(sums, trial)

    def expand(model: Additive, rows: Ints) -> tuple[Floats, Floats, Floats]:
        run = slice(rows[0], rows[-1] + 1)
        design = model.terms.design(expanded[:, run], codes[:, run])
        return design, *_derivatives(model, design, trial.take(run))

    for step in range(_MOST_STEPS):
        dispersion = link.dispersion(loss, len(trial) - freedom)
        scores = trial.weight * link.derivatives(sums, trial.y)[0]
        n_kinds = 1 if step < link.steps_with_lines_only else 3
        terms = model.terms.screened(model.inclusion > 0.2, expanded, scores * codes, n_kinds)
        before = terms.carry(model.coefficients, model.terms)
        model = replace(model, terms=terms, link=link, coefficients=before)
        blocks = chunks(np.arange(len(trial)), terms.width)
        designs, *parts = zip(*thread_map(partial(expand, model), blocks), strict=True)
        totals, hessian = (reduce(np.add, each) for each in parts)
        likelihood = Quadratic(before, totals.sum(axis=0), hessian)
        prior = Shrinkage(terms, likelihood, _noise(terms, totals, hessian, dispersion))
        after = prior.solve(likelihood, learn=True)
        for _ in range(_MOST_HALVINGS):
            sums = np.concatenate([after.astype(np.float32) @ d for d in designs], dtype=np.float64)
            if link.deviance(sums, trial) <= loss + (freedom + 1) * dispersion:
                break
            after = (before + after) / 2
        link = link.refitted(sums, trial)
        model = replace(model, link=link, coefficients=after, inclusion=prior.inclusion)
        freedom = prior.freedom
        earlier, loss = loss, link.deviance(sums, trial)
        if (
            step > link.steps_with_lines_only
            and earlier - loss < max(4, 0.01 * len(trial)) * dispersion
        ):
            break
    return model, link.dispersion(loss, len(trial) - freedom)


def _derivatives(model: Additive, design: Floats, trial: Trial) -> tuple[Floats, Floats]:
    """The gradient from each bundle, (bundles, columns), and the Hessian."""
    sums = (model.coefficients.astype(np.float32) @ design).astype(np.float64)
    score, curvature = model.link.derivatives(sums, trial.y)
    entries = (trial.weight * score).astype(np.float32), (trial.groups, np.arange(len(trial)))
    totals = csr_array(entries, shape=(N_BUNDLES, len(trial))) @ design.T
    scaled = design * np.sqrt(trial.weight * curvature).astype(np.float32)
    return totals.astype(np.float64), scaled @ scaled.T


def _noise(terms: Terms, totals: Floats, hessian: Floats, dispersion: float) -> Floats:
    """Each term's score variance over its information.

    A term with few rows can show none by chance, so none gets less than is typical.
    """
    starts = terms.bounds[:-1]
    sandwich = np.add.reduceat(len(totals) * totals.var(axis=0), starts)
    ratio = sandwich / (np.add.reduceat(hessian.diagonal(), starts) + 1e-12)
    return np.maximum(ratio, max(np.median(np.r_[ratio, dispersion]), dispersion))
