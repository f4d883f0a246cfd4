"""The default contrast model: several kinds of outcome model, blended on their held-out loss."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from itrshift.contrast.base import ContrastModel
from itrshift.contrast.members.assembly import PARTS, fit_blend
from itrshift.contrast.members.outcome import Outcome
from itrshift.core.canonical import Canonical, rounded
from itrshift.core.errors import InputError, suggestion
from itrshift.core.folds import by_first_appearance
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Trial
from itrshift.core.seeds import child_seed
from itrshift.scores.folded import Folded
from itrshift.scores.propensity import assigned_by_covariates, estimate_propensity


class StackedContrast(ContrastModel):
    """A blend of sparse additive models, a Gaussian process and Bayesian trees. It needs no tuning.

    The baseline and the effects get separate blends. The baseline's is judged on the held-out
    error of the outcome, and the effects' on the held-out R-loss, which allows for confounding.
    Both losses lean toward the target as far as the number of rows affords.

    Args:
        without: Parts to leave out, to save time or to see what they add: "linked", "by-arm",
            "gaussian-process", "trees", "refitted", "noise-weights" or "clipping".
        random_state: Fixes the folds and the trees.
        n_jobs: Threads; None is all that are available. It never changes a result.

    Attributes:
        weights_: By member, its weight in the baseline and its weight in the effects.
    """

    def __init__(
        self,
        *,
        without: Collection[str] = (),
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.without = without
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> Floats:
        """Fit, and return held-out arm means at the training rows, (n, K)."""
        parts, seed = self._parts(), child_seed(self.random_state, "stack")
        with threads(self.n_jobs):
            plain = self._plain(assigned_by_covariates(trial, seed), seed)
            data = Folded.of(plain, plain.arm, seed)
            self.blend_, held_out = fit_blend(data, self.outcome_, parts, focus)
        self.weights_ = self.blend_.weights
        return self._in_units(held_out)

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K)."""
        with threads(self.n_jobs):
            return self._in_units(self.blend_(self.canonical_(X)))

    def _parts(self) -> set[str]:
        without = [self.without] if isinstance(self.without, str) else list(self.without)
        for name in without:
            if name not in PARTS:
                raise InputError(f"`without` names no part {name!r}. {suggestion(name, PARTS)}")
        return set(PARTS) - set(without)

    def _plain(self, trial: Trial, seed: int) -> Trial:
        """The trial free of units, column order and arm labels, with its propensity."""
        counted = trial.weight > 0
        if not counted.any():
            raise InputError("Every row with an outcome has weight 0. Give some rows a weight.")
        self.canonical_ = Canonical.of(trial.X if counted.all() else trial.X[counted])
        self.outcome_ = Outcome.of(trial.y[counted])
        codes = by_first_appearance(np.r_[trial.arm, np.arange(trial.n_arms)])
        arm, self.code_of_arm_ = np.split(codes, [len(trial)])
        plain = Trial(
            X=self.canonical_(trial.X),
            y=self.outcome_.plain(np.where(counted, trial.y, self.outcome_.origin)),
            weight=rounded(trial.weight / trial.weight[counted].mean()),
            groups=trial.groups,
            arm=arm,
            n_arms=trial.n_arms,
        )
        if trial.propensity is None:
            return replace(plain, propensity=estimate_propensity(plain, seed).held_out)
        return replace(
            plain, propensity=rounded(trial.propensity[:, np.argsort(self.code_of_arm_)])
        )

    def _in_units(self, means: Floats) -> Floats:
        return self.outcome_.in_units(means[:, self.code_of_arm_])
