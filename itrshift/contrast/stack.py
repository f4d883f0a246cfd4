"""The default contrast model."""

from dataclasses import replace

import numpy as np

from itrshift.contrast.base import ContrastModel
from itrshift.core.canonical import Canonical, canonical_outcome, rounded
from itrshift.core.folds import by_first_appearance
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Trial
from itrshift.core.seeds import generator
from itrshift.scores.additive import fit_additive
from itrshift.scores.links import Link


class StackedContrast(ContrastModel):
    """Several outcome models, combined on their held-out loss."""

    def __init__(self, random_state: int | None = None, n_jobs: int | None = None) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> Floats:
        """Fit, and return held-out arm means at the training rows, (n, K)."""
        with threads(self.n_jobs):
            self.canonical_ = Canonical.of(trial.X)
            self.range_ = trial.y.min(), trial.y.max()
            y, self.centre_, self.scale_ = canonical_outcome(trial.y)
            codes = by_first_appearance(np.r_[trial.arm, np.arange(trial.n_arms)])
            arm, self.code_of_arm_ = codes[: len(trial)], codes[len(trial) :]
            weight = rounded(trial.weight / trial.weight.mean())
            plain = replace(trial, X=self.canonical_(trial.X), y=y, arm=arm, weight=weight)
            self.model_, held_out = fit_additive(plain, Link(), generator(self.random_state))
            return self._in_units(held_out)

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K)."""
        with threads(self.n_jobs):
            return self._in_units(self.model_(self.canonical_(X)))

    def _in_units(self, means: Floats) -> Floats:
        return np.clip(self.centre_ + self.scale_ * means[:, self.code_of_arm_], *self.range_)
