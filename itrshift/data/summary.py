"""A target known only from a published table of baseline characteristics."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, listing, suggestion
from itrshift.core.samples import Floats, Mask, Moments
from itrshift.data.labels import label_key
from itrshift.data.schema import Covariate, Schema
from itrshift.data.summary_table import NUMBER, parse_summary
from itrshift.data.tables import find_place, parse_numbers

# A function of one covariate at its recorded rows, and its mean in the target.
_Moment = tuple[Floats, float]

_MISSING_LEVEL = "missing"
_YES = ("yes", "y", "true", "1")
# How far one printed percentage can be from its true value.
_ROUNDING = 0.005
# With more of the source exactly at a quantile than this, the quantile only bounds a share.
_MOST_TIED = 0.05
_COMPARE: dict[str, Callable[[Floats, float], Mask]] = {
    "<": np.less,
    "<=": np.less_equal,
    "≤": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "≥": np.greater_equal,
}


@dataclass(frozen=True)
class TargetSummary:
    """Summaries of the target's covariates, to pass as ``X_target``.

    The source is reweighted to match them, which assumes that the populations differ in nothing
    else that changes the effect. Each summary describes the people whose value was recorded.

    Attributes:
        size: How many people the table describes.
        means: By covariate.
        sds: Standard deviations, for covariates that have a mean.
        medians: By covariate.
        quartiles: The lower and the upper quartile, by covariate.
        proportions: By covariate, a mapping from level to a share between 0 and 1; or for a yes/no
            covariate, the share of yes. A number's levels may be ``2``, ``">= 65"`` or ``"50-64"``
            (both ends included). The level ``"missing"`` gives the share not recorded.
    """

    size: int
    _: KW_ONLY
    means: Mapping[str, float] = field(default_factory=dict)
    sds: Mapping[str, float] = field(default_factory=dict)
    medians: Mapping[str, float] = field(default_factory=dict)
    quartiles: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    proportions: Mapping[str, float | Mapping[Any, float]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.size, Real) or not self.size >= 2 or self.size % 1 != 0:
            raise InputError(f"The summary's size is {self.size!r}. Give its number of people.")
        for kind in ("means", "sds", "medians", "quartiles", "proportions"):
            if not hasattr(getattr(self, kind), "items"):
                raise InputError(f"The summary's {kind} must be a mapping by covariate name.")
        if not self.names:
            raise InputError("The summary is empty. Give a mean, a median or a proportion.")
        for kind, figures in (("mean", self.means), ("SD", self.sds), ("median", self.medians)):
            for name, figure in figures.items():
                _require(_is_number(figure), kind, name, figure, "Give a finite number.")
        for name, sd in self.sds.items():
            _require(
                sd > 0 and name in self.means, "SD", name, sd, "It needs a mean, and to be > 0."
            )
        for name, pair in self.quartiles.items():
            valid = np.shape(pair) == (2,) and all(map(_is_number, pair))
            valid = valid and pair[0] <= self.medians.get(name, pair[0]) <= pair[1]
            _require(valid, "pair of quartiles", name, pair, "Give one each side of the median.")
        for name in dict(self.proportions):
            for share in self._shares(name).values():
                fix = "Give a share from 0 to 1; in a file, a percentage needs its % sign."
                _require(_is_number(share) and 0 <= share <= 1, "proportion", name, share, fix)

    @classmethod
    def read(cls, path: str | PathLike[str]) -> Self:
        """Read a file with columns ``covariate``, ``level``, ``statistic`` and ``value``."""
        from itrshift.data.files import read_table

        return cls.from_table(read_table(path))

    @classmethod
    def from_table(cls, table: Any) -> Self:
        """The same as ``read``, from a table in memory."""
        return cls(**parse_summary(table))

    @property
    def names(self) -> tuple[str, ...]:
        """The covariates that are summarised."""
        kinds = (self.means, self.sds, self.medians, self.quartiles, self.proportions)
        return tuple(dict.fromkeys(name for kind in kinds for name in dict(kind)))

    def moments(self, schema: Schema, X_source: Floats) -> Moments:
        """The functions to match, at the source's encoded rows, with their means in the target."""
        columns, means, owners = [], [], []
        gaps: list[tuple[str, Mask, float | None]] = []
        for given in self.names:
            covariate = _find_covariate(schema, given)
            features = X_source[:, schema.features_of([covariate.name])]
            recorded = ~np.isnan(features[:, 0])
            if not recorded.any():
                raise InputError(f"{given!r} is empty in the source. Leave it out of the summary.")
            shares, missing = self._shares_of_recorded(given, covariate)
            found = [
                *self._of_number(given, covariate, features[recorded, 0]),
                *_of_levels(covariate, features[recorded], shares),
            ]
            for values, mean in found:
                # A row that holds the target's own mean has no say in whether that is met.
                columns.append(np.full(len(X_source), float(mean)))
                columns[-1][recorded] = values
                means.append(mean)
                owners.append(covariate.name)
            if not recorded.all():
                gaps.append((covariate.name, ~recorded, missing))
        source = np.array(columns).reshape(len(means), len(X_source)).T
        stated = Moments(source, np.array(means, dtype=float), int(self.size), tuple(owners))
        return _with_missing_shares(stated, gaps)

    def _shares(self, name: str) -> dict[Any, float]:
        shares: Any = self.proportions.get(name, {})
        return dict(shares) if hasattr(shares, "items") else {None: shares}

    def _shares_of_recorded(
        self, name: str, covariate: Covariate
    ) -> tuple[dict[Any, float], float | None]:
        """The shares by level among those recorded, and the share missing if it is stated."""
        shares = self._shares(name)
        stated = [level for level in shares if label_key(level) == _MISSING_LEVEL]
        if not stated or _MISSING_LEVEL in map(label_key, covariate.levels + covariate.baseline):
            return shares, None
        missing = shares.pop(stated[0])
        _require(missing < 1, "share missing", name, missing, "Leave that covariate out.")
        of_everyone = sum(shares.values()) + missing <= 1 + _ROUNDING * (len(shares) + 1)
        return {k: v / (1 - missing * of_everyone) for k, v in shares.items()}, missing

    def _of_number(self, name: str, covariate: Covariate, x: Floats) -> Iterator[_Moment]:
        quantiles = dict(zip((0.25, 0.75), self.quartiles.get(name, ()), strict=False))
        if name in self.medians:
            quantiles[0.5] = self.medians[name]
        if covariate.is_category and (quantiles or name in self.means):
            raise InputError(
                f"{name!r} is a category in the source, so it has no mean or median. Give "
                f"proportions for its levels: {listing(covariate.levels + covariate.baseline)}."
            )
        stated = [("mean", self.means[name])] if name in self.means else []
        for kind, figure in stated + [("median or quartile", at) for at in quantiles.values()]:
            fix = f"The source's values run from {x.min():g} to {x.max():g}. Check the units."
            _require(x.min() <= figure <= x.max(), kind, name, figure, fix)
        if name in self.means:
            yield x, self.means[name]
        # With only two values the mean fixes the SD, and a rounded one would contradict it.
        if name in self.sds and np.any((x.min() < x) & (x < x.max())):
            yield ((x - self.means[name]) / self.sds[name]) ** 2, 1 - 1 / self.size
        for share, at in quantiles.items():
            below, tied = x < at, x == at
            if tied.mean() <= _MOST_TIED:
                yield below + tied / 2, share
            elif below.mean() > share:
                yield below * 1.0, share
            elif (below | tied).mean() < share:
                yield (below | tied) * 1.0, share


