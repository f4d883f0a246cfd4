"""A short digest of a design or a method, to notice when a run is resumed with another."""

import hashlib
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_PLAIN = (bool, int, float, complex, str, bytes, np.generic, type(None))
_DEEPEST = 12


def fingerprint(thing: Any) -> str:
    """The same in every process for the same parameters, code and captured values.

    It follows a function into the helpers and constants of its own module, but not into libraries.
    """
    return hashlib.sha256(repr(_outline(thing, ())).encode()).hexdigest()[:12]


def _outline(thing: Any, within: tuple[int, ...]) -> Any:
    if isinstance(thing, _PLAIN):
        return repr(thing)
    if isinstance(thing, np.ndarray) and thing.dtype != object:
        return thing.shape, hashlib.sha256(thing.tobytes()).hexdigest()
    if isinstance(thing, set | frozenset):
        return sorted(map(fingerprint, thing))
    kind = getattr(thing, "__name__", None) or type(thing).__name__
    if id(thing) in within or len(within) > _DEEPEST:
        return kind
    return kind, [_outline(part, (*within, id(thing))) for part in _parts(thing)]


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, type | ModuleType):
        return []
    if isinstance(thing, Mapping):
        return list(thing.items())
    if isinstance(thing, list | tuple | np.ndarray):
        return list(thing)
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, MethodType):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, FunctionType):
        captured = [cell.cell_contents for cell in thing.__closure__ or ()]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, captured, _used(thing)]
    if hasattr(thing, "get_params"):
        return sorted(thing.get_params(deep=False).items())
    if hasattr(thing, "to_numpy"):
        return [thing.to_numpy()]
    if is_dataclass(thing):
        return [getattr(thing, field.name) for field in fields(thing)]
    return [item for item in getattr(thing, "__dict__", {}).items() if not item[0].startswith("_")]


def _used(function: FunctionType) -> list[Any]:
    """The module-level values that a function names, less the functions of other modules."""
    names: list[str] = []
    codes = [function.__code__]
    for code in codes:
        names += code.co_names
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    return [
        value
        for value in map(function.__globals__.get, names)
        if not isinstance(value, FunctionType) or value.__module__ == function.__module__
    ]
