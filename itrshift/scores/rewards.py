"""The samples that a learner sees."""

from dataclasses import replace
from typing import Any

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Rows, Sample
from itrshift.core.seeds import generator
from itrshift.data.schema import Schema
from itrshift.scores.models import Models
from itrshift.scores.smoothing import smoothed

# How much of the doubly robust correction "corrected" scores take. More costs too much noise.
_CORRECTION = 0.25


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
    kind = getattr(learner, "train_scores", "fitted")
    share = {"doubly-robust": 1.0, "corrected": _CORRECTION}.get(kind, 0.0)
    correction = share * (models.doubly_robust() - means.source) if share else np.zeros(1)
    from_trial = getattr(learner, "target_scores", "fitted") == "trial"
    target_scores = models.target_trial_scores(means.target) if from_trial else means.target

    if isinstance(target, Rows):
        target_X = _columns(target.X, study.shared, schema)
        aim = sample(target_X, target_scores, target.weight, target.groups)
    else:
        aim = sample(source_X, target_scores, models.density_ratio * source.weight, source.groups)
    if target_weight is None or not isinstance(target, Rows):
        return sample(source_X, means.source + correction, weight, source.groups), aim
    # Target rows have no outcomes, so for a correction the source must carry the shift.
    carried = models.density_ratio * source.weight
    if kind == "doubly-robust":
        return sample(source_X, means.source + correction, carried, source.groups), aim
    own_weight = _checked(target_weight, target, empty=True) * target.weight
    X, *others = _pooled(models, target, weight, own_weight, smooth)
    train = sample(_columns(X, study.shared, schema), *others)
    if share:
        # The two halves each stand for the whole target, so their mean is halved.
        train = replace(
            train,
            X=np.vstack([train.X, source_X]),
            scores=2 * np.vstack([train.scores, correction]),
            weight=np.r_[train.weight / len(train), carried / carried.sum()],
            groups=None,
        )
    return train, aim


def _pooled(
    models: Models, target: Rows, source_weight: Floats, target_weight: Floats, smooth: bool
) -> tuple[Floats, Floats, Floats, Any]:
    """The shared features, fitted means, weights and clusters of both samples as one."""
    study, means = models.study, models.arm_means()
    if not source_weight.any():
        return target.X, means.target, target_weight, target.groups
    X, weight = np.vstack([study.shared_X, target.X]), np.r_[source_weight, target_weight]
    rng = generator(models.seed, "smoothing")
    if smooth and (drawn := smoothed(X, weight, means.given_shared, rng)):
        return *drawn, np.ones(len(drawn[0])), None
    return X, np.vstack([means.source, means.target]), weight, _pooled_groups(study.source, target)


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
