"""Random streams that depend on one seed and a purpose, never on global state or call order."""

import zlib

import numpy as np


def generator(seed: int | None, *purpose: str | int) -> np.random.Generator:
    """An independent stream for each purpose. No seed means seed 0."""
    keys = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in purpose]
    return np.random.default_rng(np.random.SeedSequence(seed or 0, spawn_key=keys))


def child_seed(seed: int | None, *purpose: str | int) -> int:
    """A seed for one purpose, small enough for any library."""
    return int(generator(seed, *purpose).integers(2**31 - 1))
