"""The model that tells target rows from source rows, and the density ratio that follows."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from itrshift.core.samples import Floats, Rows
from itrshift.core.seeds import generator
from itrshift.scores.probability import fit_probability

_NEAREST_CERTAINTY = 1e-9
# Without overlap no tilt balances, and without shift any does. These keep the answer sensible.
_MOST_TILT = 4.0
_TILT_RIDGE = 5e-5


@dataclass(frozen=True, eq=False)
class Shift:
    """P(a row is from the target | x) on the pooled samples. The ratio is its odds times n / m.

    Attributes:
        model: The fitted probability model.
        n_source: n.
        stand_in: For each feature that the source never lacks, the value used where the target
            does; NaN for the others. A blank there says nothing about the population.
    """

    model: Any
    n_source: int
    stand_in: Floats

    @classmethod
    def fit(cls, source: Rows, target: Rows, seed: int) -> Self:
        """Fit on the features that both samples have.

        Clusters are ignored. The aim is to match these very rows, and holding out one of a few
        clusters would hide the shift.
        """
        complete = ~np.isnan(source.X).any(axis=0)
        gaps = np.flatnonzero(complete & np.isnan(target.X).any(axis=0))
        filled = target.X.copy() if len(gaps) else target.X
        stand_in = np.where(complete, target.X.mean(axis=0), np.nan)
        for feature in gaps:
            blank = np.isnan(filled[:, feature])
            seen = source.X[:, feature] if blank.all() else filled[~blank, feature]
            stand_in[feature] = seen.mean()
            # Draws, because a spike at one value would itself give the target away.
            draws = generator(seed, "blanks").integers(len(seen), size=blank.sum())
            filled[blank, feature] = seen[draws]
        model = fit_probability(
            (source.X, filled),
            np.arange(len(source) + len(target)) >= len(source),
            weight=np.concatenate([rows.weight / rows.weight.mean() for rows in (source, target)]),
            seed=seed,
        )
        return cls(model, len(source), stand_in)

    @property
    def is_constant(self) -> bool:
        """Whether the data show no shift."""
        return bool(self.model.is_constant)

    @property
    def source_probability(self) -> Floats:
        """The held-out probability at each source row, (n,)."""
        return self.model.held_out[: self.n_source]

    @property
    def target_probability(self) -> Floats:
        """The held-out probability at each target row, (m,)."""
        return self.model.held_out[self.n_source :]

    @property
    def source_ratio(self) -> Floats:
        """The held-out density ratio at each source row, (n,)."""
        return self._ratio(self.source_probability)

    @property
    def target_ratio(self) -> Floats:
        """The held-out density ratio at each target row, (m,)."""
        return self._ratio(self.target_probability)

    def ratio(self, X: Floats) -> Floats:
        """The density ratio at new rows."""
        return self._ratio(self.model.predict(np.where(np.isnan(X), self.stand_in, X)))

    def _ratio(self, probability: Floats) -> Floats:
        bounded = np.clip(probability, _NEAREST_CERTAINTY, 1 - _NEAREST_CERTAINTY)
        n_target = len(self.model.held_out) - self.n_source
        return bounded / (1 - bounded) * (self.n_source / n_target)


def calibrated(source_ratio: Floats, target_ratio: Floats, source: Rows, target: Rows) -> Floats:
    """Source weights for evaluation, from held-out ratios at both samples' rows.

    First they are truncated at sqrt(n) times their mean (Ionides 2008), which tames a stray
    prediction and vanishes as n grows. Then they are tilted by exp(t s), with s = w / (1 + w),
    until the weighted source has the target's mean s. That undoes a classifier that is too timid
    or too bold.
    """
    from scipy.optimize import brentq

    mean = np.average(source_ratio, weights=source.weight)
    truncated = np.minimum(source_ratio / mean, np.sqrt(len(source)))
    wanted = np.average(target_ratio / (1 + target_ratio), weights=target.weight)
    gap = source_ratio / (1 + source_ratio) - wanted

    def imbalance(tilt: float) -> float:
        weights = source.weight * truncated * np.exp(tilt * gap)
        return float(np.average(gap, weights=weights)) + _TILT_RIDGE * tilt

    if imbalance(-_MOST_TILT) * imbalance(_MOST_TILT) < 0:
        tilt = brentq(imbalance, -_MOST_TILT, _MOST_TILT)
    else:
        tilt = -np.sign(imbalance(0)) * _MOST_TILT
    return truncated * np.exp(tilt * gap)
