"""Covariates in the user's terms, and their encoding as a matrix of floats."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, listing
from itrshift.core.parallel import row_blocks, thread_map
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.data.labels import label_key
from itrshift.data.tables import (
    FILE_NAME,
    as_frame,
    as_numbers,
    factorize,
    find_column,
    has_names,
    parse_numbers,
    row_name,
    value_labels,
)

MAX_COVARIATES = 2_000
MAX_FEATURES = 10_000
MAX_LEVELS = 10_000
# Rarer levels share the baseline: they could not support an effect of their own.
MAX_INDICATORS = 60
_IDENTIFIER_ROWS = 30
# SQLite, SAS and Stata have no booleans.
_BOOLEANS = (("0", "false"), ("1", "true"), ("false", "0"), ("true", "1"))


@dataclass(frozen=True)
class Covariate:
    """A number, or a category with a 0/1 feature for each of ``levels``.

    ``baseline`` levels are known, but 0 in every feature. A missing or unseen level is NaN in all.
    ``codes`` pairs an SPSS or Stata source's codes with its levels, so that either may be given.
    """

    name: str
    levels: tuple[str, ...] = ()
    baseline: tuple[str, ...] = ()
    codes: tuple[tuple[str, str], ...] = ()

    @property
    def is_category(self) -> bool:
        """Whether it has levels."""
        return bool(self.levels or self.baseline)

    @property
    def width(self) -> int:
        """Its number of features."""
        return len(self.levels) if self.is_category else 1

    @classmethod
    def infer(cls, name: str, column: pd.Series) -> Self:
        """Decide what a source column is."""
        if pd.api.types.is_numeric_dtype(column):
            return cls(name)
        if column.dtype.kind in "mM":
            raise InputError(f"Column {name!r} holds dates or times. Turn it into a number first.")
        codes, labels = factorize(column)
        counts = np.bincount(codes[codes >= 0], minlength=len(labels))
        is_number = ~np.isnan(parse_numbers(labels))
        declared = isinstance(column.dtype, pd.CategoricalDtype)
        if not labels or (not declared and _meant_as_numbers(counts, is_number)):
            return cls(name)
        if len(labels) > MAX_LEVELS or len(labels) > max(counts.sum() / 2, _IDENTIFIER_ROWS):
            raise InputError(
                f"Column {name!r} has {len(labels)} different values in {counts.sum()} rows "
                f"({listing(labels[:3])}, ...), like an identifier or free text. "
                "Leave it out of the covariates, or group its values."
            )
        _refuse_near_copies(name, column, codes, labels)
        commonest_first = [str(labels[code]) for code in np.argsort(-counts, kind="stable")]
        keys = {label_key(label) for label in labels}
        coded = tuple((k, v) for k, v in value_labels(column).items() if label_key(v) in keys)
        if len(labels) == 2:
            return cls(name, (commonest_first[1],), (commonest_first[0],), coded)
        levels, baseline = commonest_first[:MAX_INDICATORS], commonest_first[MAX_INDICATORS:]
        return cls(name, tuple(sorted(levels)), tuple(sorted(baseline)), coded)

    def read(self, column: pd.Series, what: str = "the table") -> Floats | Ints:
        """One value a row, (n,): the number, or the level's place (-1 if missing or unseen)."""
        if self.is_category:
            codes, labels = factorize(column)
            return np.array([*self._rows(labels, column), -1])[codes]
        what = f"Column {self.name!r} of {column.attrs.get(FILE_NAME, what)}"
        if (labelled := value_labels(column)) and not pd.api.types.is_numeric_dtype(column):
            code_of = {label: code for code, label in labelled.items()}
            column = column.astype(object).map(lambda cell: code_of.get(cell, cell))
        return as_numbers(column, what)

    def spread(self, values: Floats | Ints) -> Floats:
        """The features of what ``read`` gave, (n, width)."""
        if not self.is_category:
            return np.asarray(values[:, None], dtype=float)
        rows = np.vstack([np.eye(self.width), np.zeros(self.width), np.full(self.width, np.nan)])
        return rows[np.asarray(values, dtype=np.intp)]

    def encode(self, column: pd.Series, what: str = "the table") -> Floats:
        """Its features, (n, width)."""
        return self.spread(self.read(column, what))

    def unseen(self, column: pd.Series) -> Mask:
        """Which rows hold a level that the source did not have."""
        if not self.is_category:
            return np.zeros(len(column), dtype=bool)
        codes, labels = factorize(column)
        return np.array([*(row < 0 for row in self._rows(labels, column)), False])[codes]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The level that each code stands for, both as keys. A level's own name comes first."""
        pairs = ((label_key(code), label_key(level)) for code, level in _BOOLEANS + self.codes)
        known = self._row_of_key
        return {code: level for code, level in pairs if level in known and code not in known}

    def _rows(self, labels: list[Any], column: pd.Series) -> list[int]:
        aliases = self.aliases
        # A table with value labels of its own may number them differently from the source.
        if labelled := value_labels(column):
            aliases = {code: label_key(label) for code, label in labelled.items()}
            aliases |= {label: code for code, label in aliases.items()}
        known = self._row_of_key
        keys = map(label_key, labels)
        return [known.get(key if key in known else aliases.get(key, key), -1) for key in keys]

    @cached_property
    def _row_of_key(self) -> dict[str, int]:
        rows = {label_key(level): self.width for level in self.baseline}
        return rows | {label_key(level): j for j, level in enumerate(self.levels)}