def _of_levels(covariate: Covariate, features: Floats, shares: dict[Any, float]) -> list[_Moment]:
    members = [_members(covariate, features, level, share) for level, share in shares.items()]
    total, cover = sum(shares.values()), np.sum(members, axis=0)
    disjoint, exhaustive = np.all(cover <= 1), np.all(cover == 1)
    if not (exhaustive or (disjoint and total > 1)):
        total = 1.0
    elif abs(total - 1) > _ROUNDING * len(shares) + 1e-9:
        raise InputError(
            f"The summary's proportions of {covariate.name!r} add up to {total:.1%}. Correct them, "
            f"or give the rest as the level {_MISSING_LEVEL!r}."
        )
    pairs = zip(members, shares.values(), strict=True)
    return [(rows * 1.0, share / total) for rows, share in pairs]


def _members(covariate: Covariate, features: Floats, level: Any, share: float) -> Mask:
    """Which source rows are at a level; None stands for yes."""
    name, known = covariate.name, covariate.levels + covariate.baseline
    if level is None:
        yes = [option for option in known if label_key(option) in _YES]
        if len(yes) != 1 and (covariate.is_category or not np.isin(features, (0, 1)).all()):
            choices = f", from {listing(known)}" if known else ", such as 1 or >= 65"
            raise InputError(f"The summary's proportion of {name!r} needs a level{choices}.")
        level = yes[0] if yes else 1
    if not covariate.is_category:
        rows = _in_range(name, features[:, 0], level)
    else:
        encoded = covariate.encode(pd.Series([level], dtype=object))[0]
        if not encoded.any() and len(covariate.baseline) > 1:
            raise InputError(
                f"{name!r} is too rarely {str(level)!r} to match. Leave that level out."
            )
        rows = (features == encoded).all(axis=1)
    if share > 0 and not rows.any():
        raise InputError(
            f"The summary has {share:.1%} with {name!r} at {str(level)!r}, and the source has "
            f"nobody. {suggestion(level, known) if known else 'Check the coding and the units.'}"
        )
    return rows


