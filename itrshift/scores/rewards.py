"""The samples that a learner sees."""

from typing import Any

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Rows, Sample
from itrshift.core.seeds import generator
from itrshift.data.schema import Schema
from itrshift.scores.models import Models
from itrshift.scores.smoothing import smoothed


def learning_samples(
    models: Models,
    schema: Schema,
    source_weight: Floats,
    target_weight: Floats | None,
    learner: Any,
    smooth: bool = False,
) -> tuple[Sample, Sample]:
    """The training sample and the target sample, with rewards net of cost.

    Args:
        models: The study's models, with the contrast to learn from in use.
        schema: The covariates that the rule may use.
        source_weight: The weighting's weights for source rows.
        target_weight: Its weights for target rows, which then join the training sample.
        learner: Read for the kinds of score that it asks for.
        smooth: Whether pooled rows may be replaced by a smoothed bootstrap of them.
    """
    study, means = models.study, models.arm_means()
    source, target = study.source, study.target

    def sample(X: Floats, scores: Floats, weight: Floats, groups: Any) -> Sample:
        return Sample(
            X=X,
            scores=scores - np.array(study.cost),
            weight=weight / weight.mean(),
            groups=groups,
            covariate_of=schema.covariate_of,
        )

    source_X = _columns(source.X, study.schema, schema)
    pools = target_weight is not None and bool(np.any(target_weight))
    weight = _checked(source_weight, source, empty=pools) * source.weight
    doubly_robust = getattr(learner, "train_scores", "fitted") == "doubly-robust"
    scores = models.doubly_robust() if doubly_robust else means.source
    from_trial = getattr(learner, "target_scores", "fitted") == "trial"
    target_scores = models.target_trial_scores(means.target) if from_trial else means.target

    if not isinstance(target, Rows):
        stand_in = sample(
            source_X, target_scores, models.density_ratio * source.weight, source.groups
        )
        return sample(source_X, scores, weight, source.groups), stand_in
    target_X = _columns(target.X, study.shared, schema)
    aim = sample(target_X, target_scores, target.weight, target.groups)
    if target_weight is None or doubly_robust:
        # Target rows have no doubly robust scores to pool, so the source must carry the shift.
        if target_weight is not None:
            weight = models.density_ratio * source.weight
        return sample(source_X, scores, weight, source.groups), aim
    pooled_weight = _checked(target_weight, target, empty=True) * target.weight
    if not weight.any():
        return sample(target_X, means.target, pooled_weight, target.groups), aim
    X, scores = np.vstack([study.shared_X, target.X]), np.vstack([scores, means.target])
    weight = np.concatenate([weight, pooled_weight])
    groups = _pooled_groups(source, target)
    rng = generator(models.seed, "smoothing")
    if smooth and (drawn := smoothed(X, weight, means.given_shared, rng)):
        (X, scores), weight, groups = drawn, np.ones(len(drawn[0])), None
    return sample(_columns(X, study.shared, schema), scores, weight, groups), aim


def _columns(X: Floats, schema: Schema, wanted: Schema) -> Floats:
    return X if schema.names == wanted.names else X[:, schema.features_of(wanted.names)]


def _checked(weight: Floats, rows: Rows, *, empty: bool = False) -> Floats:
    weight = np.asarray(weight, dtype=float)
    if weight.shape != (len(rows),) or not np.isfinite(weight).all() or (weight < 0).any():
        raise InputError(
            f"The weighting must give {len(rows)} finite weights, none negative, but gave shape "
            f"{weight.shape}, from {weight.min()} to {weight.max()}."
        )
    if not (empty or weight.any()):
        raise InputError(
            "The weighting gives every source row a weight of 0, so the target lies outside the "
            "source. Check that both tables use the same units."
        )
    return weight


def _pooled_groups(source: Rows, target: Rows) -> Any:
    """Cluster codes for the two samples stacked, or None if neither has clusters."""
    if source.groups is None and target.groups is None:
        return None
    first, second = (
        np.arange(len(rows)) if rows.groups is None else rows.groups for rows in (source, target)
    )
    return np.concatenate([first, second + first.max() + 1])
