"""The study: the user's input, validated and encoded once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from itrshift.core.errors import InputError, suggestion
from itrshift.core.samples import Floats, Ints, Mask, Moments, Rows, Trial
from itrshift.data.arms import costs_by_arm, find_arms
from itrshift.data.intake import Counts, Intake
from itrshift.data.labels import Label, label_key
from itrshift.data.leaks import refuse_copies, refuse_shared_rows
from itrshift.data.schema import Schema
from itrshift.data.tables import as_frame, find_column
from itrshift.data.target import Target


@dataclass(frozen=True, eq=False)
class Origin:
    """The table that a sample came from, and which of its rows the sample holds."""

    table: Any
    rows: Ints
    counts: Counts


@dataclass(frozen=True, eq=False)
class Study:
    """A source study and a target population, as arrays.

    Attributes:
        source: The source rows that have an arm. Its outcome is multiplied by ``sign``.
        target: The target, holding only the ``shared`` features. None: the source is the target.
        schema: The source's covariates.
        shared: The covariates that the target has too.
        arms: The user's labels, control first.
        sign: 1 if a larger outcome is better, and -1 if not.
        cost: Each arm's cost, in the outcome's units.
        outcome: The outcome's name.
        horizon: The end of follow-up, for a time-to-event outcome.
        source_origin: Where the source came from.
        target_origin: Where the target came from, if it is a table.
    """

    source: Trial
    target: Rows | Moments | None
    schema: Schema
    shared: Schema
    arms: tuple[Label, ...]
    sign: int
    cost: tuple[float, ...]
    outcome: str
    horizon: float | None
    source_origin: Origin
    target_origin: Origin | None

    @property
    def shared_X(self) -> Floats:
        """The source's values of the features that the target has too."""
        if self.shared == self.schema:
            return self.source.X
        return self.source.X[:, self.schema.features_of(self.shared.names)]

    def take(self, source_rows: Mask, target_rows: Mask | None) -> "Study":
        """The study cut down to some rows of each sample, such as a training fold."""
        target, target_origin = self.target, self.target_origin
        if isinstance(target, Moments):
            target = replace(target, source=target.source[source_rows])
        elif target is not None and target_origin is not None and target_rows is not None:
            target = target.take(target_rows)
            target_origin = replace(target_origin, rows=target_origin.rows[target_rows])
        return replace(
            self,
            source=self.source.take(source_rows),
            target=target,
            source_origin=replace(self.source_origin, rows=self.source_origin.rows[source_rows]),
            target_origin=target_origin,
        )

    def rule_schema(self, adjust: Any) -> Schema:
        """The covariates that a rule may use."""
        barred = _named_covariates(adjust, self.schema)
        return self.shared.select(name for name in self.shared.names if name not in barred)


def build_study(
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
    horizon: float | None = None,
    control: Any = None,
    larger_is_better: bool = True,
    cost: Any = 0,
    adjust: Any = None,
) -> Study:
    """Validate and encode the user's input. ``ShiftITR`` documents the arguments."""
    _check_outcome_settings(larger_is_better, event, horizon)
    source = Intake(X, _name_of(X, "the source"))
    arms = find_arms(source.column(treatment, "treatment"), control)
    source.keep_assigned(treatment, arms)
    schema = Schema.infer(as_frame(X).iloc[source.kept])
    trial = source.trial(
        schema,
        arms,
        y,
        treatment,
        propensity=propensity,
        sample_weight=sample_weight,
        groups=groups,
        strata=strata,
        event=event,
    )
    refuse_copies(trial, schema)
    optional = _named_covariates(adjust, schema)
    if len(optional) == len(schema.names):
        raise InputError("adjust names every covariate, which leaves none for the rule.")
    name = getattr(y, "name", None)
    study = Study(
        source=trial,
        target=None,
        schema=schema,
        shared=schema,
        arms=arms,
        sign=1 if larger_is_better else -1,
        cost=costs_by_arm(cost, arms),
        outcome=name if isinstance(name, str) and name else "the outcome",
        horizon=horizon,
        source_origin=Origin(X, source.kept, source.counts),
        target_origin=None,
    )
    if hasattr(X_target, "moments"):
        study = replace(study, target=X_target.moments(schema, trial.X))
    elif X_target is not None:
        target = X_target if isinstance(X_target, Target) else Target(X_target)
        study = _with_target(study, target, optional)
    return with_outcomes(study, lambda sample: replace(sample, y=study.sign * sample.y))


