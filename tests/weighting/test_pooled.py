import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from itrshift import ShiftITR
from itrshift.core.samples import Trial
from itrshift.data.study import build_study
from itrshift.scores.models import Models
from itrshift.scores.smoothing import smoothed
from itrshift.weighting import PooledWeighting


class Known:
    """The effect is the first covariate."""

    def fit_trial(self, trial: Trial, focus=None):
        return self.arm_means(trial.X)

    def arm_means(self, X):
        return np.outer(np.nan_to_num(X[:, 0]), [0, 1])


def draw(shift, m, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(1000, 5)), rng.normal(size=(m, 5)) + shift * np.eye(5)[0]


def weigh(X, target, **parameters):
    y = np.sin(np.arange(len(X)))
    study = build_study(X, y, treatment=np.arange(len(X)) % 2, X_target=target)
    return PooledWeighting(**parameters).weigh(Models(study, 0, Known()))


def pooled_mean(X, target, **parameters):
    weights = weigh(X, target, **parameters)
    return np.average(np.vstack([X, target]), axis=0, weights=np.r_[weights.source, weights.target])


def test_the_pooled_rows_have_the_means_of_the_target_population():
    np.testing.assert_allclose(pooled_mean(*draw(1.5, 500)), [1.5, 0, 0, 0, 0], atol=0.12)


def test_without_a_shift_the_classifier_weighs_all_rows_alike():
    weights = weigh(*draw(0, 200), balance=False)
    assert np.ptp(np.r_[weights.source, weights.target]) == 0


def test_balancing_follows_a_modifier_whose_shift_is_too_small_to_detect():
    X, target = draw(0, 60)
    target += [0.2, 0.2, 0, 0, 0] - target.mean(axis=0) + X.mean(axis=0)
    moved = pooled_mean(X, target) - pooled_mean(X, target, balance=False)
    assert 0.12 < moved[0] < 0.2
    assert abs(moved[1]) < 0.03


def test_target_rows_far_from_every_source_row_count_for_less():
    X, target = draw(0, 400)
    target[:200, 0] += 12
    weights = weigh(X, target, balance=False).target
    assert weights[:200].mean() < 0.75


def test_with_no_target_every_row_counts_alike():
    weights = weigh(draw(0, 1)[0], None)
    assert weights.target is None
    assert np.ptp(weights.source) == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "change",
    [
        lambda X, target: (X, target[:2]),
        lambda X, target: (X, target + 1e3),
        lambda X, target: (X, np.where(target > 0, np.nan, target)),
        lambda X, target: (0 * X, 0 * target),
        lambda X, target: (np.where(X > 0, np.nan, 1), np.where(target > 0, np.nan, 1)),
    ],
    ids=["tiny target", "far target", "blanks in the target", "constant", "only flags"],
)
def test_awkward_targets_give_usable_weights(change):
    weights = weigh(*change(*draw(0, 50)))
    assert np.r_[weights.source, weights.target].min() >= 0
    assert weights.source.sum() + weights.target.sum() > 0


def test_smoothing_keeps_categories_blanks_marginals_and_correlations():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 4))
    X[:, 1], X[:, 2] = np.exp(X[:, 0] + X[:, 1]), X[:, 0] + X[:, 2] > 0
    X[::3, 3] = np.nan
    drawn, _ = smoothed(X, np.ones(1000), Known().arm_means, rng)
    np.testing.assert_array_equal(drawn[::5, 2:], X[:, 2:])
    np.testing.assert_array_equal(np.sort(drawn, axis=0)[::5], np.sort(X, axis=0))
    assert len(np.unique(drawn[:, :2], axis=0)) > 4000
    before, after = (pd.DataFrame(rows).corr("spearman") for rows in (X, drawn))
    np.testing.assert_allclose(after, before, atol=0.05)


def test_smoothing_does_not_cut_a_square_loose_from_its_root():
    x = np.random.default_rng(0).normal(size=2000)

    def arm_means(X):
        return np.outer(X[:, 0] ** 2 - 1, [0, 1])

    drawn = smoothed(np.column_stack([x, x**2]), np.ones(2000), arm_means, np.random.default_rng(1))
    assert drawn is None or np.corrcoef(drawn[0][:, 0] ** 2, drawn[0][:, 1])[0, 1] > 0.8


@settings(max_examples=3)
@given(st.integers(0, 1000), st.sampled_from([-1e-4, 1e5]))
def test_the_default_decides_alike_in_any_units_and_column_order(seed, unit):
    X, target = (rows[:200] for rows in draw(0.7, 100, seed))
    arm = np.arange(200) % 2
    y = X[:, 2] + arm * (X[:, 0] - X[:, 1] ** 2)

    def decisions(change):
        model = ShiftITR().fit(change(X), y, treatment=arm, X_target=change(target))
        return model.predict(change(target))

    np.testing.assert_array_equal(
        decisions(lambda X: X), decisions(lambda X: unit * X[:, ::-1] + 1)
    )
