"""Training rows, prepared once for all the forests that are grown on them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.errors import InputError
from itrshift.core.folds import assign_folds
from itrshift.core.samples import Floats, Ints, Mask
from itrshift.core.seeds import generator
from itrshift.forest.binning import Binning

_MOST_BUCKETS = 1024
# A row this much lighter than the heaviest is lost in float32 sums, and counts as weightless.
_LIGHTEST = 1e-12


@dataclass(frozen=True, eq=False)
class Training:
    """Binned rows, dealt at random into buckets that keep clusters whole.

    Trees draw buckets, not rows. That one device gives cluster sampling, and a record of what each
    tree used whose size does not grow with the data.

    Attributes:
        binning: The map from covariates to codes.
        codes: Every row's codes.
        weight: Row weights, (n,), averaging 1 over the rows that have any.
        buckets: Each row's bucket. A cluster with no weight is in the spare one, never drawn.
        order: The rows that have weight, sorted by bucket.
        starts: Where each bucket begins in ``order``, and then its length.
    """

    binning: Binning
    codes: Ints
    weight: Floats
    buckets: Ints
    order: Ints
    starts: Ints

    @classmethod
    def of(cls, X: Floats, weight: Floats | None, groups: Ints | None, seed: int | None) -> Self:
        """Prepare a matrix, (n, p), in which NaN means missing."""
        weight = np.ones(len(X)) if weight is None else weight
        counted: Mask = weight > _LIGHTEST * weight.max(initial=0)
        rows = np.flatnonzero(counted)
        units = np.arange(len(X)) if groups is None else np.unique(groups, return_inverse=True)[1]
        rng = generator(seed, "buckets")
        dealt = assign_folds(len(rows), _MOST_BUCKETS, rng, groups=units[rows])
        sizes = np.bincount(dealt)
        if len(sizes) < 2:
            unit = "rows" if groups is None else "clusters"
            raise InputError(
                f"A forest needs at least 2 {unit} with weight, and there are {len(sizes)}. "
                f"Give more {unit}."
            )
        bucket_of_unit = np.full(len(X), len(sizes), dtype=np.uint16)
        bucket_of_unit[units[rows]] = dealt
        buckets = bucket_of_unit[units]
        binning = Binning.of(X if counted.all() else X[rows])
        relative = np.where(counted, weight / weight.max(), 0).astype(np.float32)
        return cls(
            binning,
            binning(X),
            relative / relative[rows].mean(dtype=np.float64),
            buckets,
            rows[np.argsort(buckets[rows], kind="stable")],
            np.concatenate([[0], sizes.cumsum()]),
        )
