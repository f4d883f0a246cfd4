"""What the command line does to columns: filter rows, and make levels a yes or a no."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from itrshift.cli.values import COMPARISONS, Condition, required_number
from itrshift.core.errors import InputError, listing, suggestion
from itrshift.core.samples import Mask
from itrshift.data.labels import label_key
from itrshift.data.tables import as_numbers, factorize, matches, without_codes


def holding(frame: pd.DataFrame, name: str, values: Sequence[str], option: str) -> Mask:
    """The rows that hold one of some values, each of which must occur."""
    column = frame[name]
    for value in values:
        if not matches(column, [value]).any():
            raise InputError(
                f"{option}: column {name!r} of {frame.attrs['file']} never holds {value!r}. "
                + suggestion(value, _levels(column))
            )
    return matches(column, values)


def filtered(frame: pd.DataFrame, conditions: Sequence[Condition], option: str) -> pd.DataFrame:
    """The rows that meet every condition. A missing value meets none."""
    keep = np.ones(len(frame), dtype=bool)
    for condition in conditions:
        column = frame[condition.column]
        if condition.sign in COMPARISONS:
            numbers = as_numbers(column, f"Column {condition.column!r} of {frame.attrs['file']}")
            keep &= COMPARISONS[condition.sign](
                numbers, required_number(condition.values[0], option)
            )
        else:
            held = holding(frame, condition.column, condition.values, f"{option} {condition}")
            keep &= ~held & column.notna().to_numpy() if condition.sign == "!=" else held
    if not keep.any():
        raise InputError(
            f"No row of {frame.attrs['file']} meets {option} {listing(conditions)}. Widen it."
        )
    return frame if keep.all() else frame[keep]


def yes_or_no(
    frame: pd.DataFrame, name: str, yes: Sequence[str], codes: Sequence[str], blank_as_no: bool
) -> tuple[pd.Series, str]:
    """A column as 1 for some levels and 0 for the others, and a line that says which are which."""
    blank = frame[name].isna().to_numpy()
    column = without_codes(frame[name], codes)
    is_yes = matches(column, yes)
    missing = column.isna().to_numpy() & ~(blank & blank_as_no)
    is_no = ~is_yes & ~missing
    where = f"Column {name!r} of {frame.attrs['file']}"
    if not is_no.any():
        fix = "If a blank means no, add --blank-as-no." if blank.any() else "Name fewer levels."
        raise InputError(f"{where} holds only yes ({listing(yes)}) where it is not missing. {fix}")
    no_levels = _levels(column[is_no]) + ["blank"] * bool((blank & is_no).any())
    kinds = {
        "yes": (yes, is_yes),
        "no": (no_levels, is_no),
        "missing": ([*codes, *["blank"] * (not blank_as_no)], missing),
    }
    told = "; ".join(
        f"{kind} = {listing(levels)} ({rows.sum():,} rows)"
        for kind, (levels, rows) in kinds.items()
        if levels
    )
    values = pd.Series(np.where(missing, np.nan, is_yes), frame.index)
    return values.rename(f"{name}={','.join(yes)}"), f"{where}: {told}."


def _levels(column: pd.Series) -> list[str]:
    labels = factorize(column)[1]
    return sorted(label if isinstance(label, str) else label_key(label) for label in labels)
