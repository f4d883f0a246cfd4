"""A candidate's worth if the target differs in unseen ways: the bounds, fed with estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Trial
from itrshift.data.study import Study
from itrshift.evaluation.bounds import RiskBounds, Sensitivity, risk_bounds, sensitivity
from itrshift.evaluation.evidence import Evidence, Paired
from itrshift.scores.projection import Projection

_NOISY_LEAF_ROWS = 25


def worst_gains(
    evidence: Evidence, choice: Paired, cost: Floats, gain: float, k: float
) -> Sensitivity:
    """The sensitivity curve of the fitted effects, moved to start at the estimated ``gain``."""
    switch = (choice - evidence.everyone(0)).target
    gains = (switch * (evidence.means.target - cost)).sum(axis=1)
    treated, weight = -switch[:, 0], evidence.target_weight
    if treated.any():
        error = gain - np.average(gains, weights=weight)
        gains += error * treated / np.average(treated, weights=weight)
    return sensitivity(gains, weight, k)


def bounds_under_shift(
    study: Study,
    evidence: Evidence,
    choice: Paired,
    target_contrast: Callable[[Any, Any], Any] | None,
    k: float,
    seed: int,
) -> RiskBounds:
    """Both risk bounds, for a stated contrast in the target or the one that its trial shows."""
    if len(study.arms) > 2:
        raise InputError("The risk bounds are defined for two arms only.")
    contrast = evidence.means.source @ [-1, 1]
    if target_contrast is not None:
        table = study.schema.frame(study.source_origin.table).iloc[study.source_origin.rows]
        shifted = np.broadcast_to(np.asarray(target_contrast(table, contrast)), contrast.shape)
    elif isinstance(study.target, Trial) and evidence.target_scores is not None:
        surprise = evidence.target_scores - evidence.means.target
        model = Projection.fit(study.target, surprise, seed, _NOISY_LEAF_ROWS)
        shifted = contrast + model.predict(study.shared_X) @ [-1, 1]
    else:
        raise InputError("State a target_contrast, or give a Target that has its own trial.")
    cost, decision = study.cost[1] - study.cost[0], choice.source @ [-1, 1]
    return risk_bounds(
        contrast - cost, shifted - cost, decision, evidence.ratio, weight=study.source.weight, k=k
    )
