"""Threads and workers.

BLAS always runs on one thread, because its sums change with its thread count. The parallelism is
ours: independent tasks whose results are combined in a fixed order.
"""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from numbers import Integral
from threading import Semaphore
from typing import TypeVar

from itrshift.core.errors import InputError
from itrshift.core.progress import tracked

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNK_ROWS = 8192
_BLOCK_CELLS = 250_000


class _Cores:
    """The turns that threads share. Whoever computes holds one, starting with the creator."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.free = Semaphore(count - 1)


_CORES: ContextVar[_Cores | None] = ContextVar("cores", default=None)


def thread_count() -> int:
    """How many threads the current work may use."""
    return (_CORES.get() or _Cores(_available())).count


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Run a block on ``n_jobs`` threads. None or -1 takes all that the caller has; -2 all but one.

    Every public entry point that computes opens this.
    """
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for all cores.")
    outer, wanted = _CORES.get(), -1 if n_jobs is None else n_jobs
    if outer is not None and wanted in (-1, outer.count):
        yield
        return
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    token = _CORES.set(_Cores(wanted if wanted > 0 else max(thread_count() + 1 + wanted, 1)))
    try:
        with nullcontext() if outer else threadpool_limits(1, user_api="blas"):
            yield
    finally:
        _CORES.reset(token)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
) -> list[Result]:
    """Map over threads that share memory, in order. Outside ``threads`` it uses just the one.

    Maps within maps draw on the same turns, so the last fold gets the cores of those before it.
    """
    tasks, cores = list(items), _CORES.get()
    if cores is None or len(tasks) < 2 or not cores.free.acquire(blocking=False):
        return list(tracked(map(function, tasks), label, len(tasks)))

    def in_turn(item: Item) -> Result:
        with cores.free:
            return function(item)

    cores.free.release(2)  # The spare turn, and the caller's own while it waits.
    pool = ThreadPoolExecutor(cores.count, initializer=_CORES.set, initargs=(cores,))
    try:
        results = list(tracked(pool.map(in_turn, tasks), label, len(tasks)))
    finally:
        # Not waiting keeps Ctrl-C prompt.
        pool.shutdown(wait=False, cancel_futures=True)
    cores.free.acquire()
    return results


def row_chunks(n_rows: int, size: int = _CHUNK_ROWS) -> list[slice]:
    """Consecutive runs of rows, the same for any number of threads."""
    return [slice(start, start + size) for start in range(0, n_rows, size)]


def row_blocks(n_rows: int, width: int) -> list[slice]:
    """Runs of rows that are small enough to stay in a core's cache."""
    return row_chunks(n_rows, max(_BLOCK_CELLS // max(width, 1), 1))


def worker_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
) -> list[Result]:
    """Map whole fits: over threads, or over Dask inside ``joblib.parallel_config("dask")``."""
    from joblib.parallel import get_active_backend

    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return thread_map(function, items, label)
    prepare_for_workers()
    # joblib would scatter the data, and wait for ever if the worker that held it were lost.
    # Sent as a task, it stays with the scheduler, which can hand it out again.
    shared = client.submit(partial(partial, _on_worker, function), pure=False)
    futures = [client.submit(operator.call, shared, item, pure=False) for item in items]
    return list(tracked((future.result() for future in futures), label, len(futures)))


def prepare_for_workers() -> None:
    """Let a script's own functions use SciPy's, such as ``expit``, in other processes.

    pickle credits a ufunc to the first module that has it, and skips the script only under the
    name ``__main__``. So multiprocessing's second name for the script must come last.
    """
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = sys.modules.pop("__mp_main__")


def _on_worker(function: Callable[[Item], Result], item: Item) -> Result:
    with threads():
        return function(item)


def _available() -> int:
    from joblib import cpu_count

    # joblib and Dask set this in their workers to each one's share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(share), cpu_count()), 1) if share.isdigit() else int(cpu_count())
