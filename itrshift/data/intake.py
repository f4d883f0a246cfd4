"""One table and its columns of arms, outcomes and design, checked and turned into arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.canonical import rounded
from itrshift.core.errors import InputError
from itrshift.core.samples import Floats, Ints, Rows, Trial
from itrshift.data.arms import encode_arms
from itrshift.data.labels import Label
from itrshift.data.propensity import (
    refuse_if_contradicted,
    shares_within_strata,
    stated_propensity,
)
from itrshift.data.schema import Schema
from itrshift.data.tables import as_column, as_frame, as_numbers, factorize, row_name

MIN_ROWS_PER_ARM = 5


@dataclass(frozen=True)
class Counts:
    """What became of a table's rows.

    Attributes:
        given: Rows in the table.
        used: Rows kept, those without an outcome included.
        no_arm: Rows left out because they have no arm.
        no_weight: Rows left out because their weight is 0.
        no_outcome: Rows kept without an outcome. The scores correct for them.
        incomplete_strata: Strata left out because they lack an arm.
        in_incomplete_strata: The rows in those strata.
    """

    given: int
    used: int
    no_arm: int = 0
    no_weight: int = 0
    no_outcome: int = 0
    incomplete_strata: tuple[str, ...] = ()
    in_incomplete_strata: int = 0


class Intake:
    """Reads the columns that describe a table's rows, narrowing ``kept`` to the usable ones."""

    def __init__(self, table: Any, what: str) -> None:
        self.table = table
        self.what = what
        # Beside a table with no index, the first Series sets the one that the others must have.
        self._indexed = table.to_frame() if isinstance(table, pd.Series) else table
        n_rows = len(as_frame(table, what))
        if n_rows == 0:
            raise InputError(f"There are no rows in {what}.")
        self.kept: Ints = np.arange(n_rows)
        self.counts = Counts(given=n_rows, used=n_rows)

    def column(self, values: Any, role: str) -> pd.Series:
        """A column's kept rows."""
        if isinstance(values, pd.Series) and not isinstance(self._indexed, pd.DataFrame):
            self._indexed = pd.DataFrame(index=values.index)
        column = as_column(values, self._name(values, role), self._indexed, self.counts.given)
        return column.iloc[self.kept]

    def rows(self, schema: Schema, sample_weight: Any = None, groups: Any = None) -> Rows:
        """Covariates, weights and clusters."""
        self._drop_weightless(sample_weight)
        weight: Floats = np.ones(len(self.kept))
        if sample_weight is not None:
            weight = self._numbers(sample_weight, "sample_weight")
            weight = rounded(weight / weight.mean())
        frame = schema.frame(self.table, self.what)
        frame = frame if len(self.kept) == len(frame) else frame.iloc[self.kept]
        clusters = None if groups is None else self._codes(groups, "groups")[0]
        return Rows(X=schema.encode(frame, self.what), weight=weight, groups=clusters)

    def keep_assigned(self, treatment: Any, arms: tuple[Label, ...]) -> None:
        """Leave out the rows that have no arm."""
        self._drop(self._arm(treatment, arms) < 0, "no_arm")

    def trial(
        self,
        schema: Schema,
        arms: tuple[Label, ...],
        y: Any,
        treatment: Any,
        *,
        propensity: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        strata: Any = None,
        event: Any = None,
    ) -> Trial:
        """The whole study, in the user's direction. Call ``keep_assigned`` first."""
        self._drop_weightless(sample_weight)
        if strata is not None:
            self._drop_incomplete_strata(strata, self._arm(treatment, arms), y, len(arms))
        rows = self.rows(schema, sample_weight, groups)
        outcome, ended = self._outcome(y, event)
        trial = Trial(
            **vars(rows),
            y=outcome,
            arm=self._arm(treatment, arms),
            n_arms=len(arms),
            strata=None if strata is None else self._codes(strata, "strata")[0],
            event=ended,
        )
        self._require_every_arm(trial, arms)
        if ended is None and np.nanmin(outcome) == np.nanmax(outcome):
            raise InputError(
                f"{self._name(y, 'The outcome')} is {np.nanmin(outcome):g} wherever it is "
                "recorded, so no arm can differ from another. Check the column."
            )
        self.counts = replace(self.counts, no_outcome=int(np.isnan(outcome).sum()))
        if propensity is not None:
            known = stated_propensity(propensity, arms, self._probability, len(trial))
            refuse_if_contradicted(trial, known, arms)
            return replace(trial, propensity=known)
        if trial.strata is not None:
            shares = shares_within_strata(trial.arm, trial.strata, len(arms))
            return replace(trial, propensity=shares)
        return trial

    def _name(self, values: Any, role: str) -> str:
        name = getattr(values, "name", None)
        return f"{role} (column {name!r}) of {self.what}" if name else f"{role} of {self.what}"

    def _drop(self, unusable: Any, reason: str) -> None:
        self.kept = self.kept[~unusable]
        tally: dict[str, Any] = {reason: getattr(self.counts, reason) + int(unusable.sum())}
        self.counts = replace(self.counts, used=len(self.kept), **tally)

    def _arm(self, treatment: Any, arms: tuple[Label, ...]) -> Ints:
        column = self.column(treatment, "treatment")
        return encode_arms(column, arms, self._name(treatment, "The treatment"))

    def _refuse(self, flagged: Any, values: Any, role: str, fault: str, fix: str) -> None:
        if flagged.any():
            where = row_name(self.column(values, role), flagged)
            raise InputError(f"{self._name(values, role)} {fault} in {where}. {fix}")

    def _numbers(self, values: Any, role: str, *, complete: bool = True) -> Floats:
        numbers = as_numbers(self.column(values, role), self._name(values, role))
        self._refuse(np.isnan(numbers) & complete, values, role, "is missing", "Fill it in.")
        return numbers

    def _codes(self, values: Any, role: str) -> tuple[Ints, list[Any]]:
        codes, labels = factorize(self.column(values, role))
        self._refuse(codes < 0, values, role, "is missing", "Fill it in, or leave the row out.")
        return codes, labels

    def _probability(self, value: Any) -> Floats:
        if isinstance(value, int | float | np.number):
            return np.full(len(self.kept), float(value))
        return self._numbers(value, "propensity")

    def _drop_weightless(self, sample_weight: Any) -> None:
        if sample_weight is None:
            return
        weight = self._numbers(sample_weight, "sample_weight")
        self._refuse(weight < 0, sample_weight, "sample_weight", "is negative", "Correct it.")
        if not weight.any():
            raise InputError(f"{self._name(sample_weight, 'sample_weight')} is 0 in every row.")
        self._drop(weight == 0, "no_weight")

    def _outcome(self, y: Any, event: Any) -> tuple[Floats, Floats | None]:
        outcome = self._numbers(y, "The outcome", complete=False)
        if event is None:
            return outcome, None
        ended = self._numbers(event, "event", complete=False)
        fix = "Code the event as 1 and censoring as 0."
        self._refuse(~np.isin(np.nan_to_num(ended), (0, 1)), event, "event", "is not 0 or 1", fix)
        self._refuse(outcome < 0, y, "The follow-up time", "is negative", "Correct it.")
        return np.where(np.isnan(ended), np.nan, outcome), np.nan_to_num(ended)

    def _drop_incomplete_strata(self, strata: Any, arm: Ints, y: Any, n_arms: int) -> None:
        codes, labels = self._codes(strata, "strata")
        seen = ~np.isnan(self._outcome(y, None)[0])
        has_arm = np.zeros((len(labels), n_arms), dtype=bool)
        has_arm[codes[seen], arm[seen]] = True
        incomplete = has_arm.sum(axis=1) < n_arms
        if incomplete.all():
            raise InputError(
                f"No stratum in {self._name(strata, 'strata')} has outcomes in every arm. "
                "If whole units were randomised, they are clusters and not strata."
            )
        names = tuple(str(labels[code]).removesuffix(".0") for code in np.flatnonzero(incomplete))
        self.counts = replace(self.counts, incomplete_strata=names)
        self._drop(incomplete[codes], "in_incomplete_strata")

    def _require_every_arm(self, trial: Trial, arms: tuple[Label, ...]) -> None:
        sizes = np.bincount(trial.arm[~np.isnan(trial.y)], minlength=len(arms))
        if sizes.min() < MIN_ROWS_PER_ARM:
            raise InputError(
                f"Arm {str(arms[sizes.argmin()])!r} has an outcome in only {sizes.min()} rows of "
                f"{self.what}, and each arm needs {MIN_ROWS_PER_ARM}. Check that label's "
                "spelling, or leave the arm out (--arms on the command line)."
            )
