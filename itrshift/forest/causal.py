"""The honest causal forest, on an outcome and treatments that are already centred."""

from dataclasses import dataclass

import numpy as np

from itrshift.core.canonical import canonical_outcome, rounded
from itrshift.core.errors import InputError
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Ints
from itrshift.forest.ensemble import Ensemble, Grower, Settings
from itrshift.forest.training import Training
from itrshift.forest.tuning import tune_settings

_TUNING_TREES = 200
# Rows times moments: 1 GB of float32. With K arms a row has K (K + 3) / 2 moments.
_MOST_MOMENTS = 250_000_000
# Leaves are sized for the common arms. An arm with less than this share of the commonest arm's
# variance has the rest made up by rows that show its overall effect.
_RARE = 0.1


@dataclass(frozen=True, eq=False)
class LocalRegression:
    """The regression of y on z = (1, treatments), from the mean moments of a neighbourhood.

    The moments are the upper triangle of z z', and then z y.

    Attributes:
        ridge: What is added to z z', (K, K).
    """

    ridge: Floats

    @staticmethod
    def moments(z: Floats, y: Floats) -> Floats:
        """Each row's moments, (n, K (K + 3) / 2)."""
        first, second = np.triu_indices(z.shape[1])
        z, y = z.astype(np.float32), y.astype(np.float32)
        return np.hstack([z[:, first] * z[:, second], z * y[:, None]])

    def slopes(self, means: Floats) -> Floats:
        """The treatments' coefficients, (rows, K - 1)."""
        gram, cross = self._equations(means)
        return np.linalg.solve(gram, cross)[:, 1:, 0]

    def linearise(self, means: Floats) -> Floats:
        """Slopes from a leaf's moments to its error inv(gram) z (y - z'b), (rows, K - 1, m)."""
        gram, cross = self._equations(means)
        inverse = np.linalg.inv(gram)
        fitted, rows = (inverse @ cross).transpose(0, 2, 1), inverse[:, 1:]
        first, second = np.triu_indices(len(self.ridge))
        both = rows[..., first] * fitted[..., second] + rows[..., second] * fitted[..., first]
        return np.concatenate([-both / (1 + (first == second)), rows], axis=2)

    def _equations(self, means: Floats) -> tuple[Floats, Floats]:
        first, second = np.triu_indices(len(self.ridge))
        place = np.empty(self.ridge.shape, dtype=np.intp)
        place[first, second] = place[second, first] = np.arange(len(first))
        return means[:, place] + self.ridge, means[:, len(first) :, None]


@dataclass(frozen=True, eq=False)
class CausalFit:
    """A fitted causal forest. Effects are (n, treatments), in the outcome's units.

    Attributes:
        training: The training rows.
        ensemble: The trees, which estimate departures from the overall effect.
        regression: How a neighbourhood's moments become those departures.
        overall: The effect fitted to all rows, (treatments,), before scaling.
        scale: The outcome's scale over the treatments'.
        settings: The settings used, after any tuning.
        out_of_bag: Effects at the training rows, each from the trees that omit its cluster.
    """

    training: Training
    ensemble: Ensemble
    regression: LocalRegression
    overall: Floats
    scale: float
    settings: Settings
    out_of_bag: Floats

    def predict(self, X: Floats) -> Floats:
        """The effects at new rows."""
        with threads():
            return self.predict_codes(self.training.binning(X))

    def predict_codes(self, codes: Ints) -> Floats:
        """The effects at new rows that are already binned."""
        return self.scale * (self.overall + self.ensemble.estimate(self.regression.slopes, codes))

    def variance(self, X: Floats | None = None, contrasts: Floats | None = None) -> Floats:
        """The little-bags variance at new rows, or out of bag at the training rows.

        It is that of the effects, or of ``effects @ contrasts.T``.
        """
        weights = np.eye(len(self.overall)) if contrasts is None else contrasts
        with threads():
            codes = self.training.codes if X is None else self.training.binning(X)
            buckets = self.training.buckets if X is None else None
            unit = self.ensemble.variance(
                lambda means: weights @ self.regression.linearise(means), codes, buckets
            )
        return unit * self.scale * self.scale

    def importances(self, n_features: int) -> Floats:
        """Each feature's share of the splits near the roots. All are 0 if no tree split."""
        features = self.training.binning.features
        shares = self.ensemble.split_shares(len(features))
        return np.bincount(features, shares, n_features).astype(float)


