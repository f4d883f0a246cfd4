"""The default weighting: source and target rows together stand for the target."""

import numpy as np
from sklearn.base import BaseEstimator

from itrshift.core.samples import Rows
from itrshift.scores.models import Models
from itrshift.weighting.protocol import Weights


class PooledWeighting(BaseEstimator):
    """Weighs every row, source or target, by its probability of being a target row.

    The pooled rows have density proportional to ``n p_s + m p_t``, and the probability is
    ``m p_t / (n p_s + m p_t)``, so the product is the target's density. Unlike a density ratio,
    the weight never passes 1. Where the data show no shift it is constant.
    """

    def weigh(self, models: Models) -> Weights:
        """Weigh the rows of both samples. A target without rows has only a density ratio."""
        if not isinstance(models.study.target, Rows):
            return Weights(models.density_ratio)
        shift = models.shift
        return Weights(np.array(shift.source_probability), np.array(shift.target_probability))
