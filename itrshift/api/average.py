"""``average_effect``: one arm against control, in a source study or a target population."""

from dataclasses import replace
from typing import Any

import numpy as np

from itrshift.contrast.adapters import as_outcome_model
from itrshift.contrast.dragonnet import Dragonnet
from itrshift.core.errors import InputError, listing, suggestion
from itrshift.core.parallel import threads
from itrshift.core.samples import Mask, Trial
from itrshift.core.seeds import as_seed, child_seed
from itrshift.data.labels import label_key
from itrshift.data.study import Study, build_study
from itrshift.evaluation.average import (
    AverageEffect,
    effect_of,
    evidence_of,
    held_out_evidence,
)
from itrshift.evaluation.evidence import Paired
from itrshift.evaluation.overlap import describe_overlap
from itrshift.scores.arm_means import fresh
from itrshift.scores.average import check_settings, overlapping
from itrshift.scores.models import Models


def average_effect(
    X: Any,
    y: Any,
    *,
    treatment: Any,
    contrast: Any = None,
    method: str = "aiptw",
    X_target: Any = None,
    propensity: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    strata: Any = None,
    event: Any = None,
    horizon: float | None = None,
    control: Any = None,
    arm: Any = None,
    adjust: Any = None,
    trim: float | None = None,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> AverageEffect:
    """Estimate the mean outcome under an arm minus that under control.

    ``ShiftITR`` documents the arguments that it shares.

    Args:
        contrast: Any contrast model. None is ``StackedContrast()``, or ``Dragonnet()`` for the
            targeted estimator.
        method: "aiptw", "tmle" or "plug-in", all from held-out predictions; or "targeted",
            Dragonnet's targeted regularisation, fitted and estimated on all source rows.
        X_target: The population to average over. None is the source.
        arm: The arm to compare with control, if there are more than two.
        trim: Leave out source rows where any arm's estimated propensity is below this. None is
            0.01, or a tenth of a rare arm's share. 0 keeps every row. With a target or a known
            propensity, no row is left out.
    """
    check_settings(method, trim)
    study = build_study(
        X,
        y,
        treatment=treatment,
        X_target=X_target,
        propensity=propensity,
        sample_weight=sample_weight,
        groups=groups,
        strata=strata,
        event=event,
        horizon=horizon,
        control=control,
        adjust=adjust,
    )
    code = _arm_code(arm, study)
    _refuse_misfits(study, trim)
    with threads(n_jobs):
        default = Dragonnet() if method == "targeted" else None
        chosen = as_outcome_model(default if contrast is None else contrast)
        models = Models(study, as_seed(random_state), chosen)
        if method == "targeted":
            network = _targeted_network(models, trim)
            estimate, n_trimmed = network.average_effects(method)[code - 1], network.n_trimmed_
            means = network.arm_means(study.source.X)
            evidence = evidence_of(models, models.density_ratio, means, Paired(means, means))
        else:
            kept = _kept(models, trim)
            evidence = held_out_evidence(models, kept, fluctuate=method == "tmle")
            estimate = effect_of(evidence, code, kept, plug_in=method == "plug-in")
            n_trimmed = int(np.sum(~kept))
        overlap = describe_overlap(study, evidence, models.chances)
    return AverageEffect(
        *estimate,
        method=method,
        arm=study.arms[code],
        control=study.arms[0],
        outcome=study.outcome,
        n_trimmed=n_trimmed,
        propensity_estimated=study.source.propensity is None,
        overlap=replace(overlap, n_clipped=0) if n_trimmed else overlap,
    )


def _arm_code(arm: Any, study: Study) -> int:
    others = study.arms[1:]
    if arm is None and len(others) > 1:
        raise InputError(
            f"There are {len(others)} arms besides control. "
            f"Name one with arm= (--arm): {listing(others)}."
        )
    keys = [label_key(label) for label in others]
    if arm is not None and label_key(arm) not in keys:
        raise InputError(
            f"{str(arm)!r} is not an arm other than control. {suggestion(arm, others)}"
        )
    return 1 if arm is None else 1 + keys.index(label_key(arm))


def _refuse_misfits(study: Study, trim: float | None) -> None:
    if isinstance(study.target, Trial):
        raise InputError(
            "The target has its own trial. Pass that as the source, or only its covariates as "
            "the target; evaluate() can pool the two."
        )
    if trim and study.target is not None:
        raise InputError("Trimming would change the population, which the target fixes. Omit trim.")


def _kept(models: Models, trim: float | None) -> Mask:
    study = models.study
    if study.target is not None or study.source.propensity is not None:
        return np.ones(len(study.source), dtype=bool)
    return ~models.chances.clipped if trim is None else overlapping(models.propensity, trim)


def _targeted_network(models: Models, trim: float | None) -> Dragonnet:
    if not (isinstance(models.contrast, Dragonnet) and models.contrast.targeted):
        raise InputError(
            "The targeted estimator needs the contrast Dragonnet(targeted=True). "
            "With another model, use the method 'aiptw' or 'tmle'."
        )
    if models.study.target is not None:
        raise InputError(
            "The targeted estimator is for the source's own population. "
            "With a target, use the method 'aiptw' or 'tmle'."
        )
    model = fresh(models.contrast, child_seed(models.seed, "contrast"))
    if trim is not None:
        model.set_params(trim=trim)
    source = models.study.source
    # Rows with an outcome stand in for those like them that have none.
    weighted = replace(source, weight=source.weight / models.chances.response)
    model.fit_trial(weighted.take(~np.isnan(source.y)))
    return model
