"""Other people's models as contrast models: a user's class, EconML, or any regressor."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from itrshift.contrast.base import ContrastModel
from itrshift.core.errors import InputError, suggestion
from itrshift.core.protocols import OutcomeModel
from itrshift.core.samples import Floats, Trial
from itrshift.scores.arm_means import fresh
from itrshift.scores.propensity import assigned_by_covariates

NAMED = {"stack": "StackedContrast", "forest": "CausalForest", "dragonnet": "Dragonnet"}
_BASELINE_TREES = 200


def as_outcome_model(contrast: Any) -> OutcomeModel:
    """Any accepted form of contrast: None, a name, one of ours, or a model to adapt."""
    import itrshift.contrast

    if contrast is None or isinstance(contrast, str):
        name = contrast or "stack"
        if name not in NAMED:
            raise InputError(f"There is no contrast model {name!r}. {suggestion(name, NAMED)}")
        return getattr(itrshift.contrast, NAMED[name])()
    if isinstance(contrast, type):
        raise InputError(f"contrast is a class. Pass an instance: {contrast.__name__}().")
    return contrast if isinstance(contrast, OutcomeModel) else Adapted(contrast)


class Adapted(ContrastModel):
    """Wraps another model. ``ShiftITR`` and ``average_effect`` do this by themselves.

    Args:
        estimator: An EconML estimator; a scikit-learn regressor, fitted once for each arm; or a
            class with ``fit(X, y, *, treatment)`` and a ``predict(X)`` that gives effects. That
            ``fit`` also gets ``propensity``, ``sample_weight`` and ``groups`` if it names them,
            and ``predict_arm_means(X)`` is used if it exists. EconML estimators and regressors
            get missing covariates filled in and flagged.
        random_state: Seeds the estimator if it has no seed of its own.
        n_jobs: Threads.
    """

    def __init__(
        self, estimator: Any, random_state: int | None = None, n_jobs: int | None = None
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> None:
        """Fit the wrapped model, and a baseline if it gives only effects."""
        from sklearn.impute import SimpleImputer

        if not hasattr(self.estimator, "fit"):
            raise InputError(f"contrast is {self.estimator!r}, which has no fit method.")
        model = fresh(self.estimator, self.random_state or 0)
        # The arrays may be the study's own, and a user's estimator may edit them in place.
        trial = trial.take(np.arange(len(trial)))
        self.n_arms_ = trial.n_arms
        self.baseline_: Any = None
        self.imputer_ = None
        if hasattr(model, "const_marginal_effect") or not _accepts(model.fit, "treatment"):
            self.imputer_ = SimpleImputer(add_indicator=True, keep_empty_features=True).fit(trial.X)
            trial = assigned_by_covariates(trial, self.random_state)
        X = self._filled(trial.X)
        if hasattr(model, "const_marginal_effect"):
            self.models_ = [self._fit_econml(model, X, trial)]
        elif self.imputer_ is None:
            model.fit(X, trial.y, treatment=trial.arm, **_design(model.fit, trial))
            self.models_ = [model]
        else:
            arms = [trial.arm == code for code in range(trial.n_arms)]
            self.models_ = [clone(model, safe=False) for _ in arms]
            for copy, rows in zip(self.models_, arms, strict=True):
                copy.fit(X[rows], trial.y[rows], **_design(model.fit, trial.take(rows)))
            return
        if not hasattr(model, "predict_arm_means"):
            self._fit_baseline(trial)

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K)."""
        if self.baseline_ is not None:
            return self.baseline_.predict(X)[:, None] + self._effects(X)
        if len(self.models_) == 1:
            return _checked(self.models_[0].predict_arm_means(X), len(X), self.n_arms_)
        filled = self._filled(X)
        columns = [_expected_outcome(model, filled) for model in self.models_]
        return _checked(np.column_stack(columns), len(X), self.n_arms_)

    def _fit_econml(self, model: Any, X: Floats, trial: Trial) -> Any:
        # EconML's estimators have no get_params, so `fresh` cannot reach their seed.
        if getattr(model, "random_state", 0) is None:
            model.random_state = self.random_state or 0
        if trial.n_arms > 2 and getattr(model, "discrete_treatment", True) is False:
            raise InputError("With several arms, build the estimator with discrete_treatment=True.")
        model.fit(trial.y, trial.arm, X=X, **_design(model.fit, trial))
        return model

    def _fit_baseline(self, trial: Trial) -> None:
        from itrshift.forest import regression_forest

        untreated = trial.y - self._effects(trial.X)[np.arange(len(trial)), trial.arm]
        self.baseline_ = regression_forest(
            trial.X,
            untreated,
            weight=trial.weight,
            groups=trial.groups,
            n_trees=_BASELINE_TREES,
            seed=self.random_state or 0,
        )

    def _effects(self, X: Floats) -> Floats:
        model = self.models_[0]
        predict = getattr(model, "const_marginal_effect", None) or model.predict
        effects = _checked(predict(self._filled(X)), len(X), self.n_arms_ - 1)
        return np.column_stack([np.zeros(len(X)), effects])

    def _filled(self, X: Floats) -> Floats:
        return X if self.imputer_ is None else self.imputer_.transform(X)


def _accepts(method: Callable[..., Any], name: str) -> bool:
    return name in inspect.signature(method).parameters


def _design(fit: Callable[..., Any], trial: Trial) -> dict[str, Any]:
    """The facts of the design that a ``fit`` method can take."""
    propensity = trial.propensity
    facts = {
        "propensity": propensity[:, 1]
        if propensity is not None and trial.n_arms == 2
        else propensity,
        "sample_weight": trial.weight if np.ptp(trial.weight) > 0 else None,
        "groups": trial.groups,
    }
    parameters = inspect.signature(fit).parameters.values()
    takes_all = _accepts(fit, "treatment") and any(p.kind is p.VAR_KEYWORD for p in parameters)
    return {
        name: value
        for name, value in facts.items()
        if value is not None and (takes_all or _accepts(fit, name))
    }


def _expected_outcome(model: Any, X: Floats) -> Floats:
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X) @ model.classes_
    return model.predict(X)


def _checked(prediction: Any, n_rows: int, n_columns: int) -> Floats:
    values = np.asarray(prediction, dtype=float)
    if values.size != n_rows * n_columns or not np.isfinite(values).all():
        raise InputError(
            f"The contrast model must predict {n_columns} finite number(s) for each of {n_rows} "
            f"rows, but gave shape {values.shape} with {np.sum(~np.isfinite(values))} not finite."
        )
    return values.reshape(n_rows, n_columns)
