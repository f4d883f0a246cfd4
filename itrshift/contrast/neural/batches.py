"""Training rows: the validation split, and batches with a fixed share of each arm."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from itrshift.contrast.neural.network import Network
from itrshift.contrast.neural.objective import Losses, Objective, Terms
from itrshift.core.folds import assign_folds
from itrshift.core.samples import Floats, Ints, Trial

_VALIDATION_FOLDS = 5
_MOST_VALIDATION_ROWS = 10_000


class Feed:
    """One fit's rows on the device, with a fifth of the clusters set aside for validation."""

    def __init__(self, trial: Trial, device: torch.device, rng: np.random.Generator) -> None:
        self.trial, self.rng = trial, rng
        self.all_rows = np.arange(len(trial))
        self.arm_shares = np.bincount(trial.arm, trial.weight) / trial.weight.sum()
        self.arm_entropy = -float(self.arm_shares @ np.log(self.arm_shares))
        known: Floats = np.ones(len(trial))
        if trial.propensity is not None:
            known = trial.propensity[self.all_rows, trial.arm]
        last = np.column_stack([trial.y, trial.weight, known])
        self.table = torch.from_numpy(np.hstack([trial.X, last], dtype=np.float32)).to(device)

        n_folds = max(_VALIDATION_FOLDS, len(trial) // _MOST_VALIDATION_ROWS)
        held = assign_folds(len(trial), n_folds, rng, groups=trial.groups, balance=trial.arm) == 0
        # A rare arm's rows are needed for training.
        held &= np.isin(trial.arm, trial.arm[~held])
        self.training_rows = np.flatnonzero(~held)
        checked = np.flatnonzero(held) if held.any() else self.all_rows
        self.validation_rows = rng.permutation(checked)[:_MOST_VALIDATION_ROWS]

    def by_arm(self, rows: Ints) -> list[Ints]:
        """Split rows by their arm."""
        return [rows[self.trial.arm[rows] == arm] for arm in range(self.trial.n_arms)]

    def on_device(self, rows: Ints) -> Tensor:
        """Row numbers, as an index into the table."""
        return torch.from_numpy(rows).to(self.table.device)


class Batches:
    """An endless supply of gradients, each arm's rows being reshuffled as they run out."""

    def __init__(self, network: Network, terms: Terms, feed: Feed, rows: Ints, size: int) -> None:
        self.feed, self.rows_by_arm = feed, feed.by_arm(rows)
        shares = np.array([len(own) for own in self.rows_by_arm]) / len(rows)
        self.counts = np.maximum(np.rint(min(size, len(rows)) * shares), 1).astype(int)
        self.objective = Objective(network, terms, self.counts, shares)
        self.steps_per_epoch = max(round(len(rows) / size), 1)
        self._waiting = [own[:0] for own in self.rows_by_arm]

    def gradients(self, steps: int) -> Iterator[Tensor]:
        """Yield the gradient on each of the next batches, always in the same buffer."""
        batches = np.hstack([self._draw(arm, steps) for arm in range(len(self.counts))])
        for rows in self.feed.on_device(batches):
            self.objective.load(self.feed.table, rows)
            self.objective.forward()
            self.objective.backward()
            yield self.objective.gradient.values

    def _draw(self, arm: int, steps: int) -> Ints:
        wanted, own, waiting = steps * self.counts[arm], self.rows_by_arm[arm], self._waiting[arm]
        if len(waiting) < wanted:
            passes = -((len(waiting) - wanted) // len(own))
            fresh = self.feed.rng.permuted(np.tile(own, (passes, 1)), axis=1)
            waiting = np.concatenate([waiting, fresh.ravel()])
        self._waiting[arm] = waiting[wanted:]
        return waiting[:wanted].reshape(steps, -1)


class Validation:
    """The loss on the validation rows, at whatever values the network holds when called."""

    def __init__(self, network: Network, terms: Terms, feed: Feed) -> None:
        by_arm = feed.by_arm(feed.validation_rows)
        counts = np.array([len(own) for own in by_arm])
        total_weight = feed.trial.weight[feed.validation_rows].sum()
        self.objective = Objective(network, terms, counts, counts / total_weight)
        self.objective.load(feed.table, feed.on_device(np.concatenate(by_arm)))

    def __call__(self) -> Losses:
        self.objective.forward()
        return self.objective.losses()
