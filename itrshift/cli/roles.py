"""The columns that a study's options name, and the role of each."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from itrshift.cli.study_options import StudyOptions
from itrshift.cli.values import Condition, column_and_levels, items, number
from itrshift.core.errors import InputError, listing
from itrshift.data.files import ReadOptions, read_table
from itrshift.data.labels import label_key


@dataclass
class Roles:
    """Every column that the options name, each under one spelling."""

    given: StudyOptions
    spellings: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        given = self.given
        if (given.maximize is None) == (given.minimize is None):
            raise InputError("Name the outcome with one of --maximize and --minimize.")
        self.adjust = self.names(given.adjust)
        self.for_rule = [name for name in self.names(given.covariates) if name not in self.adjust]
        self.treatment = self.name(given.treatment)
        self.outcome, self.yes = self.with_levels(given.maximize or given.minimize or "")
        self.event, self.event_levels = self.with_levels(given.event or "")
        self.codes: dict[str, list[str]] = {}
        for name, codes in map(self.with_levels, given.missing):
            if not codes:
                raise InputError(f"--missing {name} names no codes. Write --missing {name}=CODES.")
            self.codes[name] = [*self.codes.get(name, []), *codes]
        self.trial = [name for name in (self.treatment, self.outcome, self.event) if name]
        if not (self.outcome and self.treatment):
            raise InputError("Name a column for --treatment, and for --maximize or --minimize.")
        self.refuse_as_covariates(self.for_rule + self.adjust)
        if given.blank_as_no and not (self.yes or self.event_levels):
            raise InputError("--blank-as-no needs a yes/no outcome or event, written COL=LEVELS.")

    def refuse_as_covariates(self, names: list[str]) -> None:
        if late := [name for name in names if name in self.trial]:
            raise InputError(
                f"{listing(late)} cannot be a covariate as well as the arm, outcome or event. "
                "Covariates must be known before treatment."
            )

    def name(self, typed: str | None) -> str:
        return self.spellings.setdefault(label_key(typed), typed.strip()) if typed else ""

    def names(self, typed: str | None) -> list[str]:
        return list(dict.fromkeys(map(self.name, items(typed))))

    def with_levels(self, typed: str) -> tuple[str, list[str]]:
        column, levels = column_and_levels(typed)
        return self.name(column), levels

    def conditions(self, typed: tuple[str, ...], option: str) -> list[Condition]:
        parsed = (Condition.parse(text, option) for text in typed)
        return [replace(condition, column=self.name(condition.column)) for condition in parsed]

    def propensity(self, typed: str | None) -> str:
        """The column that a propensity option names, if it names one."""
        stated = not typed or typed == "equal" or "=" in typed or number(typed) is not None
        return "" if stated else self.name(typed)

    def read(
        self, path: Path, options: ReadOptions, needed: list[str], optional: list[str]
    ) -> pd.DataFrame:
        # Blanks that mean no must stay apart from codes that mean missing.
        withheld = [self.outcome] * bool(self.yes) + [self.event] * bool(self.event_levels)
        withheld *= self.given.blank_as_no
        frame = read_table(
            path,
            columns=[name for name in dict.fromkeys(needed) if name],
            optional=[name for name in dict.fromkeys(optional) if name and name not in needed],
            missing_codes={k: codes for k, codes in self.codes.items() if k not in withheld},
            options=options,
        )
        for name in frame.columns.intersection(self.names(self.given.categorical)):
            frame[name] = frame[name].convert_dtypes().astype("category")
        return frame
