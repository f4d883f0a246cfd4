"""The smoothed-ramp linear rule, with its radius chosen by cross-validation.

This is the Standard ITR of Mo, Qi & Liu (2020). With rows weighted by a density ratio it is the
LR-ITR of Liang & Zhao (2021), and with retargeting weights it is Kallus's (2020) rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from sklearn.base import BaseEstimator

from itrshift.core.errors import InputError
from itrshift.core.folds import assign_folds
from itrshift.core.parallel import thread_map, threads
from itrshift.core.samples import Floats, Ints, Sample
from itrshift.core.seeds import generator
from itrshift.learners.budget import within_budget
from itrshift.learners.design import Design, unit_rewards, unit_weights
from itrshift.learners.ramp_solver import RampProblem, linear_scores
from itrshift.rules.policies import LinearPolicy

RADII = (0.1, 0.5, 1.0, 2.0, 4.0)
# Folds and starts are explored on at most this many rows. The last descent uses them all.
_SEARCH_ROWS = 50_000
_SEARCH_TOLERANCE = 1e-4
_FINAL_STARTS = 30


@dataclass(frozen=True, eq=False)
class TwoArms:
    """A two-arm sample, free of units, without the rows that weigh nothing.

    Attributes:
        design: The map from features to columns.
        columns: The design matrix transposed, (q, n).
        effect: The gain from treatment, (n,). Times ``scale``, it is in the outcome's units.
        scale: See ``effect``.
        weight: Row weights with mean 1, (n,).
        groups: Cluster codes, (n,), or None.
    """

    design: Design
    columns: Floats
    effect: Floats
    scale: float
    weight: Floats
    groups: Ints | None

    @classmethod
    def of(cls, sample: Sample, method: str) -> "TwoArms":
        """Prepare a sample, refusing one that ``method`` cannot learn from."""
        if (n_arms := sample.scores.shape[1]) != 2:
            raise InputError(
                f"The {method} is defined for two arms, and this study has {n_arms}. "
                "Keep two of them, or use the method 'auto'."
            )
        if not (counted := sample.weight > 0).any():
            raise InputError(
                "Every training row has weight 0, so there is nothing to learn from. "
                "Check that the target overlaps the source."
            )
        sample = sample if counted.all() else sample.take(counted)
        design = Design.of(sample)
        rewards, scale = unit_rewards(sample)
        columns = np.ascontiguousarray(design(sample.X).T)
        weight = unit_weights(sample.weight)
        return cls(design, columns, rewards[:, 1], scale, weight, sample.groups)

    def policy(self, theta: Floats) -> LinearPolicy:
        """A solution in the user's units."""
        return self.design.policy(float(theta[0]), theta[1:])


@dataclass(frozen=True, eq=False)
class RampFit:
    """A solution, and the evidence for its radius.

    Attributes:
        theta: The intercept, then the slopes on standardised columns, (q + 1,).
        radius: The chosen bound on the slopes' length.
        cv_scores: Held-out mean of weight * effect * sign(f), (radii, folds), radii ascending.
            It has no columns where there was nothing to choose, or too few rows to choose with.
    """

    theta: Floats
    radius: float
    cv_scores: Floats


class RampLearner(BaseEstimator):
    """A linear rule for two arms that minimises ``sum_i w_i C_i (psi(b0 + x_i'b) - 1)``.

    C is the effect of treatment, psi the smoothed ramp, and x the standardised covariates. The
    length of b is bounded by the smallest radius whose cross-validated value is within one
    standard error of the best.

    Args:
        radii: The bounds to choose from.
        n_folds: The number of folds. Clusters stay whole.
        train_scores: "fitted" takes C from the contrast model, as the papers do;
            "doubly-robust" corrects it with each row's own outcome.
        random_state: The seed of the folds and the starting points.

    Attributes:
        radius_: The chosen radius.
        cv_scores_: Held-out value in the outcome's units, (radii, folds), radii ascending.
    """

    def __init__(
        self,
        radii: Sequence[float] = RADII,
        n_folds: int = 10,
        train_scores: str = "fitted",
        random_state: int | None = None,
    ) -> None:
        self.radii = radii
        self.n_folds = n_folds
        self.train_scores = train_scores
        self.random_state = random_state

    def learn(self, train: Sample, target: Sample, budget: float | None) -> LinearPolicy:
        """Fit on ``train``; ``target`` matters only under a budget, which moves the intercept."""
        if self.train_scores not in ("fitted", "doubly-robust"):
            raise InputError(
                f"train_scores is {self.train_scores!r}. Choose 'fitted' or 'doubly-robust'."
            )
        with threads():
            data = TwoArms.of(train, "smoothed-ramp rule")
            fit = fit_ramp(data, self.radii, self.n_folds, self.random_state)
        self.radius_, self.cv_scores_ = fit.radius, data.scale * fit.cv_scores
        return within_budget(data.policy(fit.theta), target, budget)


