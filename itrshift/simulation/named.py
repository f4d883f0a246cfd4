"""Designs by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from itrshift.core.errors import InputError, suggestion
from itrshift.simulation.design import Design
from itrshift.simulation.published import design_a, design_b, design_c, design_d
from itrshift.simulation.suite import SUITE

# Each family, and an example of the numbers that choose its target.
_FAMILIES: dict[str, tuple[Callable[..., Design], str]] = {
    "a": (design_a, "0.25"),
    "b": (design_b, "0.25"),
    "c": (design_c, "0,1.469"),
    "d": (design_d, "2"),
    "d-misspecified": (partial(design_d, misspecified=True), "2"),
}


def named_design(name: str, data: str | Path | None = None) -> Design:
    """A design of the suite, or a published one such as ``a``, ``b:0.25`` or ``c:0,1.469``.

    Args:
        name: The name. Numbers after a colon choose a published design's target.
        data: The folder of real covariates, for the designs that need them.
    """
    key = name.strip().casefold()
    if key in SUITE:
        return SUITE[key].design(data)
    family, colon, target = key.partition(":")
    if family not in _FAMILIES:
        raise InputError(f"There is no design {name!r}. {suggestion(family, [*_FAMILIES, *SUITE])}")
    make, example = _FAMILIES[family]
    if not colon:
        return make()
    try:
        numbers = [float(number) for number in target.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != len(example.split(",")):
        raise InputError(f"Cannot read the target in {name!r}. Write it like {family}:{example}.")
    return make(numbers if len(numbers) > 1 else numbers[0])
