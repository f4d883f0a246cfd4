"""A policy restated by column and level, which is how it is applied, printed and saved.

Scores are tuples with one entry for each arm. Control comes first, and its entry is 0.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Ints
from itrshift.data.schema import Schema
from itrshift.rules.policies import Leaf, LinearPolicy, Split

Scores = tuple[float, ...]

MAX_DEPTH = 16
MAX_LEAVES = 4_096


@dataclass(frozen=True)
class Term:
    """What one column adds to the scores.

    Attributes:
        column: Its name.
        if_missing: Added where it is missing, or holds a level that the source did not have.
        slope: For a number, added for each unit. None for a category.
        levels: For a category, added for each level. Known levels that are not listed add 0.
    """

    column: str
    if_missing: Scores
    slope: Scores | None = None
    levels: Mapping[str, Scores] = field(default_factory=dict)


@dataclass(frozen=True)
class Points:
    """A linear rule: the intercept plus the terms, in order."""

    intercept: Scores
    terms: tuple[Term, ...]


@dataclass(frozen=True)
class Question:
    """A fork in a tree: is the number ``above`` a value, or the category one of ``levels``?

    With neither, it asks only whether the value is missing, and ``if_missing`` is True.

    Attributes:
        if_missing: The answer for a missing value, or a level that the source did not have.
    """

    column: str
    above: float | None
    levels: tuple[str, ...]
    if_missing: bool
    yes: "Question | Leaf"
    no: "Question | Leaf"


Form = Points | Question | Leaf


def form_of(policy: LinearPolicy | Split | Leaf, schema: Schema, n_arms: int) -> Form:
    """Restate a policy, leaving out the columns that it ignores."""
    if isinstance(policy, LinearPolicy):
        return _points_of(policy, schema, n_arms)
    tree = _tree_of(policy, schema, n_arms, depth=0)
    if sum(isinstance(node, Leaf) for node in nodes(tree)) > MAX_LEAVES:
        raise InputError(f"The tree has more than {MAX_LEAVES:,} leaves. Fit a shallower one.")
    return tree


def policy_of(form: Form, schema: Schema) -> LinearPolicy | Split | Leaf:
    """The policy over ``schema``'s features that a form describes."""
    if not isinstance(form, Points):
        return _splits_of(form, schema)
    slope, if_missing = np.zeros((2, len(schema.covariate_of), len(form.intercept)))
    for term in form.terms:
        first = schema.first_feature[term.column]
        # All on one feature, so that the additions are exactly those of the SQL.
        if_missing[first] = term.if_missing
        if term.slope is not None:
            slope[first] = term.slope
        for level, scores in term.levels.items():
            slope[first + schema[term.column].levels.index(level)] = scores
    return LinearPolicy(np.array(form.intercept), slope, if_missing)


def scores_of(form: Form, schema: Schema, values: Mapping[str, Any], n_rows: int) -> Floats:
    """Each arm's score, (n, K), from what ``Covariate.read`` gave for each column.

    It has the same bits as ``policy_of(form, schema)`` gives, but a category costs one look-up
    however many levels it has.
    """
    if not isinstance(form, Points):
        width = next(len(node.arm_scores) for node in nodes(form) if isinstance(node, Leaf))
        scores = np.empty((n_rows, width))
        _descend(form, schema, values, np.arange(n_rows), scores)
        return scores
    by_arm = np.repeat(np.array(form.intercept)[:, None], n_rows, axis=1)
    for term in form.terms:
        x = values[term.column]
        for arm in range(1, len(by_arm)):
            if term.slope is not None:
                by_arm[arm] += np.where(np.isnan(x), term.if_missing[arm], x * term.slope[arm])
            else:
                levels = schema[term.column].levels
                points = [term.levels[v][arm] if v in term.levels else 0.0 for v in levels]
                by_arm[arm] += np.array([*points, 0.0, term.if_missing[arm]])[x]
    return by_arm.T


def columns_of(form: Form) -> set[str]:
    """The columns that a form reads."""
    if isinstance(form, Points):
        return {term.column for term in form.terms}
    return {node.column for node in nodes(form) if isinstance(node, Question)}


def nodes(tree: Question | Leaf) -> Iterator[Question | Leaf]:
    """Every fork and leaf."""
    yield tree
    if isinstance(tree, Question):
        yield from nodes(tree.yes)
        yield from nodes(tree.no)


