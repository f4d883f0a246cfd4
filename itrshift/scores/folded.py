"""A trial dealt into folds once, so that every model of it holds out the same rows."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from itrshift.core.folds import assign_folds
from itrshift.core.samples import Ints, Trial
from itrshift.core.seeds import generator
from itrshift.scores.basis import Basis

N_BUNDLES = 500
_PILOT_ROWS = (5_000, 20_000)
_PILOT_CELLS = 2_000_000
_CHUNK_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Folded:
    """Rows in bundles of whole clusters. Bundles make up the folds and the sandwich variances.

    Attributes:
        trial: Canonical covariates and outcomes, positive weights of mean 1, and each row's bundle
            in place of its cluster. It may have just one arm.
        strata: Classes, such as arms, that are spread over the bundles and kept in samples.
        seed: Fixes the samples.
        basis: The functions of single covariates that the models share.
    """

    trial: Trial
    strata: Ints
    seed: int | None
    basis: Basis

    @classmethod
    def of(cls, trial: Trial, strata: Ints, seed: int | None) -> Self:
        """Deal the clusters into bundles."""
        rng = generator(seed, "bundles")
        bundle = assign_folds(len(trial), N_BUNDLES, rng, groups=trial.groups, balance=strata)
        sample = _sample(trial, strata, seed, 0)
        basis = Basis.of(sample.X, n_curves=int(np.clip(1.5 * len(sample) ** 0.25, 3, 12)))
        return cls(replace(trial, groups=bundle), strata, seed, basis)

    def having(self, **changes: object) -> Self:
        """The same folds, with other outcomes, weights or arms."""
        return replace(self, trial=replace(self.trial, **changes))  # type: ignore[arg-type]

    def folds(self, n_folds: int) -> list[Ints]:
        """The rows of each fold. With few clusters there are fewer folds."""
        assert self.trial.groups is not None
        fold = self.trial.groups % n_folds
        return [np.flatnonzero(fold == k) for k in range(fold.max() + 1)]

    def pilot(self, purpose: int = 0) -> Trial:
        """The rows that have weight, or a bounded sample of them that keeps small strata whole."""
        return _sample(self.trial, self.strata, self.seed, purpose)


def chunks(rows: Ints, width: int) -> list[Ints]:
    """Split rows so that a matrix of this width stays small. There is always one chunk."""
    return np.array_split(rows, 1 + len(rows) * width // _CHUNK_CELLS)


def _sample(trial: Trial, strata: Ints, seed: int | None, purpose: int) -> Trial:
    size = np.clip(_PILOT_CELLS // max(trial.X.shape[1], 1), *_PILOT_ROWS)
    chance = (trial.weight > 0).astype(np.float64)
    if chance.sum() > size:
        totals = np.bincount(strata, trial.weight)
        allowed = size / np.count_nonzero(totals) / np.maximum(totals, 1e-9)
        chance = np.minimum(trial.weight * allowed[strata], 1)
    drawn = generator(seed, "pilot", purpose).random(len(trial)) < chance
    weight = trial.weight[drawn] / chance[drawn]
    return replace(trial.take(drawn), weight=weight / weight.mean())
