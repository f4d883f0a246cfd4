"""Cross-fitting: every model and every learned rule is judged on rows that it never saw."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import TypeVar

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.folds import assign_folds
from itrshift.core.parallel import worker_map
from itrshift.core.samples import Floats, Ints, Rows, Trial
from itrshift.core.seeds import generator
from itrshift.data.study import Study
from itrshift.evaluation.candidates import Fixed, Learned
from itrshift.evaluation.decisions import Decisions, Queue
from itrshift.evaluation.drivers import Predictors
from itrshift.evaluation.evidence import Evidence, Gaps, Paired, Using
from itrshift.evaluation.overlap import describe_overlap, describe_trial, outside_support
from itrshift.evaluation.result import UNRESTRICTED, Evaluation, checked_using
from itrshift.rules.rule import Rule
from itrshift.scores.doubly_robust import Chances, doubly_robust_scores
from itrshift.scores.models import Models
from itrshift.scores.shift import calibrated

ByRow = TypeVar("ByRow", Chances, Queue)

N_FOLDS = 5
# Enough target rows to place a quantile within a fraction of a percent.
_REFERENCE_ROWS = 20_000
_SMALLEST_SPLIT_TARGET = 10


@dataclass(frozen=True, eq=False)
class _Plan:
    models: Models
    learned: Sequence[Learned]
    source_fold: Ints
    target_fold: Ints | None
    split_target: bool
    reference: Rows


@dataclass(frozen=True, eq=False)
class _Fold:
    """What one fold's training rows say about its held-out rows."""

    means: Paired
    full_means: Floats
    chances: Chances
    ratio: Paired
    queues: dict[str, tuple[Queue, Queue]]
    reference_choices: dict[str, Ints]
    rules: dict[str, Rule]
    predictors: Predictors | None


def cross_fit(
    models: Models,
    candidates: Sequence[Learned | Fixed] = (),
    *,
    n_folds: int = N_FOLDS,
    using: Using | None = None,
) -> Evaluation:
    """Evaluate candidates on the same folds.

    Args:
        models: The study and seed, with the evaluation's own contrast model in use.
        candidates: What to evaluate. The one-arm baselines need none.
        n_folds: The number of folds.
        using: Whose outcomes to use. None takes the target's own trial if it has one.
    """
    study = models.study
    using = checked_using(using, study)
    plan = _plan(models, [c for c in candidates if isinstance(c, Learned)], n_folds)
    folds = worker_map(partial(_run_fold, plan), range(n_folds), "Cross-fitting")
    source_order = _table_order(plan.source_fold)
    target_order = source_order if plan.target_fold is None else _table_order(plan.target_fold)

    def joined(parts: list[Paired]) -> Paired:
        return Paired(
            np.concatenate([part.source for part in parts])[source_order],
            np.concatenate([part.target for part in parts])[target_order],
        )

    means, ratio = joined([f.means for f in folds]), joined([f.ratio for f in folds])
    chances = _joined([fold.chances for fold in folds], source_order)
    full_means = np.concatenate([fold.full_means for fold in folds])[source_order]
    weights, target_scores, trial_overlap = ratio.source, None, None
    if isinstance(trial := study.target, Trial):
        target_scores = models.target_trial_scores(means.target)
        trial_overlap = describe_trial(trial, trial.weight, models.target_chances, "target's trial")
    if isinstance(study.target, Rows):
        weights = calibrated(ratio.source, ratio.target, study.source, study.target)
    evidence = Evidence(
        source=study.source,
        target=study.target,
        ratio=weights / np.average(weights, weights=study.source.weight),
        scores=doubly_robust_scores(study.source, full_means, chances),
        means=means,
        propensity=chances.propensity,
        gaps=Gaps(outside_support(study, ratio), chances.unobserved),
        target_scores=target_scores,
    )

    def decided(name: str, budget: float | None) -> Decisions:
        pairs = combinations([fold.reference_choices[name] for fold in folds], 2)
        return Decisions(
            _joined([fold.queues[name][0] for fold in folds], source_order),
            _joined([fold.queues[name][1] for fold in folds], target_order),
            study.source.n_arms,
            budget,
            tuple(fold.rules[name] for fold in folds if name in fold.rules),
            float(np.mean([np.average(a == b, weights=plan.reference.weight) for a, b in pairs])),
        )

    decisions = {
        c.name: decided(c.name, c.budget) if isinstance(c, Learned) else _held_fixed(c, evidence)
        for c in candidates
    }
    budgets = [c.budget for c in candidates if c.budget is not None]
    decisions[UNRESTRICTED] = decided(UNRESTRICTED, max(budgets, default=None))
    predictors = folds[0].predictors
    assert predictors is not None
    return Evaluation(
        study=study,
        evidence=evidence,
        decisions=decisions,
        overlap=describe_overlap(study, evidence, chances),
        trial_overlap=trial_overlap,
        predictors=predictors,
        using=using,
        n_folds=n_folds,
        seed=models.seed,
    )