def with_outcomes(study: Study, change: Callable[[Trial], Trial]) -> Study:
    """Apply a function to each sample that has outcomes."""
    target = change(study.target) if isinstance(study.target, Trial) else study.target
    return replace(study, source=change(study.source), target=target)


def _with_target(study: Study, target: Target, optional: set[str]) -> Study:
    intake = Intake(target.X, _name_of(target.X, "the target"))
    shared = _shared_schema(study, intake, optional)
    rows: Rows
    if target.y is None and target.treatment is None:
        rows = intake.rows(shared, target.sample_weight, target.groups)
    elif target.y is None or target.treatment is None:
        raise InputError("A Target with its own trial needs both y and treatment.")
    else:
        _check_outcome_settings(True, target.event, study.horizon)
        intake.keep_assigned(target.treatment, study.arms)
        rows = intake.trial(
            shared,
            study.arms,
            target.y,
            target.treatment,
            propensity=target.propensity,
            sample_weight=target.sample_weight,
            groups=target.groups,
            event=target.event,
        )
    if rows.groups is not None and not np.ptp(rows.groups):
        # One clinic is not a sample of clinics: it is the population, and its people the sample.
        rows = replace(rows, groups=None)
    if isinstance(rows, Trial):
        refuse_shared_rows(study.source, study.schema.features_of(shared.names), rows)
    origin = Origin(target.X, intake.kept, intake.counts)
    return replace(study, target=rows, shared=shared, target_origin=origin)


def _shared_schema(study: Study, intake: Intake, optional: set[str]) -> Schema:
    frame = study.schema.frame(intake.table, intake.what)
    present = set(map(label_key, frame.columns))
    names = []
    for name in study.schema.names:
        if name in optional and label_key(name) not in present:
            continue
        column = find_column(frame, name, intake.what)
        if (
            column.notna().any()
            or np.isnan(study.source.X[:, study.schema.features_of([name])]).all()
        ):
            names.append(name)
        elif name not in optional:
            raise InputError(
                f"Column {name!r} of {intake.what} is empty, so a rule cannot use it. "
                "Leave it out of the covariates, or name it in adjust (--adjust)."
            )
    return study.schema.select(names)


def _name_of(table: Any, role: str) -> str:
    """Messages name the file that a table was read from, if it records one."""
    return str(getattr(table, "attrs", {}).get("file", role))


def _named_covariates(adjust: Any, schema: Schema) -> set[str]:
    if adjust is None:
        return set()
    several = isinstance(adjust, Iterable) and not isinstance(adjust, str)
    name_of_key = {label_key(name): name for name in schema.names}
    names = set()
    for given in adjust if several else [adjust]:
        name = given if given in schema.names else name_of_key.get(label_key(given))
        if name is None and isinstance(given, int | np.integer) and 0 <= given < len(schema.names):
            name = schema.names[given]
        if name is None:
            raise InputError(
                f"adjust names {str(given)!r}, which is not a column of X. "
                + suggestion(given, schema.names)
            )
        names.add(name)
    return names


def _check_outcome_settings(larger_is_better: Any, event: Any, horizon: Any) -> None:
    if not isinstance(larger_is_better, bool | np.bool_):
        raise InputError(f"larger_is_better is {larger_is_better!r}. Give True or False.")
    if (event is None) != (horizon is None):
        raise InputError("A time-to-event outcome needs both event and horizon.")
    if horizon is not None and not (isinstance(horizon, Real) and 0 < float(horizon) < np.inf):
        raise InputError(f"horizon is {horizon!r}. Give a positive time, in the outcome's units.")
