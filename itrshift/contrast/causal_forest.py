"""The causal forest as a contrast model."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from itrshift.contrast.base import ContrastModel
from itrshift.core.canonical import canonical_outcome, rounded
from itrshift.core.errors import InputError
from itrshift.core.folds import by_first_appearance
from itrshift.core.parallel import threads
from itrshift.core.samples import Floats, Trial, effects
from itrshift.core.seeds import child_seed
from itrshift.forest.causal import fit_causal, require_room
from itrshift.forest.ensemble import Settings, require_count
from itrshift.forest.regression import RegressionFit, fit_regression
from itrshift.forest.training import Training


class CausalForest(ContrastModel):
    """An honest causal forest with local centring (Athey, Tibshirani & Wager 2019).

    Regression forests first take the outcome's and the arms' means given x out of the data. The
    effect at x is then the slope of one residual on the other, among the rows that share leaves
    with x. Covariates may be missing, rows may be weighted or clustered, and there may be any
    number of arms.

    Args:
        n_estimators: The number of trees. Each centring forest has a quarter as many, or 50.
        min_node: The rows that a child needs both in and out of an arm.
        subsample: The share of rows that each tree draws, up to 0.5 and to about 50,000 rows.
        honesty: The share of those that chooses the splits. The rest fills the leaves.
        mtry: The Poisson mean of the features tried at a node; by default the smaller of
            sqrt(p) + 20 and 1.25 p.
        alpha: The least share of its parent's weight that a child keeps.
        penalty: The chi-squared statistic that a split must exceed.
        tune: Whether to look for better values of the six settings above, by out-of-bag error.
        random_state: The seed.
        n_jobs: The number of threads; by default all.

    Attributes:
        oob_prediction_: Effects at the training rows that have an arm and an outcome, each from
            the trees that drew nothing from the row's cluster. Shaped as ``predict`` returns.
        settings_: The settings used, after any tuning.
    """

    def __init__(
        self,
        n_estimators: int = 2000,
        *,
        min_node: int = 5,
        subsample: float = 0.5,
        honesty: float = 0.5,
        mtry: int | None = None,
        alpha: float = 0.05,
        penalty: float = 1.5,
        tune: bool = False,
        random_state: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.min_node = min_node
        self.subsample = subsample
        self.honesty = honesty
        self.mtry = mtry
        self.alpha = alpha
        self.penalty = penalty
        self.tune = tune
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit_trial(self, trial: Trial, focus: Floats | None = None) -> Floats:
        """Fit on arrays, and return the out-of-bag arm means, (n, K)."""
        require_count("n_estimators", self.n_estimators)
        settings = Settings(
            self.min_node, self.subsample, self.honesty, self.mtry, self.alpha, self.penalty
        )
        require_room(len(trial), trial.n_arms)
        with threads(self.n_jobs):
            training = Training.of(trial.X, trial.weight, trial.groups, self.random_state)
            counted = np.sort(training.order)
            _require_every_arm(trial, training)
            # Arms are taken in order of appearance, so that their codes change nothing.
            self._place = np.empty(trial.n_arms, dtype=np.intp)
            self._place[trial.arm[counted]] = by_first_appearance(trial.arm[counted])
            arms = np.argsort(self._place)
            taken = trial.arm[:, None] == arms
            known = None if trial.propensity is None else rounded(trial.propensity[:, arms])
            y = np.zeros(len(trial))
            y[counted], self._centre, self._scale = canonical_outcome(trial.y[counted])

            self._outcome = self._regress(training, y, 0)
            # A known propensity is fitted too, since arm means at new rows need it.
            chances = (taken if known is None else known).T[int(trial.n_arms == 2) :]
            self._chances = [self._regress(training, each, k) for k, each in enumerate(chances, 1)]
            propensity = _shares([f.out_of_bag for f in self._chances]) if known is None else known
            self._forest = fit_causal(
                training,
                y - self._outcome.out_of_bag,
                (taken - propensity)[:, 1:],
                settings,
                self.n_estimators,
                self.random_state,
                self.tune,
            )
        self.settings_ = self._forest.settings
        self.oob_prediction_ = effects(self._by_arm(self._forest.out_of_bag))
        return self._means(self._outcome.out_of_bag, propensity, self._forest.out_of_bag)

    def arm_means(self, X: Floats) -> Floats:
        """The expected outcome under each arm, (n, K), from encoded features."""
        with threads(self.n_jobs):
            codes = self._forest.training.binning(X)
            propensity = _shares([forest.predict_codes(codes) for forest in self._chances])
            mean = self._outcome.predict_codes(codes)
            return self._means(mean, propensity, self._forest.predict_codes(codes))

    def predict(self, X: Any) -> Floats:
        """Effects against control: (n,) with two arms, else (n, K-1) in the order of ``arms_``."""
        features = self._encode(X)
        with threads(self.n_jobs):
            return effects(self._by_arm(self._forest.predict(features)))

    def predict_variance(self, X: Any = None) -> Floats:
        """The sampling variance of ``predict(X)``, or with no X of ``oob_prediction_``.

        It is estimated from pairs of trees that share a half-sample. It leaves out the bias from
        smoothing, and errs high with few trees.
        """
        check_is_fitted(self, "settings_")
        features = None if X is None else self._encode(X)
        by_arm = np.eye(len(self._place))[self._place, 1:]
        with threads(self.n_jobs):
            unit = self._forest.variance(features, by_arm[1:] - by_arm[0])
        variance = unit * self._scale * self._scale
        return variance[:, 0] if len(self._place) == 2 else variance

    @property
    def importances_(self) -> dict[str, float]:
        """Each covariate's share of the splits in the top four levels; level d counts 1 / d^2."""
        check_is_fitted(self, "schema_")
        owners, covariates = np.array(self.schema_.covariate_of, int), self.schema_.covariates
        shares = np.bincount(owners, self._forest.importances(len(owners)), len(covariates))
        return {each.name: float(share) for each, share in zip(covariates, shares, strict=True)}

    def _regress(self, training: Training, values: Floats, index: int) -> RegressionFit:
        seed = child_seed(self.random_state, "centring", index)
        n_trees = max(self.n_estimators // 4, 50)
        return fit_regression(training, values, Settings(), n_trees, seed, self.tune)

    def _by_arm(self, slopes: Floats) -> Floats:
        return self._scale * np.pad(slopes, ((0, 0), (1, 0)))[:, self._place]

    def _means(self, mean: Floats, propensity: Floats, slopes: Floats) -> Floats:
        first = mean - np.sum(propensity[:, 1:] * slopes, axis=1)
        return self._centre + self._scale * first[:, None] + self._by_arm(slopes)


def _shares(chances: list[Floats]) -> Floats:
    table = np.column_stack([1 - chances[0], chances[0]] if len(chances) == 1 else chances)
    return table / table.sum(axis=1, keepdims=True)


def _require_every_arm(trial: Trial, training: Training) -> None:
    """Each row's out-of-bag effect needs every arm in some other bucket."""
    seen = np.zeros((trial.n_arms, len(training.starts)), dtype=bool)
    seen[trial.arm[training.order], training.buckets[training.order]] = True
    if seen.sum(axis=1).min() < 2:
        unit = "rows" if trial.groups is None else "clusters"
        raise InputError(
            f"An arm has too few {unit} with an outcome and a weight: the causal forest needs at "
            f"least 2 in each. Leave that arm out, or give more {unit}."
        )
