"""A fitted contrast model's arm means, honest at its own training rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from itrshift.core.errors import InputError
from itrshift.core.folds import assign_folds
from itrshift.core.lazy import on_first_use
from itrshift.core.parallel import worker_map
from itrshift.core.protocols import OutcomeModel
from itrshift.core.samples import Floats, Rows, Trial
from itrshift.core.seeds import child_seed, generator
from itrshift.data.study import Study
from itrshift.scores.projection import Projection

N_FOLDS = 5


def fresh(part: Any, seed: int) -> Any:
    """An unfitted copy of a part, with every ``random_state`` left as None set from the seed."""
    copy = clone(part, safe=False)
    if hasattr(copy, "get_params"):
        unset = [
            name
            for name, value in copy.get_params().items()
            if name.rpartition("__")[2] == "random_state" and value is None
        ]
        copy.set_params(**dict.fromkeys(unset, seed))
    return copy


@dataclass(frozen=True, eq=False)
class ArmMeans:
    """One contrast model on one study. Nothing is fitted before it is asked for.

    Attributes:
        contrast: The unfitted model.
        study: The study.
        focus: How much each source row resembles the target, or None.
        seed: The seed.
    """

    contrast: OutcomeModel
    study: Study
    focus: Floats | None
    seed: int

    @property
    def model(self) -> OutcomeModel:
        """The model fitted on every source row that has an outcome."""
        return self._on_all_rows[0]

    @on_first_use
    def source(self) -> Floats:
        """Arm means at the source rows, (n, K), none fitted with its own outcome."""
        source = self.study.source
        recorded = ~np.isnan(source.y)
        model, held_out = self._on_all_rows
        means = np.empty((len(source), source.n_arms))
        means[recorded] = self._cross_fitted() if held_out is None else held_out
        if not recorded.all():
            means[~recorded] = model.arm_means(source.X[~recorded])
        return means

    @on_first_use
    def target(self) -> Floats:
        """Arm means at the target rows, (m, K); at the source rows if there are none."""
        target = self.study.target
        return self.given_shared(target.X) if isinstance(target, Rows) else self.source

    def given_shared(self, X: Floats) -> Floats:
        """Arm means given only the features that the target has."""
        if self.study.shared == self.study.schema:
            return self.model.arm_means(X)
        return self._projection.predict(X)

    @on_first_use
    def _projection(self) -> Projection:
        source = self.study.source
        rows = Rows(X=self.study.shared_X, weight=source.weight, groups=source.groups)
        return Projection.fit(rows, self.source, self.seed)

    @on_first_use
    def _on_all_rows(self) -> tuple[OutcomeModel, Floats | None]:
        return self._fit(~np.isnan(self.study.source.y))

    def _fit(self, rows: Any) -> tuple[OutcomeModel, Floats | None]:
        model = fresh(self.contrast, child_seed(self.seed, "contrast"))
        focus = None if self.focus is None else self.focus[rows]
        return model, model.fit_trial(self.study.source.take(rows), focus)

    def _cross_fitted(self) -> Floats:
        recorded = np.flatnonzero(~np.isnan(self.study.source.y))
        trial: Trial = self.study.source.take(recorded)
        rng = generator(self.seed, "contrast folds")
        fold = assign_folds(len(trial), N_FOLDS, rng, groups=trial.groups, balance=trial.arm)

        if any(len(np.unique(fold[trial.arm == code])) < 2 for code in range(trial.n_arms)):
            raise InputError(
                "An arm has outcomes in too few clusters to cross-fit the contrast model: its "
                "effect cannot be told from theirs. Check the clusters, or leave the arm out."
            )

        def predict_fold(k: int) -> Floats:
            return self._fit(recorded[fold != k])[0].arm_means(trial.X[fold == k])

        means = np.empty((len(trial), trial.n_arms))
        means[np.argsort(fold, kind="stable")] = np.vstack(
            worker_map(predict_fold, np.unique(fold))
        )
        return means
