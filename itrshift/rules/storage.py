"""The rule.json format."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import NoneType
from typing import Any

from itrshift.core.errors import InputError
from itrshift.core.output import PathLike
from itrshift.data.labels import Label, label_key
from itrshift.data.schema import MAX_COVARIATES, MAX_INDICATORS, MAX_LEVELS, Covariate, Schema
from itrshift.rules.forms import Form, Points, Question, Scores, Term, check_depth, policy_of
from itrshift.rules.policies import Leaf

FORMAT = "itrshift rule"
VERSION = 1
MAX_BYTES = 16_000_000
MAX_ARMS = 100
DESCRIPTIONS = ("outcome", "larger_is_better", "cost", "budget", "method", "training_digest")

_LABEL = (bool, int, float, str)


class _Damaged(InputError):
    """A file that is not as ``dumps`` writes it."""


def dumps(
    form: Form,
    schema: Schema,
    arms: Sequence[Label],
    missing_codes: Mapping[str, Sequence[Label]],
    about: Mapping[str, Any],
) -> str:
    """The text of a rule's file. Floats are written with every digit."""
    document = {
        "format": FORMAT,
        "version": VERSION,
        "arms": arms,
        **about,
        "positions": schema.positions,
        "covariates": [_write_covariate(c, missing_codes.get(c.name)) for c in schema.covariates],
    }
    if isinstance(form, Points):
        terms = [_write_term(term) for term in form.terms]
        document["linear"] = {"intercept": form.intercept, "terms": terms}
    else:
        document["tree"] = _write_node(form)
    written = json.dumps(document, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
    if len(written.encode()) > MAX_BYTES or len(arms) > MAX_ARMS:
        raise InputError(
            f"A saved rule may take {MAX_BYTES // 10**6} MB and have {MAX_ARMS} arms. "
            "Fit this one on fewer covariates, levels or arms."
        )
    return written


@contextmanager
def reading(path: PathLike) -> Iterator[dict[str, Any]]:
    """Yield a file's arguments for ``Rule``. A refusal, here or in the block, names the file."""
    with Path(path).open("rb") as stream:
        content = stream.read(MAX_BYTES + 1)
    fix = "Give a rule.json that itrshift wrote, unedited, or fit the rule again."
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a rule. {fix}")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{path} is damaged, or is not JSON: {cause}. {fix}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{path} is not an itrshift rule. {fix}")
    if type(version := document.get("version")) is int and version > VERSION:
        raise InputError(
            f"{path} is from a newer itrshift: its format is version {version}, and this one "
            f"reads version {VERSION}. Upgrade itrshift."
        )
    try:
        yield _read_rule(document)
    except _Damaged as error:
        raise InputError(f"{path} is damaged: {error}. {fix}") from None
    except InputError as error:
        raise InputError(f"{path} cannot be used. {error}") from None


def _write_covariate(covariate: Covariate, missing_codes: Sequence[Label] | None) -> dict[str, Any]:
    optional = {
        "levels": covariate.levels,
        "baseline": covariate.baseline,
        "codes": dict(covariate.codes),
        "missing_codes": missing_codes,
    }
    return {"name": covariate.name} | {key: value for key, value in optional.items() if value}


def _write_term(term: Term) -> dict[str, Any]:
    points = {"levels": dict(term.levels)} if term.slope is None else {"slope": term.slope}
    return {"column": term.column, **points, "if_missing": term.if_missing}


def _write_node(node: Question | Leaf) -> dict[str, Any]:
    if isinstance(node, Leaf):
        return {"scores": node.arm_scores}
    return {
        "column": node.column,
        "above": node.above,
        "levels": node.levels,
        "if_missing": node.if_missing,
        "yes": _write_node(node.yes),
        "no": _write_node(node.no),
    }


def _read_rule(document: dict[str, Any]) -> dict[str, Any]:
    if _get(document, "version", int) != VERSION:
        raise _Damaged("its version is unknown")
    arms = _list(document, "arms", *_LABEL, most=MAX_ARMS)
    if len(arms) < 2:
        raise _Damaged("it has fewer than two arms")
    entries = _list(document, "covariates", dict, most=MAX_COVARIATES)
    covariates = tuple(_read_covariate(entry) for entry in entries)
    schema = Schema(covariates, _list(document, "positions", str, most=MAX_COVARIATES))
    if len(set(schema.names)) < len(covariates):
        raise _Damaged("a covariate is listed twice")
    if ("linear" in document) == ("tree" in document):
        raise _Damaged("it should have one of 'linear' and 'tree'")
    form: Form
    if "linear" in document:
        form = _read_points(_get(document, "linear", dict), schema, len(arms))
    else:
        form = _read_node(_get(document, "tree", dict), schema, len(arms), depth=0)
    return {
        "policy": policy_of(form, schema),
        "schema": schema,
        "arms": arms,
        "outcome": _get(document, "outcome", str, NoneType),
        "larger_is_better": _get(document, "larger_is_better", bool),
        "cost": _scores(document, "cost", len(arms)),
        "budget": _get(document, "budget", int, float, NoneType),
        "method": _get(document, "method", str, NoneType),
        "training_digest": _get(document, "training_digest", str, NoneType),
        "missing_codes": {
            entry["name"]: _list(entry, "missing_codes", *_LABEL, most=MAX_LEVELS)
            for entry in entries
            if "missing_codes" in entry
        },
    }


