"""From a study's options to the arguments of ``fit`` and ``evaluate``."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from itrshift.cli.columns import filtered, holding, yes_or_no
from itrshift.cli.roles import Roles
from itrshift.cli.study_options import StudyOptions
from itrshift.cli.values import items, number_by_arm
from itrshift.core.errors import InputError, listing
from itrshift.data.files import ReadOptions
from itrshift.data.tables import as_held, factorize, parse_numbers, with_codes
from itrshift.data.target import Target


@dataclass(frozen=True, eq=False)
class FileRows:
    """Some rows of a file, so that they can be read again."""

    path: Path
    rows: pd.Index
    options: ReadOptions


@dataclass(frozen=True, eq=False)
class Loaded:
    """A study read from files.

    Attributes:
        X: The covariates, those to adjust for included.
        y: The outcome.
        design: ``fit``'s keywords: treatment, X_target, propensity and so on.
        settings: The estimator's: control, larger_is_better, adjust and horizon.
        missing_codes: The values that mean missing, by column.
        population: The target's rows, or None if it is only summaries.
        notes: What was done to the rows, in words.
    """

    X: pd.DataFrame
    y: pd.Series
    design: dict[str, Any]
    settings: dict[str, Any]
    missing_codes: dict[str, list[str]]
    population: FileRows | None
    notes: list[str]


def load(given: StudyOptions, extra: tuple[str, ...] = ()) -> Loaded:
    """Read the source and the target.

    Args:
        given: The options.
        extra: Columns to group results by. Where the source has them, the models adjust for them.
    """
    columns, notes = Roles(given), list[str]()
    _check_target_options(given)
    conditions = columns.conditions(given.where, "--where")
    design = {
        role: columns.name(typed)
        for role, typed in (
            ("strata", given.strata),
            ("groups", given.cluster),
            ("sample_weight", given.weights),
        )
    }
    needed = [*columns.for_rule, *columns.adjust, *columns.trial, *design.values()]
    needed += [*(c.column for c in conditions), columns.propensity(given.propensity)]
    needed += [*columns.codes, *columns.names(given.categorical)]
    grouping = [
        name for name in map(columns.name, extra) if name not in columns.for_rule + columns.adjust
    ]
    columns.refuse_as_covariates(grouping)
    if given.target is None:
        needed += grouping
    whole = columns.read(given.source, given.options, needed, grouping)
    for name in dict.fromkeys(grouping):
        if name in whole:
            columns.adjust.append(name)
        else:
            notes.append(f"Only the target has {name!r}, so its groups differ only in covariates.")
    # A value label named in the source stands for its code in files that have no labels.
    columns.codes = {name: with_codes(whole[name], codes) for name, codes in columns.codes.items()}
    for name, levels in ((columns.outcome, columns.yes), (columns.event, columns.event_levels)):
        if levels:
            holding(whole, name, levels, "The levels that count as yes")
    source = _in_arms(filtered(whole, conditions, "--where"), columns, given.arms)
    if len(source) < len(whole):
        notes.append(f"{given.source}: {len(source):,} of {len(whole):,} rows are selected.")
    y, keywords = _trial(source, columns, given.propensity, notes)
    keywords |= {role: source[name] for role, name in design.items() if name}

    population: FileRows | None = FileRows(given.source, source.index, given.options)
    if given.target_summary is not None:
        from itrshift.data.summary import TargetSummary

        keywords["X_target"], population = TargetSummary.read(given.target_summary), None
    elif given.target is not None or given.target_where:
        keywords["X_target"], population = _target(given, columns, extra, notes)
        from_source = given.target_outcomes and given.target is None and not given.target_sheet
        if from_source and len(both := source.index.intersection(population.rows)):
            raise InputError(
                f"{len(both):,} rows are in both the source and the target's trial. "
                "Keep them out of the source with --where."
            )
    settings = {
        "control": given.control and as_held(source[columns.treatment], given.control),
        "larger_is_better": given.maximize is not None,
        "adjust": columns.adjust or None,
        "horizon": given.horizon,
    }
    X = source[columns.for_rule + columns.adjust]
    return Loaded(X, y, keywords, settings, columns.codes, population, notes)


def _check_target_options(given: StudyOptions) -> None:
    has_rows = given.target is not None or bool(given.target_where)
    if has_rows and given.target_summary is not None:
        raise InputError("Give the target as rows or as --target-summary, not both.")
    for name in ("target_cluster", "target_weights", "target_outcomes", "target_sheet"):
        if getattr(given, name) and not has_rows:
            raise InputError(f"--{name.replace('_', '-')} needs --target or --target-where.")
    if given.target_propensity and not given.target_outcomes:
        raise InputError("--target-propensity needs --target-outcomes.")


def _in_arms(frame: pd.DataFrame, columns: Roles, arms: str | None) -> pd.DataFrame:
    """Rows with no arm stay, so that the study counts them."""
    if arms is None:
        return frame
    chosen = holding(frame, columns.treatment, items(arms), "--arms")
    return frame[chosen | frame[columns.treatment].isna().to_numpy()]


def _trial(
    frame: pd.DataFrame, columns: Roles, propensity: str | None, notes: list[str]
) -> tuple[pd.Series, dict[str, Any]]:
    def measured(name: str, yes: list[str]) -> pd.Series:
        if not yes:
            return _amounts(frame, name)
        values, told = yes_or_no(
            frame, name, yes, columns.codes.get(name, []), columns.given.blank_as_no
        )
        notes.append(told)
        return values

    treatment = frame[columns.treatment]
    keywords: dict[str, Any] = {"treatment": treatment}
    if columns.event:
        keywords["event"] = measured(columns.event, columns.event_levels)
    if name := columns.propensity(propensity):
        keywords["propensity"] = frame[name]
    elif propensity:
        keywords["propensity"] = (
            propensity
            if propensity == "equal"
            else by_held_arm(propensity, "--propensity", treatment)
        )
    return measured(columns.outcome, columns.yes), keywords


def by_held_arm(typed: str, option: str, treatment: pd.Series) -> float | dict[object, float]:
    """One number, or a number for each arm, named by its code or its value label."""
    stated = number_by_arm(typed, option)
    if isinstance(stated, dict):
        return {as_held(treatment, arm): value for arm, value in stated.items()}
    return stated


def _amounts(frame: pd.DataFrame, name: str) -> pd.Series:
    column = frame[name]
    if not pd.api.types.is_numeric_dtype(column):
        labels = factorize(column)[1]
        if labels and pd.isna(parse_numbers(labels)).all():
            raise InputError(
                f"Column {name!r} of {frame.attrs['file']} holds {listing(labels)}, not numbers. "
                f"Name the levels that count as yes, as in {name}={labels[0]}."
            )
    return column


def _target(
    given: StudyOptions, columns: Roles, extra: tuple[str, ...], notes: list[str]
) -> tuple[Target, FileRows]:
    path = given.target or given.source
    options = given.options
    if given.target is not None or given.target_sheet:
        options = replace(options, sheet=given.target_sheet)
    conditions = columns.conditions(given.target_where, "--target-where")
    own = {
        "groups": columns.name(given.target_cluster),
        "sample_weight": columns.name(given.target_weights),
    }
    inherited = {
        "groups": columns.name(given.cluster),
        "sample_weight": columns.name(given.weights),
    }
    needed = [
        *columns.for_rule,
        *own.values(),
        *(c.column for c in conditions),
        *map(columns.name, extra),
    ]
    if given.target_outcomes:
        needed += [*columns.trial, columns.propensity(given.target_propensity)]
    frame = columns.read(path, options, needed, [*columns.adjust, *inherited.values()])
    frame = filtered(frame, conditions, "--target-where")
    population = FileRows(path, frame.index, options)

    keywords: dict[str, Any] = {}
    if given.target_outcomes:
        frame = _in_arms(frame, columns, given.arms)
        y, keywords = _trial(frame, columns, given.target_propensity, notes)
        keywords["y"] = y
    for role, words in (("groups", "clusters"), ("sample_weight", "weights")):
        if (name := own[role] or inherited[role]) in frame:
            keywords[role] = frame[name]
        elif name:
            notes.append(f"{path} has no column {name!r}, so the target has no {words}.")
    return Target(frame, **keywords), population
