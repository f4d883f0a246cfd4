"""Arm labels, their codes, and values given by arm."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from itrshift.core.errors import InputError, listing, suggestion
from itrshift.core.samples import Ints
from itrshift.data.labels import Label, label_key
from itrshift.data.tables import factorize, row_name

MAX_ARMS = 50
_CONTROL_OF_CODING = {
    frozenset({"0", "1"}): "0",
    frozenset({"-1", "1"}): "-1",
    frozenset({"false", "true"}): "false",
}


def find_arms(treatment: pd.Series, control: Any) -> tuple[Label, ...]:
    """The arms in a treatment column: control first, then the others in sorted order."""
    labels = factorize(treatment)[1]
    if len(labels) > MAX_ARMS:
        raise InputError(
            f"The treatment has {len(labels)} different values, and the limit is {MAX_ARMS} arms. "
            "Name the column that holds the arm, or group doses into arms."
        )
    if len(labels) < 2:
        found = f"only the arm {listing(labels)}" if labels else "no arms"
        raise InputError(f"The treatment has {found}. At least two arms are needed.")
    # Blanks turn a column of whole numbers into floats; the labels are still whole numbers.
    if all(isinstance(label, float) and label.is_integer() for label in labels):
        labels = [int(label) for label in labels]
    labels.sort(key=lambda label: (isinstance(label, str), label))
    if control is None:
        control = _CONTROL_OF_CODING.get(frozenset(map(label_key, labels)))
    if control is None:
        raise InputError(
            f"The arms are {listing(labels)}. Say which is the control, with control= "
            "(--control on the command line)."
        )
    return (labels.pop(arm_code(control, labels, "The control")), *labels)


def arm_code(label: Any, arms: Sequence[Label], what: str) -> int:
    """The position of a label among the arms."""
    if (code := _position(label, arms)) is None:
        raise InputError(
            f"{what} is {str(label)!r}, which is not an arm. {suggestion(label, arms)}"
        )
    return code


def encode_arms(column: pd.Series, arms: Sequence[Label], what: str) -> Ints:
    """Arm codes, with -1 where the arm is missing."""
    codes, labels = factorize(column)
    recoded = [
        arm_code(label, arms, f"{what} in {row_name(column, codes == code)}")
        for code, label in enumerate(labels)
    ]
    return np.array([*recoded, -1], dtype=np.intp)[codes]


def by_arm(values: Mapping[Any, Any], arms: Sequence[Label]) -> tuple[dict[int, Any], list[Any]]:
    """Key a mapping by arm code. Also returns the labels in it that are not arms."""
    codes = {label: _position(label, arms) for label in values}
    known = {code: values[label] for label, code in codes.items() if code is not None}
    return known, [label for label, code in codes.items() if code is None]


def costs_by_arm(cost: Any, arms: Sequence[Label]) -> tuple[float, ...]:
    """Each arm's cost. A plain number is the cost of every arm but control."""
    if isinstance(cost, Mapping):
        given, unknown = by_arm(cost, arms)
        for label in unknown:
            arm_code(label, arms, "A label in cost")
        values = [given.get(code, 0) for code in range(len(arms))]
    else:
        values = [0, *[cost] * (len(arms) - 1)]
    if not all(isinstance(v, int | float | np.number) and np.isfinite(v) for v in values):
        raise InputError(f"cost is {cost!r}. Give a number, or a number for each arm by label.")
    return tuple(float(value) for value in values)


def checked_budget(budget: Any) -> float | None:
    """A budget as a share of the target, or None where it cannot bind."""
    if budget is None:
        return None
    if not isinstance(budget, int | float | np.number) or not 0 <= budget <= 1:
        raise InputError(f"budget is {budget!r}. Give a share from 0 to 1, such as 0.3 for 30%.")
    return float(budget) if budget < 1 else None


def _position(label: Any, arms: Sequence[Label]) -> int | None:
    key = label_key(label)
    matches = (code for code, arm in enumerate(arms) if label_key(arm) == key or arm == label)
    return next(matches, None)