def _read_covariate(entry: dict[str, Any]) -> Covariate:
    entry = {"levels": [], "baseline": [], "codes": {}} | entry
    name, codes = _get(entry, "name", str), _get(entry, "codes", dict)
    levels = _list(entry, "levels", str, most=MAX_INDICATORS)
    baseline = _list(entry, "baseline", str, most=MAX_LEVELS)
    if len({label_key(level) for level in levels + baseline}) < len(levels + baseline):
        raise _Damaged(f"a level of {name!r} is listed twice")
    pairs = tuple((_checked(code, "codes", (str,)), _get(codes, code, str)) for code in codes)
    return Covariate(name, levels, baseline, pairs)


def _read_points(linear: dict[str, Any], schema: Schema, n_arms: int) -> Points:
    terms = []
    for entry in _list(linear, "terms", dict, most=MAX_COVARIATES):
        covariate, if_missing = _covariate(entry, schema), _scores(entry, "if_missing", n_arms)
        if covariate.is_category:
            points = _get(entry, "levels", dict)
            _check_levels(points, covariate)
            levels = {level: _scores(points, level, n_arms) for level in points}
            terms.append(Term(covariate.name, if_missing, levels=levels))
        else:
            terms.append(Term(covariate.name, if_missing, _scores(entry, "slope", n_arms)))
    if sorted(term.column for term in terms) != sorted(schema.names):
        raise _Damaged("each covariate should have one term")
    return Points(_scores(linear, "intercept", n_arms), tuple(terms))


def _read_node(entry: dict[str, Any], schema: Schema, n_arms: int, depth: int) -> Question | Leaf:
    check_depth(depth)
    if "scores" in entry:
        return Leaf(_scores(entry, "scores", n_arms))
    covariate = _covariate(entry, schema)
    above = _get(entry, "above", NoneType, *(() if covariate.is_category else (int, float)))
    levels = _list(entry, "levels", str, most=MAX_INDICATORS)
    _check_levels(levels, covariate)
    yes, no = (_read_node(_get(entry, k, dict), schema, n_arms, depth + 1) for k in ("yes", "no"))
    return Question(covariate.name, above, levels, _get(entry, "if_missing", bool), yes, no)


def _covariate(entry: dict[str, Any], schema: Schema) -> Covariate:
    name = _get(entry, "column", str)
    if name not in schema.first_feature or schema[name].width == 0:
        raise _Damaged(f"column {name!r} is not among its covariates")
    return schema[name]


def _check_levels(levels: Sequence[str] | Mapping[str, Any], covariate: Covariate) -> None:
    for level in levels:
        if level not in covariate.levels:
            raise _Damaged(f"{level!r} is not a level of {covariate.name!r}")


def _scores(entry: dict[str, Any], key: str, n_arms: int) -> Scores:
    scores = _list(entry, key, int, float, most=n_arms)
    if len(scores) != n_arms:
        raise _Damaged(f"{key!r} should have a number for each of the {n_arms} arms")
    return tuple(map(float, scores))


def _list(entry: dict[str, Any], key: str, *kinds: type, most: int) -> tuple[Any, ...]:
    items = _get(entry, key, list)
    if len(items) > most:
        raise _Damaged(f"{key!r} has {len(items):,} entries, and may have {most:,}")
    return tuple(_checked(item, key, kinds) for item in items)


def _get(entry: dict[str, Any], key: str, *kinds: type) -> Any:
    if key not in entry:
        raise _Damaged(f"{key!r} is absent")
    return _checked(entry[key], key, kinds)


def _checked(value: Any, key: str, kinds: tuple[type, ...]) -> Any:
    if type(value) not in kinds:
        raise _Damaged(f"{key!r} holds the wrong kind of value")
    try:
        # JSON's parser lets through NaN, numbers past any float, and halves of characters.
        usable = not isinstance(value, int | float) or math.isfinite(value)
        if isinstance(value, str):
            value.encode()
    except (OverflowError, UnicodeError):
        usable = False
    if not usable:
        raise _Damaged(f"{key!r} holds a value that is not a finite number or valid text")
    return value
