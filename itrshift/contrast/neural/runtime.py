"""Where torch runs: the device, and a single thread whose setting is put back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from itrshift.core.errors import InputError

_LOCK = threading.Lock()
_found: list[int] = []


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run torch without autograd on the calling thread alone: its sums vary with thread count.

    A thread that starts inside another's block inherits the count of 1. So blocks that overlap
    all restore what the first of them found.
    """
    with _LOCK:
        current = torch.get_num_threads()
        _found.append(_found[0] if _found else current)
        torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        with _LOCK:
            torch.set_num_threads(_found.pop())


def find_device(name: str) -> torch.device:
    """The torch device of that name, if this machine has it."""
    kind, _, index = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdigit():
        raise InputError(f"device is {name!r}. Give 'cpu', 'cuda' or 'cuda:N'.")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"device is {name!r}, but torch finds no such GPU. Use device='cpu'.")
    return torch.device(name)
