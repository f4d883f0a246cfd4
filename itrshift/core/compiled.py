"""The decorator for compiled kernels."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Compile with numba: cached on disk, and releasing the GIL so that threads can share it.

    A cached kernel misses edits to a callee in another file, so keep callers and callees together.
    """
    import numba

    _announce_compiling()
    settings = {"nogil": True, "error_model": "numpy", **options}

    def compile_lazily(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **settings)(function))
        except RuntimeError:  # numba found no writable folder: compile in each process.
            return cast(Function, numba.njit(**settings)(function))

    return compile_lazily


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Announcer(event.Listener):
        announced = False

        def on_start(self, started: Any) -> None:
            ours = started.data["dispatcher"].py_func.__module__.startswith("itrshift.")
            if ours and not self.announced:
                self.announced = True
                logging.getLogger("itrshift").warning(
                    "itrshift is compiling its numerical code. Later runs reuse it."
                )

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