def fit_ramp(data: TwoArms, radii: Sequence[float], n_folds: int, seed: int | None) -> RampFit:
    """Choose the radius, then search from many starts for the lowest loss on all the rows."""
    grid = _checked_radii(radii, n_folds)
    gain = data.weight * data.effect
    rng = generator(seed, "ramp")
    fold = assign_folds(len(gain), n_folds, rng, groups=data.groups)
    rows, search_gain = _search_rows(gain, rng)
    search_columns = np.ascontiguousarray(data.columns[:, rows])

    def try_fold(held: int) -> tuple[list[Floats], list[float]]:
        problem = RampProblem.of(search_columns, np.where(fold[rows] == held, 0.0, search_gain))
        thetas = _along_radii(problem, grid, generator(seed, "ramp fold", held))
        columns, held_gain = data.columns[:, fold == held], gain[fold == held]
        signs = [np.sign(linear_scores(columns, theta)) for theta in thetas]
        return thetas, [float(np.mean(held_gain * sign)) for sign in signs]

    n_used = int(fold.max()) + 1
    tried = thread_map(try_fold, range(n_used)) if len(grid) > 1 and n_used > 1 else []
    scores = np.array([values for _, values in tried]).reshape(-1, len(grid)).T
    chosen = one_standard_error_choice(scores) if tried else len(grid) // 2
    radius = float(grid[chosen])

    search = RampProblem.of(search_columns, search_gain)
    starts = [thetas[chosen] for thetas, _ in tried] + _starts(search, radius, _FINAL_STARTS, rng)
    minima = thread_map(lambda start: search.descend(start, radius, _SEARCH_TOLERANCE)[1], starts)
    whole = RampProblem.of(data.columns, gain)
    _, theta = whole.best_of([min(minima, key=whole.loss)], radius)
    return RampFit(theta, radius, scores)


def one_standard_error_choice(scores: Floats) -> int:
    """The first row of (candidates, folds) whose mean is within a standard error of the best."""
    means = scores.mean(axis=1)
    error = scores[means.argmax()].std(ddof=1) / np.sqrt(scores.shape[1])
    return int(np.argmax(means >= means.max() - error))


def _along_radii(problem: RampProblem, radii: Floats, rng: np.random.Generator) -> list[Floats]:
    """A solution at each ascending radius. Starts are ranked by training loss, so none leaks."""
    thetas: list[Floats] = []
    for radius in radii:
        starts = thetas[-1:] + _starts(problem, radius, 2, rng)
        thetas.append(problem.best_of(starts, radius, _SEARCH_TOLERANCE)[1])
    return thetas


def _starts(
    problem: RampProblem, radius: float, count: int, rng: np.random.Generator
) -> list[Floats]:
    """The origin, and random boundaries through rows that matter, with the better side treated."""
    columns, gain = problem.columns, problem.gain
    starts: list[Floats] = [np.zeros(len(columns) + 1)]
    if len(columns) == 0 or not gain.any():
        return starts
    slopes = rng.standard_normal((count - 1, len(columns)))
    slopes *= radius / np.linalg.norm(slopes, axis=1, keepdims=True)
    for slope, row in zip(slopes, rng.choice(np.flatnonzero(gain), count - 1), strict=True):
        theta = np.append(-slope @ columns[:, row], slope)
        starts.append(theta if gain @ np.sign(linear_scores(columns, theta)) > 0 else -theta)
    return starts


def _search_rows(gain: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """A sample of rows, favouring large gains, and gains that make its loss unbiased."""
    if len(gain) <= _SEARCH_ROWS or not gain.any():
        return np.arange(len(gain)), gain
    chance = np.minimum(_SEARCH_ROWS * np.abs(gain) / np.abs(gain).sum(), 1)
    rows = np.flatnonzero(rng.random(len(gain)) < chance)
    return rows, gain[rows] / chance[rows]


def _checked_radii(radii: Sequence[float], n_folds: int) -> Floats:
    if not (isinstance(n_folds, Integral) and n_folds >= 2):
        raise InputError(f"n_folds is {n_folds!r}. Give a whole number of at least 2.")
    grid = np.unique(radii)
    if grid.dtype.kind not in "iuf" or not (len(grid) and grid[0] > 0 and grid[-1] < np.inf):
        raise InputError(f"radii is {radii!r}. Give one or more finite numbers above 0.")
    return grid.astype(float)
