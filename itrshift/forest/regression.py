"""The honest regression forest."""

from dataclasses import dataclass

import numpy as np

from itrshift.core.canonical import canonical_outcome
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Ints
from itrshift.forest.binning import Binning
from itrshift.forest.ensemble import Ensemble, Grower, Settings
from itrshift.forest.training import Training
from itrshift.forest.tuning import tune_settings

_TUNING_TREES = 50


@dataclass(frozen=True, eq=False)
class RegressionFit:
    """A fitted regression forest.

    Attributes:
        out_of_bag: Predictions at the training rows, (n,), each from the trees that drew nothing
            from the row's cluster.
    """

    out_of_bag: Floats
    binning: Binning
    ensemble: Ensemble
    centre: float
    scale: float

    def predict(self, X: Floats) -> Floats:
        """The expected outcome at new rows, (n,)."""
        with threads():
            return self.predict_codes(self.binning(X))

    def predict_codes(self, codes: Ints) -> Floats:
        """The expected outcome at new rows that are already binned."""
        return self.centre + self.scale * self.ensemble.estimate(_mean, codes)


def regression_forest(
    X: Floats,
    y: Floats,
    *,
    weight: Floats | None = None,
    groups: Ints | None = None,
    n_trees: int = 500,
    seed: int | None = 0,
    min_node: int = 5,
) -> RegressionFit:
    """Fit an honest forest for E[y | x].

    Args:
        X: Features, (n, p); NaN means missing.
        y: Finite outcomes, (n,).
        weight: Row weights, (n,). A row of weight 0 is predicted but not learned from.
        groups: Cluster codes, (n,). Trees draw whole clusters.
        n_trees: The number of trees.
        seed: Fixes the result, for any number of threads.
        min_node: A node of this many rows or fewer is a leaf.
    """
    with threads():
        training = Training.of(X, weight, groups, seed)
        return fit_regression(training, y, Settings(min_node=min_node), n_trees, seed)


def fit_regression(
    training: Training,
    y: Floats,
    settings: Settings,
    n_trees: int,
    seed: int | None,
    tune: bool = False,
) -> RegressionFit:
    """``regression_forest`` on rows that are already prepared."""
    z = np.zeros(len(y))
    z[training.order], centre, scale = canonical_outcome(np.asarray(y, float)[training.order])
    grower = Grower.of(training, z, np.column_stack([np.ones(len(z)), z]))

    def residuals(ensemble: Ensemble, rows: Ints) -> Floats:
        return z[rows] - ensemble.estimate(_mean, training.codes[rows], training.buckets[rows])

    if not z.any():  # A constant, such as a known propensity.
        n_trees = 1
    elif tune:
        settings = tune_settings(grower, residuals, settings, _TUNING_TREES, seed)
    ensemble = grower.grow(settings, n_trees, seed)
    out_of_bag = centre + scale * ensemble.estimate(_mean, training.codes, training.buckets)
    return RegressionFit(out_of_bag, training.binning, ensemble, centre, scale)


def _mean(moments: Floats) -> Floats:
    return moments[:, 1]