def _in_range(name: str, x: Floats, level: Any) -> Mask:
    key = label_key(level)
    if one_sided := re.fullmatch(rf"([<>]=?|[≤≥]) ?({NUMBER})", key):
        return _COMPARE[one_sided[1]](x, float(one_sided[2]))
    if between := re.fullmatch(rf"({NUMBER}) ?(?:-|\N{{EN DASH}}|to) ?({NUMBER})", key):
        return (float(between[1]) <= x) & (x <= float(between[2]))
    value = {"yes": 1.0, "no": 0.0}.get(key) if np.isin(x, (0, 1)).all() else None
    if np.isnan(value := parse_numbers([key])[0] if value is None else value):
        raise InputError(
            f"{name!r} is a number in the source, but has the level {str(level)!r} in the summary. "
            "Write the level as the source codes it, or as a range such as >= 65 or 50-64."
        )
    return x == value


def _with_missing_shares(stated: Moments, gaps: list[tuple[str, Mask, float | None]]) -> Moments:
    """Also match the share of missing values, or weight would drift to the rows that have them.

    Where it is not stated, it is what the complete covariates predict: pack-years may be missing
    for exactly the non-smokers.
    """
    if not gaps:
        return stated
    names, flags, given = zip(*gaps, strict=True)
    missing = np.column_stack(flags).astype(float)
    complete = ~np.isin(np.array(stated.covariates, dtype=str), names)
    distance = stated.source[:, complete] - stated.means[complete]
    distance /= np.maximum(np.abs(distance).max(axis=0), np.finfo(float).tiny)
    centre = distance.mean(axis=0)
    slopes = np.linalg.lstsq(distance - centre, missing, rcond=1e-9)[0]
    predicted = np.clip(missing.mean(axis=0) - centre @ slopes, 0, 1)
    shares = [guess if own is None else own for guess, own in zip(predicted, given, strict=True)]
    return Moments(
        np.column_stack([stated.source, missing]),
        np.r_[stated.means, shares],
        stated.size,
        stated.covariates + names,
    )


def _find_covariate(schema: Schema, name: str) -> Covariate:
    if label_key(name) not in map(label_key, schema.names):
        raise InputError(
            f"The summary describes {name!r}, which is not among the covariates. Add it to them, "
            f"or take it out of the summary. {suggestion(name, schema.names)}"
        )
    return schema.covariates[find_place(schema.names, name, "The source")]


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and bool(np.isfinite(float(value)))


def _require(holds: Any, kind: str, name: str, figure: object, fix: str) -> None:
    if not holds:
        raise InputError(f"The summary's {kind} of {name!r} is {figure}. {fix}")