def causal_forest(
    X: Floats,
    y: Floats,
    treatment: Floats,
    *,
    weight: Floats | None = None,
    groups: Ints | None = None,
    n_trees: int = 2000,
    seed: int | None = 0,
    min_node: int = 5,
    tune: bool = False,
) -> CausalFit:
    """Fit effect(x) in ``y = treatment @ effect(x) + noise``.

    Args:
        X: Features, (n, p); NaN means missing.
        y: The outcome less its held-out mean given x, (n,).
        treatment: Indicators of the arms other than control, less their propensities: (n, K - 1),
            or (n,) with two arms. Effects are (n, K - 1) either way.
        weight: Row weights, (n,). A row of weight 0 is predicted but not learned from.
        groups: Cluster codes, (n,). Trees draw whole clusters.
        n_trees: The number of trees.
        seed: Fixes the result, for any number of threads.
        min_node: The rows that a child needs both in and out of an arm.
        tune: Whether to choose the settings by out-of-bag error.
    """
    with threads():
        training = Training.of(X, weight, groups, seed)
        treatments = treatment.reshape(len(y), -1)
        return fit_causal(training, y, treatments, Settings(min_node), n_trees, seed, tune)


def require_room(n_rows: int, n_arms: int) -> None:
    """Refuse a study whose moments would not fit in memory."""
    most = _MOST_MOMENTS // (n_arms * (n_arms + 3) // 2)
    if n_rows > most:
        raise InputError(
            f"With {n_arms} arms the causal forest takes up to {most:,} rows, and there are "
            f"{n_rows:,}. Keep fewer arms, or fit on a sample of the rows."
        )


def fit_causal(
    training: Training,
    y: Floats,
    treatments: Floats,
    settings: Settings,
    n_trees: int,
    seed: int | None,
    tune: bool = False,
) -> CausalFit:
    """``causal_forest`` on rows that are already prepared."""
    require_room(len(y), treatments.shape[1] + 1)
    weight, counted = training.weight, training.order
    outcome = np.zeros(len(y))
    outcome[counted], _, scale = canonical_outcome(y[counted])
    spread = float(treatments[counted].std()) or 1.0
    z = np.column_stack([np.ones(len(y)), rounded(treatments / spread)])
    gram = (z.T * weight) @ z / weight.sum()
    regression = LocalRegression(_ridge(gram))
    overall = np.linalg.lstsq(gram, (weight * outcome) @ z / weight.sum(), rcond=1e-10)[0][1:]
    # With the overall effects gone, one arm's effect is no longer noise in the splits for another.
    outcome -= z[:, 1:] @ overall
    channels = z[:, 1:] @ _channels(len(overall)).T
    labels = np.column_stack([outcome, channels])
    grower = Grower.of(training, labels, regression.moments(z, outcome))

    def residuals(ensemble: Ensemble, rows: Ints) -> Floats:
        found = ensemble.estimate(regression.slopes, training.codes[rows], training.buckets[rows])
        return centred[rows] - np.sum(found * z[rows, 1:], axis=1)

    if tune:
        centred = outcome - np.average(outcome, weights=weight)
        settings = tune_settings(grower, residuals, settings, _TUNING_TREES, seed)
    ensemble = grower.grow(settings, n_trees, seed, bag=2)
    scale /= spread
    departures = ensemble.estimate(regression.slopes, training.codes, training.buckets)
    out_of_bag = scale * (overall + departures)
    return CausalFit(training, ensemble, regression, overall, scale, settings, out_of_bag)


def _channels(n_treatments: int) -> Floats:
    """Each arm against the rest, as sums of treatments. Two arms are one comparison."""
    own = np.eye(n_treatments)
    return own if n_treatments == 1 else np.vstack([own, -np.ones(n_treatments)])


def _ridge(gram: Floats) -> Floats:
    covariance = gram[1:, 1:] - np.outer(gram[0, 1:], gram[0, 1:])
    channels = _channels(len(covariance))
    along = channels @ covariance
    variances = np.sum(along * channels, axis=1).clip(1e-9)
    directions = along / variances[:, None]
    shortfall = (_RARE * variances.max() - variances).clip(0)
    # The last term is above the rounding in float32 moments, so the equations are never singular.
    ridge = (directions.T * shortfall) @ directions + 1e-5 * np.eye(len(covariance))
    return np.pad(ridge, (1, 0))
