"""Threads and workers.

BLAS always runs on one thread, because its sums change with its thread count. The parallelism is
ours: independent tasks whose results are combined in a fixed order.
"""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from numbers import Integral
from typing import TypeVar

from itrshift.core.errors import InputError
from itrshift.core.progress import tracked

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """How many threads the current work may use."""
    return _THREADS.get() or _available()


@contextmanager
def threads(n_jobs: int | None = None) -> Iterator[None]:
    """Run a block on ``n_jobs`` threads. None or -1 takes all that the caller has; -2 all but one.

    Every public entry point that computes opens this.
    """
    if n_jobs == 0 or not isinstance(n_jobs, Integral | None):
        raise InputError(f"n_jobs is {n_jobs!r}. Give a number of threads, or -1 for all cores.")
    wanted = -1 if n_jobs is None else n_jobs
    count = wanted if wanted > 0 else max(thread_count() + 1 + wanted, 1)
    if _THREADS.get() is None:
        import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be limited)
        from threadpoolctl import threadpool_limits

        limit = threadpool_limits(1, user_api="blas")
    else:
        limit = nullcontext()
    token = _THREADS.set(count)
    try:
        with limit:
            yield
    finally:
        _THREADS.reset(token)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
) -> list[Result]:
    """Map over threads that share memory, in order. Tasks divide the threads among them."""
    tasks = list(items)
    workers = min(thread_count(), len(tasks))
    if workers <= 1:
        return list(tracked(map(function, tasks), label, len(tasks)))
    pool = ThreadPoolExecutor(
        workers, initializer=_THREADS.set, initargs=(thread_count() // workers,)
    )
    try:
        return list(tracked(pool.map(function, tasks), label, len(tasks)))
    finally:
        # Not waiting keeps Ctrl-C prompt.
        pool.shutdown(wait=False, cancel_futures=True)


def worker_map(
    function: Callable[[Item], Result], items: Iterable[Item], label: str | None = None
) -> list[Result]:
    """Map whole fits: over threads, or over Dask inside ``joblib.parallel_config("dask")``."""
    from joblib.parallel import get_active_backend

    client = getattr(get_active_backend()[0], "client", None)
    if client is None:
        return thread_map(function, items, label)
    # joblib would scatter the data, and wait for ever if the worker that held it were lost.
    # Sent as a task, it stays with the scheduler, which can hand it out again.
    shared = client.submit(partial(partial, _on_worker, function), pure=False)
    futures = [client.submit(operator.call, shared, item, pure=False) for item in items]
    return list(tracked((future.result() for future in futures), label, len(futures)))


def _on_worker(function: Callable[[Item], Result], item: Item) -> Result:
    with threads():
        return function(item)


def _available() -> int:
    from joblib import cpu_count

    # joblib and Dask set this in their workers to each one's share of the machine.
    share = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(share), cpu_count()), 1) if share.isdigit() else int(cpu_count())
