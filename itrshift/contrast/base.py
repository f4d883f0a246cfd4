"""The public face shared by the built-in contrast models."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Trial, effects
from itrshift.data.study import build_study


class ContrastModel(BaseEstimator):
    """Takes tables and labels, and leaves ``fit_trial`` and ``arm_means`` to a subclass.

    Attributes:
        arms_: The arm labels, control first.
        schema_: The covariates.
    """

    n_jobs: int | None

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> Floats | None:
        """Fit on arrays, and return held-out arm means if the model has them."""
        raise NotImplementedError

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K), from encoded features."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        treatment: Any,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        control: Any = None,
    ) -> Self:
        """Fit on the rows that have an arm and an outcome. ``ShiftITR`` documents the arguments."""
        study = build_study(
            X,
            y,
            treatment=treatment,
            propensity=propensity,
            sample_weight=sample_weight,
            groups=groups,
            control=control,
        )
        with threads(self.n_jobs):
            self.fit_trial(study.source.take(~np.isnan(study.source.y)))
        self.schema_ = study.schema
        self.arms_ = list(study.arms)
        return self

    def predict(self, X: Any) -> Floats:
        """Effects against control: (n,) with two arms, else (n, K-1) in the order of ``arms_``."""
        return effects(self.predict_arm_means(X))

    def predict_arm_means(self, X: Any) -> Floats:
        """The expected outcome under each arm, (n, K), in the order of ``arms_``."""
        with threads(self.n_jobs):
            return self.arm_means(self._encode(X))

    def _encode(self, X: Any) -> Floats:
        check_is_fitted(self, "schema_")
        return self.schema_.encode(X)
