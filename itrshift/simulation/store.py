"""Finished replicates, in an SQLite file.

Each replicate is one transaction, so a kill leaves it either whole or absent.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from itrshift.core.errors import InputError

Row = dict[str, Any]

FORMAT = 1
# SQLite's header has a field that tells one program's files from another's: "ITRS".
_APPLICATION = 0x49545253


@dataclass(frozen=True)
class Store:
    """The rows of each finished replicate of one run."""

    database: sqlite3.Connection

    def add(self, replicate: int, rows: list[Row]) -> None:
        """Save a replicate, unless another process on the same file already has."""
        self.database.execute(
            "INSERT OR IGNORE INTO replicates VALUES (?, ?)", (replicate, _as_json(rows))
        )

    def finished(self) -> dict[int, list[Row]]:
        """The rows by replicate, in order."""
        found = self.database.execute("SELECT replicate, rows FROM replicates ORDER BY replicate")
        return {replicate: json.loads(rows) for replicate, rows in found}


@contextmanager
def open_store(path: str | Path | None, settings: Mapping[str, Any] | None) -> Iterator[Store]:
    """Open or create a store.

    Args:
        path: The file, or None to keep the results in memory.
        settings: What the run is. A file made with other settings is refused. None opens an
            existing file whatever it holds.
    """
    if path is not None and settings is None and not Path(path).is_file():
        raise InputError(f"There are no results at {path}. Run the simulation first.")
    try:
        if path is not None:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path or ":memory:", timeout=60, isolation_level=None)
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"Cannot keep results in {path} ({error}). Name another file.") from None
    with closing(database):
        try:
            stored = _prepare(database, path, settings)
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"Cannot use {path} for results ({error}). Name another file."
            ) from None
        if settings is not None:
            _require_same(path, stored, json.loads(_as_json(settings)))
        yield Store(database)


def _prepare(database: sqlite3.Connection, path: object, settings: Mapping[str, Any] | None) -> Row:
    """Lay out an empty file, and return the settings that the file holds."""

    def ask(query: str) -> Any:
        return database.execute(query).fetchone()[0]

    if settings is not None:
        database.execute("BEGIN IMMEDIATE")
        if ask("SELECT count(*) FROM sqlite_master") == 0:
            database.execute(f"PRAGMA application_id = {_APPLICATION}")
            database.execute(f"PRAGMA user_version = {FORMAT}")
            database.execute("CREATE TABLE run (settings TEXT)")
            database.execute("CREATE TABLE replicates (replicate INTEGER PRIMARY KEY, rows TEXT)")
            database.execute("INSERT INTO run VALUES (?)", (_as_json(settings),))
        database.execute("COMMIT")
    if ask("PRAGMA application_id") != _APPLICATION:
        raise InputError(f"{path} does not hold itrshift's results. Name another file.")
    if (found := ask("PRAGMA user_version")) != FORMAT:
        raise InputError(
            f"{path} holds results in format {found}, and this itrshift reads format {FORMAT}. "
            "Use the version that wrote it, or name another file."
        )
    return json.loads(ask("SELECT settings FROM run"))


def _require_same(path: object, stored: Row, wanted: Row) -> None:
    for name in sorted(stored | wanted):
        before, now = _as_json(stored.get(name)), _as_json(wanted.get(name))
        if before != now:
            raise InputError(
                f"{path} was started with other settings: {name} was {before} and is now {now}. "
                "Restore that to resume, or name another file."
            )


def _as_json(value: object) -> str:
    # Floats are written with repr, so they come back to the last bit, NaN included.
    return json.dumps(value, default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise InputError(
        f"Cannot store a {type(value).__name__}. Results and settings hold numbers, text and lists."
    )
