"""The member for smooth interactions: a Gaussian process with a relevance for each covariate.

The outcome is ``f(x) + code(arm) . g(x)``. The baseline f and the effects g have kernels of their
own, so the effects can be simpler than the baseline, or depend on other covariates.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize

from itrshift.contrast.members.kernels import (
    Kernel,
    design,
    evidence,
    posterior_precision,
    prior_precision,
)
from itrshift.contrast.members.member import Member
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints, Trial
from itrshift.scores.additive import N_FOLDS, Additive
from itrshift.scores.basis import Basis
from itrshift.scores.folded import Folded, chunks

# Inducing points for the baseline, and for the effects of all arms together.
_TUNING_POINTS = (64, 40)
_FINAL_POINTS = (200, 100)
_MOST_CURVED = 12
_ALL_INPUTS_UP_TO = 30
_MOST_STRAIGHT = 60
_EVALUATIONS = 30
# Below this relevance a covariate is as good as absent, and the prior stops charging for it.
_SLIGHT = 0.05


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """A posterior mean.

    Attributes:
        basis: Its lines are the inputs: covariates that are scaled, bounded and never missing.
        baseline: The kernel of f.
        effect: The kernel of g.
        codes: The arm codes, (K, K).
        coefficients: One for each column of the design.
    """

    basis: Basis
    baseline: Kernel
    effect: Kernel
    codes: Floats
    coefficients: Floats

    def __call__(self, Z: Floats) -> Floats:
        """The mean under each arm, (n, K)."""
        level, effects = np.split(self.coefficients, [self.baseline.width])
        by_arm = effects.reshape(len(self.codes) - 1, -1).T @ self.codes[1:]

        def predict(rows: Ints) -> Floats:
            inputs = _inputs(self.basis, Z[rows])
            common = self.baseline.features(inputs) @ level
            return common[:, None] + self.effect.features(inputs) @ by_arm

        return np.vstack(thread_map(predict, chunks(np.arange(len(Z)), self.width)))

    @property
    def width(self) -> int:
        """The most numbers held for one row."""
        return 2 * max(len(self.coefficients), len(self.basis.order))


def fit_gaussian_process(data: Folded, guide: Additive) -> Member:
    """Tune the kernels on the pilot sample, then fit on all rows with more inducing points.

    Args:
        data: The rows.
        guide: An additive fit, which shortlists the inputs and gives their first relevances.
    """
    basis, codes, trial, pilot = data.basis, guide.codes, data.trial, data.pilot()
    inputs = _inputs(basis, pilot.X)
    kernels = _covering(_first_kernels(guide), inputs, _TUNING_POINTS, trial.n_arms)
    kernels = _tuned(kernels, inputs, codes[:, pilot.arm], pilot)
    baseline, effect = _covering(kernels, inputs, _FINAL_POINTS, trial.n_arms)
    prior = prior_precision(baseline, effect, trial.n_arms)
    model = GaussianProcess(basis, baseline, effect, codes, np.zeros(len(prior)))

    def moments(fold: Ints) -> Floats:
        products = np.zeros((len(prior), len(prior) + 1))
        for rows in chunks(fold, model.width):
            root = np.sqrt(trial.weight[rows])
            own = codes[:, trial.arm[rows]] * root
            matrix = design(baseline, effect, _inputs(basis, trial.X[rows]), own)
            products[:, :-1] += matrix.T @ matrix
            products[:, -1] += (root * trial.y[rows]) @ matrix
        return products

    def solved(products: Floats) -> GaussianProcess:
        factor = cho_factor(posterior_precision(products[:, :-1], prior))
        return replace(model, coefficients=cho_solve(factor, products[:, -1]))

    folds = data.folds(N_FOLDS)
    parts = np.array(thread_map(moments, folds))
    held_out = np.empty((len(trial), trial.n_arms))

    def predict(fold: int) -> None:
        # Summed afresh, since the whole less this part can lose a weak feature to rounding.
        others = np.sum(parts, axis=0, where=(np.arange(len(folds)) != fold)[:, None, None])
        held_out[folds[fold]] = solved(others)(trial.X[folds[fold]])

    thread_map(predict, range(len(folds)))
    n_tuned = [2 + int(sum(kernel.relevance > 2 * _SLIGHT)) for kernel in (baseline, effect)]
    return Member(solved(parts.sum(axis=0)), held_out, (sum(n_tuned), n_tuned[1]))


def _inputs(basis: Basis, Z: Floats) -> Floats:
    return basis(Z)[basis.lines].T.astype(np.float64)


def _first_kernels(guide: Additive) -> list[Kernel]:
    """Start each relevance from how much of the additive fit bends along its input."""
    terms, order = guide.terms, guide.terms.basis.order
    left, right, contrast = terms.factors
    line_of = np.maximum.accumulate(np.where(order == 0, np.arange(len(order)), 0))
    variance = guide.coefficients**2 * np.where((order[left] > 0) | (right > 0), 1, 0.2)
    baseline, effect = (
        sum(np.bincount(owner, variance * side, len(order)) for owner in (line_of[left], right))
        for side in (contrast == 0, contrast > 0)
    )
    lines = terms.basis.lines
    importance = np.array([[1, 0.5], [0.1, 1]]) @ np.array([baseline, effect])[:, lines] + 1e-12
    straight = np.argsort(-importance[0], kind="stable")
    if len(lines) > _ALL_INPUTS_UP_TO:
        # Filling the list with the luckiest of the rest would flatter the held-out loss.
        likely = guide.inclusion > 0.5
        shown = np.isin(lines[straight], [line_of[terms.left[likely]], terms.right[likely]])
        straight = straight[shown | (np.arange(len(shown)) == 0)][:_MOST_STRAIGHT]
    kernels = []
    for own, amplitudes in zip(importance, [(1, 0.1), (0.5, 0.05)], strict=True):
        curved = straight[np.argsort(-own[straight], kind="stable")[:_MOST_CURVED]]
        relevance = 0.12 + 0.5 * np.sqrt(own[curved] / own.max())
        kernels.append(Kernel(curved, straight, np.log(np.r_[relevance, amplitudes]), np.zeros(0)))
    kernels[1] = replace(kernels[1], straight=straight[: 4 * _MOST_STRAIGHT // terms.n_arms])
    return kernels


def _covering(
    kernels: list[Kernel], inputs: Floats, n_points: tuple[int, int], n_arms: int
) -> list[Kernel]:
    for_each_contrast = max(int(n_points[1] / (n_arms - 1) ** 0.6), 4)
    return [
        kernels[0].covering(inputs, n_points[0]),
        kernels[1].covering(inputs, for_each_contrast),
    ]


def _tuned(kernels: list[Kernel], inputs: Floats, codes: Floats, pilot: Trial) -> list[Kernel]:
    """Maximise the evidence times a prior that favours few relevant inputs."""
    start = np.array([kernel.parameters for kernel in kernels])
    is_relevance = np.tile(np.arange(start.shape[1]) < start.shape[1] - 2, 2)
    root = np.sqrt(pilot.weight)
    y = root * (pilot.y - np.average(pilot.y, weights=pilot.weight))

    def having(point: Floats) -> list[Kernel]:
        halves = zip(kernels, np.split(point, 2), strict=True)
        return [replace(kernel, parameters=half) for kernel, half in halves]

    def objective(point: Floats) -> tuple[float, Floats]:
        baseline, effect = having(point)
        value, gradient = evidence(baseline, effect, inputs, codes * root, y)
        size, moved = np.exp(2 * point) / _SLIGHT**2, point - start.ravel()
        charge = np.where(is_relevance, np.log1p(size) / 2, moved**2 / 8)
        return value + charge.sum(), gradient + np.where(is_relevance, size / (1 + size), moved / 4)

    found = minimize(
        objective,
        start.ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=[(-6, 1.5 if relevance else 5) for relevance in is_relevance],
        options={"maxfun": _EVALUATIONS, "maxcor": 20, "ftol": 0.03 / len(y)},
    )
    return having(found.x)
