"""The distributionally robust rule of Mo, Qi & Liu (2020), and its calibration to a target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.progress import tracked
from itrshift.core.samples import Floats, Mask, Sample
from itrshift.core.worst_case import WorstCase, check_reweightings, conjugate, worst_case
from itrshift.learners.budget import within_budget
from itrshift.learners.ramp import RADII, TwoArms, fit_ramp
from itrshift.learners.ramp_solver import RampProblem, linear_scores, ramp
from itrshift.rules.policies import LinearPolicy
from itrshift.rules.rule import Rule

SIZES = tuple(range(1, 101))
_MAX_ROUNDS = 200
# In units of the mean absolute effect.
_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class RobustStep:
    """One rule on the path. Values are means of effect * d, where d is +1 if treated and else -1.

    Attributes:
        c: The size of the set of reweightings that the rule was fitted against.
        policy: The rule.
        worst_case_value: Its lowest value over those reweightings of the training rows.
        calibration_score: Its value on the target's rows.
    """

    c: float
    policy: LinearPolicy
    worst_case_value: float
    calibration_score: float


@dataclass(frozen=True, eq=False)
class RobustPath:
    """The rules for ascending c."""

    steps: tuple[RobustStep, ...]

    @property
    def best(self) -> RobustStep:
        """The step with the highest calibration score. Ties go to the smallest c."""
        return max(self.steps, key=lambda step: step.calibration_score)

    def to_frame(self, like: Rule | None = None) -> pd.DataFrame:
        """A row for each c: ``rule``, ``worst_case_value``, ``calibration_score`` and ``chosen``.

        Args:
            like: The fitted model's ``rule_``. Given it, each rule is a ``Rule`` in the same
                columns and labels, and not a bare policy.
        """
        frame = pd.DataFrame([vars(step) for step in self.steps]).set_index("c")
        rules = frame.pop("policy")
        frame.insert(0, "rule", [replace(like, policy=p) for p in rules] if like else rules)
        return frame.assign(chosen=frame.index == self.best.c)


class RobustLearner(BaseEstimator):
    """A linear rule for two arms that does best under the worst reweighting of the source.

    The reweightings are those with ``E[w] = 1`` and ``E[w^k] <= c^k``. A rule is fitted for each
    c, starting from the one before, with the radius tuned once at c = 1, where the rule is the
    standard one. The target then picks among them.

    Args:
        k: The power, above 1. ``math.inf`` bounds the weights by c.
        sizes: The values of c, each at least 1.
        target_scores: What the target's pick rests on. "fitted" uses the source's contrast model
            at the target's covariates (CTE-DR-ITR); "trial" uses the target's own randomised
            outcomes (RCT-DR-ITR).
        radii: The bounds on the standardised slopes to choose from.
        n_folds: The number of folds that choose among them.
        random_state: The seed of the folds and the starting points.

    Attributes:
        path_: The `RobustPath`.
        c_: The chosen c.
        radius_: The chosen radius.
    """

    def __init__(
        self,
        k: float = 2.0,
        sizes: Sequence[float] = SIZES,
        target_scores: str = "fitted",
        radii: Sequence[float] = RADII,
        n_folds: int = 10,
        random_state: int | None = None,
    ) -> None:
        self.k = k
        self.sizes = sizes
        self.target_scores = target_scores
        self.radii = radii
        self.n_folds = n_folds
        self.random_state = random_state

    def learn(self, train: Sample, target: Sample, budget: float | None) -> LinearPolicy:
        """Fit the path on ``train``, and return the rule that scores best on ``target``."""
        (self.path_,) = self.paths(train, [target], budget)
        self.c_ = self.path_.best.c
        return self.path_.best.policy

    def paths(
        self, train: Sample, targets: Sequence[Sample], budget: float | None = None
    ) -> list[RobustPath]:
        """The path as calibrated to each of several targets, for the price of one fit."""
        sizes = self._checked_sizes()
        with threads():
            data = TwoArms.of(train, "distributionally robust rule")
            fit = fit_ramp(data, self.radii, self.n_folds, self.random_state)
            self.radius_ = fit.radius
            problem = RobustProblem(data, self.k, fit.radius)
            # Most rules stay the best for a run of sizes, and are calibrated once for the run.
            runs: list[tuple[Floats, list[float]]] = [(fit.theta, [])]
            for c in tracked(sizes, "Robust path", len(sizes)):
                if (theta := problem.descend(runs[-1][0], c)) is not runs[-1][0]:
                    runs.append((theta, []))
                runs[-1][1].append(c)

            steps: list[list[RobustStep]] = [[] for _ in targets]
            for theta, run in runs:
                policy = data.policy(theta)
                worst = problem.worst_values(linear_scores(data.columns, theta) > 0, run)
                for path, target in zip(steps, targets, strict=True):
                    kept, values = within_budget(policy, target, budget), worst
                    if kept is not policy:
                        values = problem.worst_values(_treats(kept, train)[train.weight > 0], run)
                    score = _value(kept, target)
                    path += [RobustStep(c, kept, values[c], score) for c in run]
        return [RobustPath(tuple(path)) for path in steps]

    def _checked_sizes(self) -> list[float]:
        if self.target_scores not in ("fitted", "trial"):
            raise InputError(
                f"target_scores is {self.target_scores!r}. Choose 'fitted' or 'trial'."
            )
        sizes = np.unique(self.sizes).tolist()
        if not sizes:
            raise InputError("sizes is empty. Give one or more values of c, each at least 1.")
        for c in sizes:
            check_reweightings(c, self.k)
        return [float(c) for c in sizes]


class RobustProblem:
    """The worst-case risk of a linear score, smoothed by the ramp.

    Each row gives two losses: its effect C, with mass psi(f) / 2, and -C, with mass psi(-f) / 2.
    The score moves the masses and never the losses, so these are sorted once.
    """

    def __init__(self, data: TwoArms, k: float, radius: float) -> None:
        self.data, self.k, self.radius = data, k, radius
        losses = np.concatenate([data.effect, -data.effect])
        self._order = np.argsort(losses, kind="stable")
        self._losses = losses[self._order]

    def risk(self, theta: Floats, c: float) -> WorstCase:
        """The smoothed worst-case risk."""
        return self._worst_case(ramp(linear_scores(self.data.columns, theta)) / 2, c)

    def worst_values(self, treated: Mask, sizes: list[float]) -> dict[float, float]:
        """For each c, the unsmoothed worst-case value of treating some rows, in outcome units."""
        return {c: -self.data.scale * self._worst_case(1.0 - treated, c).risk for c in sizes}

    def descend(self, theta: Floats, c: float) -> Floats:
        """Lower the risk from a start, which is handed back itself if nothing is lower.

        At a fixed dual threshold eta, the risk rises with an ordinary ramp loss whose gains are
        (C - eta)_+^q - (-C - eta)_+^q. So solving for eta and theta in turn never raises it.
        """
        current = self.risk(theta, c)
        for _ in range(_MAX_ROUNDS):
            # At c = 1 the start is the answer. Once all the mass can be put on the largest loss,
            # the risk is flat.
            if not -np.inf < current.threshold < current.risk:
                break
            problem = RampProblem.of(self.data.columns, self._gain(current.threshold))
            _, candidate = problem.descend(theta, self.radius)
            reached = self.risk(candidate, c)
            if reached.risk > current.risk - _TOLERANCE:
                break
            theta, current = candidate, reached
        return theta

    def _gain(self, threshold: float) -> Floats:
        effect = self.data.effect
        excess = np.maximum(np.stack([effect, -effect]) - threshold, 0)
        untreated, treated = (excess / excess.max()) ** conjugate(self.k)
        return self.data.weight * (untreated - treated)

    def _worst_case(self, untreated: Floats, c: float) -> WorstCase:
        mass = self.data.weight * np.stack([untreated, 1 - untreated])
        return worst_case(self._losses, mass.ravel()[self._order], c, self.k)


def _treats(policy: LinearPolicy, sample: Sample) -> Mask:
    return policy.scores(sample.X)[:, 1] > 0


def _value(policy: LinearPolicy, sample: Sample) -> float:
    effect = sample.scores[:, 1] - sample.scores[:, 0]
    signed = np.where(_treats(policy, sample), effect, -effect)
    return float(np.average(signed, weights=sample.weight))
