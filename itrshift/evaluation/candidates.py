"""What is evaluated: a way to learn a rule in each fold, or a rule held fixed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, listing
from itrshift.core.samples import Floats
from itrshift.data.arms import arm_code, encode_arms
from itrshift.data.digest import training_digest
from itrshift.data.study import Origin, Study
from itrshift.data.tables import as_frame
from itrshift.evaluation.evidence import Paired
from itrshift.rules.rule import Rule
from itrshift.scores.models import Models


@dataclass(frozen=True, eq=False)
class Learned:
    """A method, run afresh on each fold's training rows."""

    name: str
    learn: Callable[[Models], Rule]
    budget: float | None = None


@dataclass(frozen=True, eq=False)
class Fixed:
    """A given rule's score for each arm, (n, K) and (m, K). The highest is chosen."""

    name: str
    scores: Paired
    budget: float | None = None


def fixed_candidate(name: str, rule: Any, study: Study, budget: float | None = None) -> Fixed:
    """Apply a ``Rule``, or a function from a table to labels, to both of the user's tables."""
    if isinstance(rule, Rule):
        _refuse_own_training_table(name, rule, study)
        budget = rule.budget if budget is None else budget

    def scores(origin: Origin) -> Floats:
        if isinstance(rule, Rule):
            return _rule_scores(name, rule, origin, study)
        return _function_scores(name, rule, origin, study)

    source = scores(study.source_origin)
    target = source if study.target_origin is None else scores(study.target_origin)
    return Fixed(name, Paired(source, target), budget)


def _refuse_own_training_table(name: str, rule: Rule, study: Study) -> None:
    if rule.training_digest == training_digest(study, rule.columns):
        raise InputError(
            f"The rule {name!r} was learned from this very table, so its gain here would be too "
            "high. Pass the estimator in place of its rule_, to have it cross-fitted, or evaluate "
            "the rule on other rows."
        )


def _rule_scores(name: str, rule: Rule, origin: Origin, study: Study) -> Floats:
    codes = [arm_code(arm, study.arms, f"An arm of the rule {name!r}") for arm in rule.arms]
    own = rule.scores(origin.table)[origin.rows]
    scores = np.full((len(own), len(study.arms)), -np.inf)
    scores[:, codes] = own
    return scores


def _function_scores(name: str, function: Any, origin: Origin, study: Study) -> Floats:
    table = origin.table
    labels = function(np.asarray(table) if isinstance(table, list | tuple) else table)
    index = as_frame(table).index
    if isinstance(labels, pd.Series) and not labels.index.equals(index) and hasattr(table, "index"):
        raise InputError(f"Candidate {name!r} returned a Series whose index is not its table's.")
    if np.shape(labels) not in ((), (len(index),)):
        raise InputError(
            f"Candidate {name!r} must return an arm for each of {len(index)} rows, "
            f"but returned shape {np.shape(labels)}."
        )
    column = pd.Series(np.broadcast_to(np.asarray(labels), len(index)), index).iloc[origin.rows]
    codes = encode_arms(column, study.arms, f"What candidate {name!r} chose")
    if (codes < 0).any():
        raise InputError(
            f"Candidate {name!r} gave no arm for {np.sum(codes < 0)} rows. "
            f"It must return one of {listing(study.arms)} for each."
        )
    return np.eye(len(study.arms))[codes]
