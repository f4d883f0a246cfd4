"""Random streams that depend on one seed and a purpose, never on global state or call order."""

import zlib

import numpy as np

from itrshift.core.errors import InputError


def generator(seed: int | None, *purpose: str | int) -> np.random.Generator:
    """An independent stream for each purpose. No seed means seed 0."""
    keys = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in purpose]
    return np.random.default_rng(np.random.SeedSequence(seed or 0, spawn_key=keys))


def as_seed(random_state: object) -> int:
    """Check a user's ``random_state``. None means 0, so that results always repeat."""
    if random_state is None:
        return 0
    if not isinstance(random_state, int | np.integer) or random_state < 0:
        raise InputError(f"random_state is {random_state!r}. Give a whole number, 0 or more.")
    return int(random_state)


def child_seed(seed: int | None, *purpose: str | int) -> int:
    """A seed for one purpose, small enough for any library."""
    return int(generator(seed, *purpose).integers(2**31 - 1))