def _refuse_near_copies(name: str, column: pd.Series, codes: Ints, labels: list[Any]) -> None:
    """Two levels that differ by a final full stop, or by the width of their letters, are a slip."""
    first_code: dict[str, int] = {}
    for code, label in enumerate(labels):
        bare = unicodedata.normalize("NFKC", label_key(label)).rstrip(".")
        if (other := first_code.setdefault(bare, code)) != code:
            raise InputError(
                f"Column {name!r} has {labels[other]!r} in {row_name(column, codes == other)} and "
                f"{label!r} in {row_name(column, codes == code)}. Spell them alike, or rename one."
            )


def _meant_as_numbers(counts: Ints, is_number: Mask) -> bool:
    """Whether any other text in a column is a slip, which encoding will point out.

    Stages 1, 2, 3 and "4a" are a category. Weights with one "7o", or with many "<5", are not.
    """
    share, distinct = counts[is_number].sum() / counts.sum(), is_number.sum()
    scattered = distinct > 0 and share >= 0.5 and (counts[~is_number] == 1).all()
    many = (distinct >= 5 and share >= 0.8) or (distinct >= 10 and share >= 0.25)
    return bool(share >= 0.98 or scattered or many)


@dataclass(frozen=True)
class Schema:
    """The covariates of a study or rule, in the order of their features.

    Attributes:
        covariates: The covariates.
        positions: The names that a table without names is given, by position: all the columns of
            the table that the schema was inferred from.
    """

    covariates: tuple[Covariate, ...]
    positions: tuple[str, ...] = ()

    @classmethod
    def infer(cls, table: Any) -> Self:
        """The schema of a source table, all of whose columns are covariates."""
        frame = as_frame(table)
        if not 0 < frame.shape[1] <= MAX_COVARIATES:
            raise InputError(
                f"There are {frame.shape[1]} covariates. Give between 1 and {MAX_COVARIATES}."
            )
        names = tuple(frame.columns)
        covariates = tuple(Covariate.infer(n, find_column(frame, n, "X")) for n in names)
        if (width := sum(covariate.width for covariate in covariates)) > MAX_FEATURES:
            raise InputError(
                f"The covariates make {width:,} features, counting each level of a category, and "
                f"the most is {MAX_FEATURES:,}. Name fewer, or group their levels."
            )
        return cls(covariates, names)

    def __getitem__(self, name: str) -> Covariate:
        return self.covariates[self.names.index(name)]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The covariates' names."""
        return tuple(covariate.name for covariate in self.covariates)

    @cached_property
    def first_feature(self) -> dict[str, int]:
        """Where each covariate's features start, by name."""
        starts = np.cumsum([0, *(covariate.width for covariate in self.covariates)])
        return dict(zip(self.names, starts[:-1].tolist(), strict=True))

    @cached_property
    def covariate_of(self) -> tuple[int, ...]:
        """For each feature, the index of its covariate."""
        return tuple(j for j, c in enumerate(self.covariates) for _ in range(c.width))

    @property
    def feature_names(self) -> tuple[str, ...]:
        """A readable name for each feature."""
        return tuple(
            name
            for c in self.covariates
            for name in ([f"{c.name} = {v}" for v in c.levels] if c.is_category else [c.name])
        )

    def select(self, names: Iterable[str]) -> "Schema":
        """The schema of some of the covariates, in their present order."""
        kept = set(names)
        return Schema(tuple(c for c in self.covariates if c.name in kept), self.positions)

    def features_of(self, names: Iterable[str]) -> list[int]:
        """The indexes of some covariates' features."""
        kept, own = set(names), self.names
        return [f for f, j in enumerate(self.covariate_of) if own[j] in kept]

    def frame(self, table: Any, what: str = "the table") -> pd.DataFrame:
        """A table as a DataFrame, its columns named by position if they have no names."""
        frame = as_frame(table, what)
        if has_names(table):
            return frame
        positions = self.positions or self.names
        if frame.shape[1] != len(positions):
            raise InputError(
                f"{what} has {frame.shape[1]} unnamed columns, but the source had "
                f"{len(positions)}: {listing(positions)}. Give one row of those for each person."
            )
        return frame.set_axis(list(positions), axis=1)

    def encode(self, table: Any, what: str = "the table") -> Floats:
        """The features of a table, (n, p). Columns match by name, and others are ignored."""
        frame = self.frame(table, what)
        values = [c.read(find_column(frame, c.name, what), what) for c in self.covariates]
        features = np.empty((len(frame), len(self.covariate_of)))

        def fill(rows: slice) -> None:
            features[rows] = self.spread([read[rows] for read in values], len(features[rows]))

        thread_map(fill, row_blocks(*features.shape))
        return features

    def spread(self, values: Iterable[Floats | Ints], n_rows: int) -> Floats:
        """The features, (n, p) in column order, of what each covariate's ``read`` gave."""
        features = np.empty((n_rows, len(self.covariate_of)), order="F")
        for covariate, read in zip(self.covariates, values, strict=True):
            start = self.first_feature[covariate.name]
            features[:, start : start + covariate.width] = covariate.spread(read)
        return features
