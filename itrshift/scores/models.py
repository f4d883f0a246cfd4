"""The fitted models of one study, each fitted once however many methods ask for it."""

import copy
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.protocols import OutcomeModel
from itrshift.core.samples import Floats, Mask, Moments, Rows, Trial
from itrshift.core.seeds import child_seed
from itrshift.data.study import Study, with_outcomes
from itrshift.scores.arm_means import ArmMeans
from itrshift.scores.doubly_robust import Chances, Selection, doubly_robust_scores
from itrshift.scores.shift import Shift

Value = TypeVar("Value")


class Models:
    """A study and its models, fitted on first use.

    Attributes:
        study: The study, with any censored follow-up replaced by an uncensored stand-in.
        seed: The seed of every model.
        contrast: The contrast model in use, unfitted.
    """

    def __init__(self, study: Study, seed: int = 0, contrast: OutcomeModel | None = None) -> None:
        self.study = uncensored(study, seed)
        self.seed = seed
        self.contrast = contrast
        self._fitted: dict[Hashable, tuple[Any, Any]] = {}

    def using(self, contrast: OutcomeModel) -> "Models":
        """The same fitted models, with another contrast in use."""
        view = copy.copy(self)
        view.contrast = contrast
        return view

    def take(self, source_rows: Mask, target_rows: Mask | None) -> "Models":
        """Unfitted models for some of the rows, such as a training fold."""
        part = Models(self.study.take(source_rows, target_rows), self.seed, self.contrast)
        if isinstance(self.study.target, Moments):
            # Balancing sees no outcomes, and a part of the rows might not be able to balance.
            part.once("balance", lambda: self.density_ratio[source_rows])
        return part

    def once(self, part: Any, fit: Callable[[], Value]) -> Value:
        """Call ``fit``, unless it was called for a part with the same class and parameters."""
        key = _identity(part)
        if key not in self._fitted:
            # Keeping the part keeps alive the objects whose ids are in the key.
            self._fitted[key] = (part, fit())
        return self._fitted[key][1]

    @property
    def selection(self) -> Selection:
        """The models of the arm received and of missing outcomes."""
        seed = child_seed(self.seed, "selection")
        return self.once("selection", lambda: Selection(self.study.source, seed))

    @property
    def chances(self) -> Chances:
        """Their held-out predictions at the source rows."""
        return self.once("chances", self.selection.chances)

    @property
    def propensity(self) -> Floats:
        """Each arm's probability at the source rows, (n, K): known, or held-out and clipped."""
        return self.chances.propensity

    @property
    def shift(self) -> Shift:
        """The model of source against target. The target must be a table."""
        source, target = self.study.source, self.study.target
        assert isinstance(target, Rows)
        rows = Rows(X=self.study.shared_X, weight=source.weight, groups=source.groups)
        return self.once("shift", lambda: Shift.fit(rows, target, child_seed(self.seed, "shift")))

    @property
    def density_ratio(self) -> Floats:
        """Target over source at the source rows, (n,), for any kind of target."""
        source, target = self.study.source, self.study.target
        if isinstance(target, Moments):
            from itrshift.scores.balancing import entropy_balance

            return self.once("balance", lambda: entropy_balance(target, source.weight))
        return np.ones(len(source)) if target is None else self.shift.source_ratio

    def arm_means(self, contrast: OutcomeModel | None = None) -> ArmMeans:
        """The arm means of a contrast model, by default the one in use."""
        chosen = contrast or self.contrast
        assert chosen is not None

        def prepare() -> ArmMeans:
            focus = None if self.study.target is None else self.density_ratio
            return ArmMeans(chosen, self.study, focus, self.seed)

        return self.once(("arm means", chosen), prepare)

    def doubly_robust(self, contrast: OutcomeModel | None = None) -> Floats:
        """Doubly robust scores at the source rows, (n, K)."""
        means = self.arm_means(contrast).source
        return doubly_robust_scores(self.study.source, means, self.chances)

    @property
    def target_chances(self) -> Chances:
        """Held-out probabilities of arms and outcomes in the target's own trial."""
        seed = child_seed(self.seed, "target selection")
        return self.once("target chances", Selection(self._target_trial, seed).chances)

    def target_trial_scores(self, target_means: Floats) -> Floats:
        """Doubly robust scores from the target's own outcomes, (m, K)."""
        return doubly_robust_scores(self._target_trial, target_means, self.target_chances)

    @property
    def _target_trial(self) -> Trial:
        if not isinstance(self.study.target, Trial):
            raise InputError(
                "This needs the target's own trial. Pass X_target=Target(X, y=..., treatment=...), "
                "or --target-outcomes on the command line."
            )
        return self.study.target


def uncensored(study: Study, seed: int) -> Study:
    """Replace follow-up times by pseudo-outcomes for the restricted mean survival time."""
    if study.source.event is None:
        return study
    from itrshift.scores.censoring import restricted_time

    def replaced(trial: Trial) -> Trial:
        assert trial.event is not None and study.horizon is not None
        times, own_seed = replace(trial, y=study.sign * trial.y), child_seed(seed, "censoring")
        y, unfollowed = restricted_time(times, trial.event, study.horizon, own_seed)
        return replace(trial, y=study.sign * y, event=None, unfollowed=unfollowed)

    return with_outcomes(study, replaced)


def _identity(part: Any) -> Any:
    if part is None or isinstance(part, bool | int | float | str):
        return part
    if isinstance(part, tuple | list):
        return tuple(map(_identity, part))
    if hasattr(part, "get_params") and not isinstance(part, type):
        return type(part), _identity(sorted(part.get_params(deep=False).items()))
    return ("object", id(part))