def only_arm(tree: Question | Leaf) -> int | None:
    """The code of the arm that all of a branch's leaves choose, or None if they differ."""
    arms = {int(np.argmax(node.arm_scores)) for node in nodes(tree) if isinstance(node, Leaf)}
    return arms.pop() if len(arms) == 1 else None


def check_depth(depth: int) -> None:
    """Refuse a branch that is past the limit."""
    if depth > MAX_DEPTH:
        raise InputError(f"The tree is more than {MAX_DEPTH} questions deep. Fit a shallower one.")


def _descend(
    node: Question | Leaf, schema: Schema, values: Mapping[str, Any], rows: Ints, scores: Floats
) -> None:
    """Write the scores of some rows."""
    if isinstance(node, Leaf):
        scores[rows] = node.arm_scores
        return
    x, covariate = values[node.column][rows], schema[node.column]
    if covariate.is_category:
        yes = np.array([*(v in node.levels for v in covariate.levels), False, node.if_missing])[x]
    else:
        yes = np.where(np.isnan(x), node.if_missing, node.above is not None and x > node.above)
    _descend(node.yes, schema, values, rows[yes], scores)
    _descend(node.no, schema, values, rows[~yes], scores)


def _against_control(scores: ArrayLike, n_arms: int) -> Scores:
    values = np.asarray(scores, dtype=float)
    if values.shape != (n_arms,) or not np.isfinite(values).all():
        raise InputError(f"A rule needs a finite score for each of its {n_arms} arms.")
    return tuple((values - values[0] + 0.0).tolist())


def _points_of(policy: LinearPolicy, schema: Schema, n_arms: int) -> Points:
    width = len(schema.covariate_of)
    if len(policy.slope) != width or len(policy.if_missing) != width:
        raise InputError(f"The policy has {len(policy.slope)} features, but its schema {width}.")
    terms = []
    for covariate in schema.covariates:
        first = schema.first_feature[covariate.name]
        own = slice(first, first + covariate.width)
        slopes = [_against_control(row, n_arms) for row in policy.slope[own]]
        if_missing = _against_control(policy.if_missing[own].sum(axis=0), n_arms)
        if not any(if_missing) and not any(map(any, slopes)):
            continue
        if covariate.is_category:
            levels = {v: s for v, s in zip(covariate.levels, slopes, strict=True) if any(s)}
            terms.append(Term(covariate.name, if_missing, levels=levels))
        else:
            terms.append(Term(covariate.name, if_missing, slope=slopes[0]))
    return Points(_against_control(policy.intercept, n_arms), tuple(terms))


def _tree_of(node: Split | Leaf, schema: Schema, n_arms: int, depth: int) -> Question | Leaf:
    check_depth(depth)
    if isinstance(node, Leaf):
        return Leaf(_against_control(node.arm_scores, n_arms))
    left = _tree_of(node.left, schema, n_arms, depth + 1)
    right = _tree_of(node.right, schema, n_arms, depth + 1)
    owners = {schema.covariate_of[feature] for feature in node.features}
    if len(owners) != 1 or len(set(node.features)) < len(node.features) or np.isnan(node.threshold):
        raise InputError("A split needs a threshold, and distinct features of one covariate.")
    covariate = schema.covariates[owners.pop()]
    lowest, highest = (0, 1) if covariate.is_category else (np.finfo(float).min, np.inf)
    if not lowest <= node.threshold < highest:
        recorded = right if node.threshold < lowest else left
        missing = left if node.missing_left else right
        if missing is recorded:
            return recorded
        return Question(covariate.name, None, (), True, missing, recorded)
    if not covariate.is_category:
        above = float(node.threshold)
        return Question(covariate.name, above, (), not node.missing_left, right, left)
    first = schema.first_feature[covariate.name]
    levels = tuple(covariate.levels[feature - first] for feature in sorted(node.features))
    return Question(covariate.name, None, levels, not node.missing_left, right, left)


def _splits_of(node: Question | Leaf, schema: Schema) -> Split | Leaf:
    if isinstance(node, Leaf):
        return node
    first = schema.first_feature[node.column]
    features = tuple(first + schema[node.column].levels.index(level) for level in node.levels)
    threshold = node.above if node.above is not None else 0.5 if features else np.inf
    no, yes = _splits_of(node.no, schema), _splits_of(node.yes, schema)
    return Split(features or (first,), threshold, not node.if_missing, no, yes)
