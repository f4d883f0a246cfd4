"""Run replicates in parallel, and pick up after a kill."""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd

from itrshift.core.errors import InputError
from itrshift.core.parallel import prepare_for_workers, thread_count, threads
from itrshift.core.progress import show_progress, tracked
from itrshift.core.seeds import child_seed
from itrshift.simulation.store import Row, open_store

Replicate = Callable[[int, int], Mapping[str, Any] | Iterable[Mapping[str, Any]]]
_Finished = tuple[int, list[Row]]

_CONNECT_SECONDS = 10


def run_replicates(
    function: Replicate,
    replicates: int,
    *,
    store: str | Path | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Call ``function(replicate, seed)`` for replicates 0, 1, ... and gather its rows.

    A replicate's seed depends only on ``seed`` and its number, so the results are the same however
    the work is spread, interrupted or extended.

    Args:
        function: Returns one row or several, each a mapping from names to numbers or text.
        replicates: How many to have in all. Those already in the store are not run again.
        store: A file that keeps each replicate as it finishes.
        settings: Whatever else the results depend on, as numbers, text and lists. A store needs
            it, and refuses to resume with other settings or another seed.
        seed: The seed of the whole run.
        n_jobs: The number of worker processes on this machine; -1 is one for each core.
        scheduler: The address of a Dask scheduler, whose workers are used instead.

    Returns:
        The rows in order of replicate, with a first column ``replicate``.
    """
    for name, number, least in (("replicates", replicates, 1), ("seed", seed, 0)):
        if not isinstance(number, Integral) or number < least:
            raise InputError(f"{name} is {number!r}. Give a whole number, {least} or more.")
    if store is not None and settings is None:
        raise InputError("A store needs settings= to tell this run from others. Describe the run.")
    with open_store(store, {**(settings or {}), "run seed": seed}) as results:
        done = results.finished()
        if waiting := [replicate for replicate in range(replicates) if replicate not in done]:
            prepare_for_workers()
            task = partial(_run_one, function, seed)
            arrivals = (
                _on_cluster(task, waiting, scheduler)
                if scheduler is not None
                else _on_machine(task, waiting, n_jobs)
            )
            with show_progress(), closing(arrivals):
                for replicate, rows in tracked(arrivals, "Replicates", len(waiting)):
                    results.add(replicate, rows)
        finished = results.finished()
    return _as_frame({replicate: finished[replicate] for replicate in range(replicates)})


def load_replicates(store: str | Path) -> pd.DataFrame:
    """The rows that a store holds so far, even while its run goes on."""
    with open_store(store, None) as results:
        return _as_frame(results.finished())


def _run_one(function: Replicate, seed: int, replicate: int) -> _Finished:
    own_seed = child_seed(seed, "replicate", replicate)
    try:
        with threads(1):
            rows = function(replicate, own_seed)
            return replicate, [dict(row) for row in ([rows] if isinstance(rows, Mapping) else rows)]
    except Exception as error:
        error.add_note(f"This was in replicate {replicate}, whose seed is {own_seed}.")
        raise


def _on_machine(
    task: Callable[[int], _Finished], waiting: list[int], n_jobs: int | None
) -> Generator[_Finished, None, None]:
    from joblib import Parallel, delayed

    with threads(n_jobs):
        workers = min(thread_count(), len(waiting))
    run = Parallel(n_jobs=workers, batch_size=1, return_as="generator_unordered")
    yield from run(delayed(task)(replicate) for replicate in waiting)


def _on_cluster(
    task: Callable[[int], _Finished], waiting: list[int], address: str
) -> Generator[_Finished, None, None]:
    try:
        from distributed import Client, as_completed
    except ImportError:
        raise InputError(
            "A scheduler needs the extra itrshift[cluster]: pip install 'dask[distributed]'."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address!r} ({error}). "
            "Give the address that `dask scheduler` prints."
        ) from None
    with client:
        # The scheduler gives a lost worker's replicates to the others.
        for future in as_completed(client.map(task, waiting, pure=False), loop=client.loop):
            yield future.result()


def _as_frame(finished: Mapping[int, list[Row]]) -> pd.DataFrame:
    rows = [{"replicate": replicate, **row} for replicate, own in finished.items() for row in own]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["replicate"])
