"""From a sample to the unit-free arrays that a search works on, and back to the user's units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from itrshift.core.canonical import Canonical, rounded
from itrshift.core.parallel import row_blocks
from itrshift.core.samples import Floats, Ints, Sample
from itrshift.rules.policies import LinearPolicy

_WILD = 20


@dataclass(frozen=True, eq=False)
class Design:
    """The columns of a linear rule: each has mean 0 and SD 1 on the rows it was fitted to.

    Every feature that varies gives a column, with the mean in place of a missing value. Each
    covariate that is ever missing adds a column that says where. There is no intercept column,
    and there may be no column at all. Units, signs and the order of features leave no trace.
    Wild values, such as a code of 999999, are pulled in when the mean and SD are taken.

    Attributes:
        canonical: The map to canonical features.
        n_features: p.
        reads: For each column, the canonical feature that it comes from, (q,).
        n_values: The columns before this one hold values; the rest flag missing ones.
        mean: Subtracted from each column, (q,).
        spread: Then divided into it, (q,).
        covariate_of: The covariate behind each column, numbered in canonical order, (q,).
    """

    canonical: Canonical
    n_features: int
    reads: Ints
    n_values: int
    mean: Floats
    spread: Floats
    covariate_of: Ints

    @classmethod
    def of(cls, sample: Sample, weight: Floats | None = None) -> Self:
        """Fit the map to a sample's rows. A positive ``weight`` applies to the values' means."""
        canonical = Canonical.of(sample.X)
        covariates = [sample.covariate_of[column] for column in canonical.columns]
        number = {covariate: at for at, covariate in enumerate(dict.fromkeys(covariates))}
        values = []
        flags: dict[int, tuple[int, float, float, int]] = {}
        for feature, z in enumerate(np.ascontiguousarray(canonical(sample.X).T)):
            covariate = number[covariates[feature]]
            seen = _tamed(z[~np.isnan(z)].astype(np.float64))
            if (spread := seen.std() * np.sqrt(len(seen) / len(z))) > 0:
                typical = np.average(seen, weights=None if weight is None else weight[~np.isnan(z)])
                values.append((feature, typical, spread, covariate))
            if (share := 1 - len(seen) / len(z)) > 0:
                flags.setdefault(covariate, (feature, share, np.sqrt(share - share**2), covariate))
        reads, mean, sd, owner = np.array([*values, *flags.values()]).reshape(-1, 4).T
        return cls(
            canonical,
            sample.X.shape[1],
            reads.astype(int),
            len(values),
            mean,
            sd,
            owner.astype(int),
        )

    def __call__(self, X: Floats) -> Floats:
        """The design matrix: C-ordered float32 without NaN, (n, q)."""
        matrix = np.empty((len(X), len(self.reads)), dtype=np.float32)
        for rows in row_blocks(*X.shape):
            block = self.canonical(X[rows])[:, self.reads]
            block[:, self.n_values :] = np.isnan(block[:, self.n_values :])
            matrix[rows] = np.where(np.isnan(block), 0, (block - self.mean) / self.spread)
        return matrix

    def policy(self, intercept: Floats | float, coefficients: Floats) -> LinearPolicy:
        """The policy, in the user's units, whose scores are ``intercept + matrix @ coefficients``.

        Args:
            intercept: (K,), or a number: the second of two arms against control.
            coefficients: (q, K), or (q,) to go with a number. Control's entries need not be 0.
        """
        stacked = np.concatenate([np.asarray(intercept, dtype=float)[None], coefficients])
        if stacked.ndim == 1:
            stacked = np.column_stack([np.zeros(len(stacked)), stacked])
        stacked = stacked - stacked[:, :1]
        offset = stacked[0].copy()
        slope, if_missing = np.zeros((2, self.n_features, len(offset)))
        for column in np.flatnonzero(stacked[1:].any(axis=1)):
            read, step = self.reads[column], stacked[1 + column] / self.spread[column]
            feature, scale = self.canonical.columns[read], self.canonical.scale[read]
            if column < self.n_values:
                slope[feature] = step / scale
                at_mean = step * (self.canonical.centre[read] / scale + self.mean[column])
                if_missing[feature] += at_mean
                offset -= at_mean
            else:
                if_missing[feature] += step
                offset -= step * self.mean[column]
        return LinearPolicy(offset + 0.0, slope + 0.0, if_missing + 0.0)


def unit_weights(weight: Floats) -> Floats:
    """Row weights with mean 1, rounded so that their scale leaves no trace."""
    relative = weight / weight.max()
    return rounded(relative / relative.mean())


def unit_rewards(sample: Sample) -> tuple[Floats, float]:
    """Each arm's reward less control's, freed of the outcome's units.

    Returns:
        ``(rewards, scale)``. Rewards are (n, K) and rounded, control's column is 0, and row weights
        are not multiplied in. Their weighted mean range over the arms is 1, unless all are 0.
        ``scale * rewards`` is in the outcome's units.
    """
    gains = sample.scores - sample.scores[:, :1]
    scale = float(np.mean(unit_weights(sample.weight) * np.ptp(gains, axis=1))) or 1.0
    return rounded(gains / scale), scale


def arm_order(reward: Floats) -> Ints:
    """An order of the arms, control first, that ignores their labels. Rewards are (K, n)."""
    keys = np.abs(reward[1:]).sum(axis=1), -reward[1:].sum(axis=1)
    return np.concatenate([[0], 1 + np.lexsort(keys)])


def constant_policy(n_features: int, n_arms: int, arm: int) -> LinearPolicy:
    """The linear policy that gives everyone one arm."""
    intercept = np.where(np.arange(n_arms) == arm, 1.0, -1.0)
    intercept[0] = 0.0
    return LinearPolicy(intercept, np.zeros((n_features, n_arms)), np.zeros((n_features, n_arms)))


def _tamed(z: Floats) -> Floats:
    """Clip median-centred values at a large multiple of their usual distance from 0."""
    distances = np.abs(z[z != 0])
    if len(distances) == 0:
        return z
    rank = int(0.9 * (len(distances) - 1))
    limit = _WILD * np.partition(distances, rank)[rank]
    return np.clip(z, -limit, limit)
