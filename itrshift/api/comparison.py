"""``evaluate``: what rules are worth in a target population."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from itrshift.contrast.adapters import as_outcome_model
from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.seeds import as_seed
from itrshift.data.arms import checked_budget, costs_by_arm
from itrshift.data.labels import label_key
from itrshift.data.study import Study, build_study
from itrshift.estimator import ShiftITR
from itrshift.evaluation.candidates import Fixed, Learned, fixed_candidate
from itrshift.evaluation.crossfit import N_FOLDS, cross_fit
from itrshift.evaluation.evidence import Using
from itrshift.evaluation.result import UNRESTRICTED, Evaluation
from itrshift.rules.rule import Rule
from itrshift.scores.models import Models


def evaluate(
    candidates: Any,
    X: Any,
    y: Any,
    *,
    treatment: Any,
    X_target: Any = None,
    propensity: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    strata: Any = None,
    event: Any = None,
    larger_is_better: bool | None = None,
    control: Any = None,
    cost: Any = None,
    horizon: float | None = None,
    budget: float | None = None,
    adjust: Any = None,
    using: Using | None = None,
    contrast: Any = None,
    n_folds: int = N_FOLDS,
    random_state: int | None = 0,
    n_jobs: int | None = -1,
) -> Evaluation:
    """Estimate each candidate's gain in the target, beside giving everyone the same arm.

    ``ShiftITR`` documents the arguments that it shares. Direction, control, cost and horizon come
    from the candidates or from the keywords, which must agree.

    Args:
        candidates: A mapping from names to candidates, or one candidate, named "rule". A
            ``ShiftITR`` is copied and cross-fitted, tuning included, with this call's seed. A
            ``Rule``, or a function from a table to arm labels, is held fixed.
        budget: The budget of candidates that have none of their own.
        using: With a ``Target`` that has its own trial: "trial" (the default; valid even if the
            effect differs there), "pooled" or "source".
        contrast: The evaluation's own outcome model, whatever the candidates use.
        n_folds: The number of folds.
    """
    named = _named(candidates)
    stated = {"larger_is_better": larger_is_better, "control": control, "horizon": horizon}
    settings = {key: _agreed(key, value, named, label_key) for key, value in stated.items()}
    estimators = [each for each in named.values() if isinstance(each, ShiftITR)]
    barred = [name for own in (adjust, *(e.adjust for e in estimators)) for name in _listed(own)]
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
        cost=next((own for own in _statements("cost", cost, named).values()), 0),
        adjust=barred,
        **{key: value for key, value in settings.items() if value is not None},
    )
    _agreed("cost", cost, named, partial(costs_by_arm, arms=study.arms))
    prepared = [_candidate(name, each, study, budget, adjust) for name, each in named.items()]
    with threads(n_jobs):
        models = Models(study, as_seed(random_state), as_outcome_model(contrast))
        return cross_fit(models, prepared, n_folds=n_folds, using=using)


def _named(candidates: Any) -> dict[str, Any]:
    given = candidates if isinstance(candidates, Mapping) else {"rule": candidates}
    named = {str(name): _unwrapped(candidate) for name, candidate in given.items()}
    for name, candidate in named.items():
        if name == UNRESTRICTED or name.startswith(("all: ", "random: ")):
            raise InputError(f"The name {name!r} is kept for a baseline. Rename that candidate.")
        if isinstance(candidate, type) or not (
            isinstance(candidate, ShiftITR | Rule) or callable(candidate)
        ):
            raise InputError(
                f"Candidate {name!r} is a {type(candidate).__name__}. Give a ShiftITR, a Rule or "
                "a function from a table to arm labels; give several as a dict by name."
            )
    return named


def _unwrapped(candidate: Any) -> Any:
    """``model.predict`` is its rule, and must not slip past the checks on one."""
    owner = getattr(candidate, "__self__", None)
    rule = getattr(owner, "rule_", owner)
    return rule if isinstance(rule, Rule) and candidate.__name__ == "predict" else candidate


def _candidate(name: str, given: Any, study: Study, budget: Any, adjust: Any) -> Learned | Fixed:
    own_budget = getattr(given, "budget", None)
    budget = checked_budget(budget if own_budget is None else own_budget)
    if not isinstance(given, ShiftITR):
        return fixed_candidate(name, given, study, budget)
    # The parts stay shared, so that equal ones are fitted once. They are cloned when fitted.
    parameters = given.get_params(deep=False)
    parameters |= {"budget": budget, "adjust": _listed(given.adjust) + _listed(adjust)}
    return Learned(name, partial(_learn, type(given)(**parameters)), budget)


def _learn(estimator: ShiftITR, models: Models) -> Rule:
    return copy.copy(estimator).fit_models(models).rule_


def _statements(key: str, keyword: Any, candidates: dict[str, Any]) -> dict[str, Any]:
    """Who states a setting, and as what."""
    stated = {"the keyword": keyword}
    for name, candidate in candidates.items():
        value = None
        if isinstance(candidate, ShiftITR):
            value = getattr(candidate, key)
        elif isinstance(candidate, Rule):
            value = {
                "larger_is_better": candidate.larger_is_better,
                "control": candidate.arms[0],
                "cost": dict(zip(candidate.arms, candidate.cost, strict=True)),
            }.get(key)
        stated[f"candidate {name!r}"] = value
    return {who: value for who, value in stated.items() if value is not None}


def _agreed(
    key: str, keyword: Any, candidates: dict[str, Any], meaning: Callable[[Any], Any]
) -> Any:
    stated = _statements(key, keyword, candidates)
    if len({meaning(value) for value in stated.values()}) > 1:
        found = "; ".join(f"{who} has {value!r}" for who, value in stated.items())
        raise InputError(f"There is disagreement on {key}: {found}. Give them all the same.")
    return next(iter(stated.values()), None)


def _listed(adjust: Any) -> list[Any]:
    if adjust is None:
        return []
    return [adjust] if isinstance(adjust, str | int) else list(adjust)
