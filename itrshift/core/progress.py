"""Progress bars, on standard error and on terminals only."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")

_DISPLAY: ContextVar["Progress | None"] = ContextVar("progress", default=None)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress bars for the long steps inside a ``with`` block."""
    if _DISPLAY.get() is not None or not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        token = _DISPLAY.set(display)
        try:
            yield
        finally:
            _DISPLAY.reset(token)


@contextmanager
def stage(label: str | None, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar for a block, if progress is being shown. It yields a function that advances it."""
    display = _DISPLAY.get()
    if display is None or label is None:
        yield lambda: None
        return
    bar = display.add_task(label, total=total)
    try:
        yield lambda: display.advance(bar)
    finally:
        display.remove_task(bar)


def tracked(items: Iterable[Item], label: str | None, total: int | None) -> Iterator[Item]:
    """Yield the items, advancing a bar after each."""
    with stage(label, total) as advance:
        for item in items:
            yield item
            advance()
