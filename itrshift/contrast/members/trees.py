"""The member for steps: sums of small Bayesian trees, one for the baseline and one for each effect.

Trees are redrawn from the root, as in He & Hahn (2023), and the effects multiply the treatment less
its propensity. One short chain runs without each fold, which gives honest held-out predictions,
and the average of the chains mixes better than one long chain would.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.contrast.members.member import Member
from itrshift.contrast.members.tree_sampler import MOST_NODES, NODE, redraw, tree_sums
from itrshift.core.parallel import thread_map
from itrshift.core.samples import Floats, Ints, Trial
from itrshift.core.seeds import generator
from itrshift.forest.binning import Binning
from itrshift.scores.additive import arm_codes
from itrshift.scores.folded import Folded, chunks

_CHAINS = 5
_SWEEPS = 20
_BURN_IN = 6
_BASELINE_TREES = 12
_EFFECT_TREES = 10
_FEATURES_TRIED = 8
_CELL_BITS = 10


@dataclass(frozen=True, eq=False)
class Bins:
    """The forest's codes, coarsened and renumbered so that no bin is empty."""

    binning: Binning
    bin_of_cell: Ints

    @classmethod
    def of(cls, Z: Floats) -> Self:
        """Fit to covariates, (n, p)."""
        binning = Binning.of(Z)
        seen = map(np.unique, (binning(Z) >> _CELL_BITS).T[: len(binning.features)])
        every = np.arange(2 ** (16 - _CELL_BITS))
        table = [np.searchsorted((cells[1:] + cells[:-1]) / 2, every) for cells in seen]
        return cls(binning, np.array(table, dtype=np.uint8).reshape(-1, len(every)))

    def __call__(self, Z: Floats) -> Ints:
        """Each row's bins: uint8, (n, features)."""
        features = np.arange(len(self.bin_of_cell))
        return self.bin_of_cell[features, self.binning(Z)[:, features] >> _CELL_BITS]


@dataclass(frozen=True, eq=False)
class Trees:
    """A posterior mean over some chains.

    Attributes:
        bins: The bins that the trees split on.
        codes: The arm codes, (K, K).
        chains: For each chain and each code, the trees whose sum multiplies that code.
    """

    bins: Bins
    codes: Floats
    chains: list[list[np.ndarray]]

    def __call__(self, Z: Floats) -> Floats:
        """The mean under each arm, (n, K)."""

        def predict(rows: Ints) -> Floats:
            columns = np.ascontiguousarray(self.bins(Z[rows]).T)
            sums = [[tree_sums(trees, columns) for trees in chain] for chain in self.chains]
            return np.mean(sums, axis=0, dtype=np.float64).T @ self.codes

        return np.vstack(thread_map(predict, chunks(np.arange(len(Z)), 200 + Z.shape[1])))


def fit_trees(data: Folded) -> Member:
    """Fit to a trial that has propensities, and outcomes from which E[y | x] has been taken."""
    trial, folds = data.trial, data.folds(_CHAINS)
    bins, codes = Bins.of(data.pilot().X), arm_codes(trial)

    held_out = np.empty((len(trial), trial.n_arms))

    def chain_without(fold: int) -> list[np.ndarray]:
        pilot = data.pilot(fold)
        assert pilot.groups is not None
        rng = generator(data.seed, "trees", fold)
        chain = _chain(pilot.take(pilot.groups % _CHAINS != fold), bins, codes, rng)
        held_out[folds[fold]] = Trees(bins, codes, [chain])(trial.X[folds[fold]])
        return chain

    model = Trees(bins, codes, thread_map(chain_without, range(len(folds))))
    return Member(model, held_out)


def _chain(trial: Trial, bins: Bins, codes: Floats, rng: np.random.Generator) -> list[np.ndarray]:
    """For each code, the trees of all kept sweeps, scaled so that their sum is the average."""
    assert trial.propensity is not None
    binned, n_bins = (
        np.ascontiguousarray(bins(trial.X)),
        bins.bin_of_cell[:, -1].astype(np.intp) + 1,
    )
    (n, p), n_arms, weight = binned.shape, trial.n_arms, trial.weight
    multipliers = np.ascontiguousarray(codes[:, trial.arm] - codes @ trial.propensity.T)
    multipliers[0] = 1
    root = np.sqrt(weight)
    constants = np.linalg.lstsq((multipliers * root).T, trial.y * root, rcond=1e-6)[0]
    residual = trial.y - constants @ multipliers

    def noise() -> float:
        return float(weight @ residual**2 / max(n, 1) + 1e-9)

    sizes = [_BASELINE_TREES] + [max(round(_EFFECT_TREES / (n_arms - 1) ** 0.5), 2)] * (n_arms - 1)
    expected = noise() / np.where(np.arange(n_arms) == 0, 4, 16) / sizes
    leaf_variance, splits = expected.copy(), np.zeros((n_arms, p))
    trees = [np.zeros((size, MOST_NODES), NODE) for size in sizes]
    fits = [np.zeros((size, n), np.float32) for size in sizes]
    kept = [[np.zeros((1, MOST_NODES), NODE)] for _ in sizes]
    for sweep in range(_SWEEPS):
        for k, own in enumerate(trees):
            # Covariates in use are likelier to be used again, which finds the few among many.
            prior = splits[k] + 0.1 * splits.sum(axis=0) + 10 / max(p, 1)
            n_tried = _FEATURES_TRIED if sweep > 1 else int(np.clip(p, _FEATURES_TRIED, 50))
            redraw(
                binned, n_bins, multipliers[k], weight, leaf_variance[k], noise(),
                prior / prior.sum(), n_tried, rng, own, fits[k], residual,
            )  # fmt: skip
            splits[k] = np.bincount(own["feature"][own["child"] > 0], minlength=p)
            n_leaves = splits[k].sum() + len(own)
            leaf_variance[k] = (np.sum(own["value"] ** 2) + 3 * expected[k]) / (n_leaves + 3)
            if sweep >= _BURN_IN:
                kept[k].append(own.copy())
    chain = [np.vstack(draws) for draws in kept]
    for draws, constant in zip(chain, constants, strict=True):
        draws["value"] /= _SWEEPS - _BURN_IN
        draws["value"][0, 0] = constant
    return chain