def _plan(models: Models, learned: Sequence[Learned], n_folds: int) -> _Plan:
    study, rng = models.study, generator(models.seed, "evaluation folds")
    source, target = study.source, study.target
    source_fold = _source_folds(study, n_folds, rng)
    if isinstance(target, Rows):
        arms = target.arm if isinstance(target, Trial) else None
        target_fold = assign_folds(len(target), n_folds, rng, groups=target.groups, balance=arms)
        largest_fold = np.bincount(target_fold).max()
        # A tiny target has no rows to spare. Its covariates alone cannot flatter a rule.
        split = arms is not None or len(target) - largest_fold >= _SMALLEST_SPLIT_TARGET
        reference = Rows(X=target.X, weight=target.weight)
    else:
        target_fold, split = None, False
        reference = Rows(X=study.shared_X, weight=models.density_ratio * source.weight)
    reference = reference.take(rng.permutation(len(reference))[:_REFERENCE_ROWS])
    return _Plan(models, learned, source_fold, target_fold, split, reference)


def _source_folds(study: Study, n_folds: int, rng: np.random.Generator) -> Ints:
    source, recorded = study.source, ~np.isnan(study.source.y)
    if not isinstance(n_folds, int | np.integer) or n_folds < 2:
        raise InputError(f"n_folds is {n_folds!r}. Give a whole number, 2 or more.")
    classes = np.where(recorded, source.arm, -1)
    fold = assign_folds(len(source), n_folds, rng, groups=source.groups, balance=classes)
    unit = "rows" if source.groups is None else "clusters"
    if fold.max() + 1 < n_folds:
        raise InputError(
            f"The source has too few {unit} ({fold.max() + 1}) for an honest interval: "
            f"cross-fitting needs at least {n_folds}."
        )
    for code, arm in enumerate(study.arms):
        if len(np.unique(fold[classes == code])) < 2:
            raise InputError(
                f"Arm {str(arm)!r} occurs in too few {unit} for an honest interval: its effect "
                "cannot be told from theirs. Leave the arm out."
            )
    return fold


def _run_fold(plan: _Plan, k: int) -> _Fold:
    study, in_source = plan.models.study, plan.source_fold == k
    held_out = study.source.take(in_source)
    source_X = target_X = held_out.X[:, study.schema.features_of(study.shared.names)]
    training_target = None
    if isinstance(study.target, Rows) and plan.target_fold is not None:
        target_X = study.target.X[plan.target_fold == k]
        training_target = plan.target_fold != k if plan.split_target else None
    models = plan.models.take(~in_source, training_target)

    fitted = models.arm_means()
    # One call, because a fold can hold no target rows and models need not accept none.
    X = np.vstack([source_X, target_X, plan.reference.X])
    cuts = np.cumsum([len(source_X), len(target_X)])
    means = fitted.given_shared(X)
    source_means, target_means, _ = np.split(means, cuts)
    if isinstance(study.target, Rows):
        shift = models.shift
        ratio = Paired(*np.split(shift.ratio(X[: cuts[1]]), cuts[:1]))
    else:
        shift, ratio = None, Paired(*[plan.models.density_ratio[in_source]] * 2)

    rules = {candidate.name: candidate.learn(models) for candidate in plan.learned}
    scores = {UNRESTRICTED: means - np.array(study.cost)}
    for name, rule in rules.items():
        scores[name] = rule.policy.scores(X[:, study.shared.features_of(rule.schema.names)])
    weight = plan.reference.weight
    benefiting = np.average(scores[UNRESTRICTED][cuts[1] :].argmax(axis=1) > 0, weights=weight)
    queues, choices = {}, {}
    for name, values in scores.items():
        on_source, on_target, known = np.split(values, cuts)
        # A budget moves a rule's threshold, so its sign no longer shows who benefits.
        least = benefiting if name in rules and rules[name].budget is not None else 0.0
        queues[name] = (
            Queue.of(on_source, known, weight, least),
            Queue.of(on_target, known, weight, least),
        )
        choices[name] = known.argmax(axis=1)
    return _Fold(
        means=Paired(source_means, target_means),
        full_means=source_means
        if study.shared == study.schema
        else fitted.model.arm_means(held_out.X),
        chances=models.selection.chances(held_out),
        ratio=ratio,
        queues=queues,
        reference_choices=choices,
        rules=rules,
        predictors=Predictors(fitted, shift, plan.reference) if k == 0 else None,
    )


def _held_fixed(candidate: Fixed, evidence: Evidence) -> Decisions:
    scores, weight = candidate.scores, evidence.target_weight
    source, target = (Queue.of(s, scores.target, weight) for s in (scores.source, scores.target))
    return Decisions(source, target, evidence.source.n_arms, candidate.budget)


def _joined(parts: list[ByRow], order: Ints) -> ByRow:
    """Join folds' dataclasses of arrays, putting the rows back in their table's order."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return type(parts[0])(*(np.concatenate(column)[order] for column in columns))


def _table_order(fold: Ints) -> Ints:
    """Where each of a table's rows is, once its folds are laid end to end."""
    return np.argsort(np.argsort(fold, kind="stable"))
