"""The density ratio from a classifier's odds."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from itrshift.core.parallel import threads
from itrshift.core.samples import Floats
from itrshift.data.intake import Intake
from itrshift.data.schema import Schema
from itrshift.scores.models import Models
from itrshift.scores.shift import Shift
from itrshift.weighting.protocol import Weights


class ClassifierRatio(BaseEstimator):
    """w(x) = (n / m) p(x) / (1 - p(x)), where p(x) is the chance that a row is from the target.

    As a weighting, it gives each source row its held-out ratio, and balances a target that is
    known only by summaries.

    Args:
        cap: The largest ratio, or None.
        random_state: The seed, when used alone.
    """

    def __init__(self, cap: float | None = None, random_state: int | None = None) -> None:
        self.cap = cap
        self.random_state = random_state

    def fit(self, X_source: Any, X_target: Any) -> Self:
        """Fit on two tables with the same columns."""
        self.schema_ = Schema.infer(X_source)
        source = Intake(X_source, "the source").rows(self.schema_)
        target = Intake(X_target, "the target").rows(self.schema_)
        with threads():
            self.shift_ = Shift.fit(source, target, self.random_state or 0)
        return self

    def predict(self, X: Any) -> Floats:
        """The ratio of target to source density, (n,)."""
        check_is_fitted(self, "shift_")
        with threads():
            return self._capped(self.shift_.ratio(self.schema_.encode(X)))

    def weigh(self, models: Models) -> Weights:
        """Weigh the source rows."""
        return Weights(self._capped(models.density_ratio))

    def _capped(self, ratio: Floats) -> Floats:
        return ratio if self.cap is None else np.minimum(ratio, self.cap)
