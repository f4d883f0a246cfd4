"""Any density ratio as a weighting."""

import inspect
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from itrshift.core.errors import InputError, suggestion
from itrshift.core.samples import Moments
from itrshift.core.seeds import child_seed
from itrshift.scores.arm_means import fresh
from itrshift.scores.models import Models
from itrshift.weighting.protocol import Weighting, Weights

NAMED = {
    "pooled": "PooledWeighting",
    "none": "Unweighted",
    "classifier": "ClassifierRatio",
    "ulsif": "ULSIF",
}


def as_weighting(weighting: Any) -> Weighting:
    """Any accepted form of weighting: None, a name, a weighting, or a density ratio to adapt."""
    import itrshift.weighting

    if weighting is None or isinstance(weighting, str):
        name = weighting or "pooled"
        if name not in NAMED:
            raise InputError(f"There is no weighting {name!r}. {suggestion(name, NAMED)}")
        weighting = getattr(itrshift.weighting, NAMED[name])()
    if isinstance(weighting, type):
        raise InputError(f"weighting is a class. Pass an instance: {weighting.__name__}().")
    if isinstance(weighting, Weighting):
        return weighting
    if not (hasattr(weighting, "fit") and hasattr(weighting, "predict")):
        raise InputError(
            f"weighting is {weighting!r}. It needs weigh(models), "
            "or fit(X_source, X_target) and predict(X)."
        )
    return RatioWeighting(weighting)


class Unweighted(BaseEstimator):
    """Learn for the source population, whatever the target."""

    def weigh(self, models: Models) -> Weights:
        """Weigh every source row alike."""
        return Weights(np.ones(len(models.study.source)))


class RatioWeighting(BaseEstimator):
    """Weighs source rows by a ratio that has ``fit(X_source, X_target)`` and ``predict(X)``."""

    def __init__(self, ratio: Any) -> None:
        self.ratio = ratio

    def weigh(self, models: Models) -> Weights:
        """Weigh the source rows. Without target rows there is no ratio to fit."""
        study, target = models.study, models.study.target
        if target is None or isinstance(target, Moments):
            return Weights(models.density_ratio)
        ratio = fresh(self.ratio, child_seed(models.seed, "ratio"))
        offered = {"source_weight": study.source.weight, "target_weight": target.weight}
        accepted = inspect.signature(ratio.fit).parameters
        ratio.fit(study.shared_X, target.X, **{k: v for k, v in offered.items() if k in accepted})
        return Weights(np.asarray(ratio.predict(study.shared_X), dtype=float))
