import numpy as np
import pytest
from scipy.special import expit

from itrshift.core.samples import Trial
from itrshift.scores.doubly_robust import Selection, doubly_robust_scores
from itrshift.scores.propensity import FLOOR, estimate_propensity


def confounded(n, strength=1.0, missing=False):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 2))
    arm = (rng.random(n) < expit(strength * X[:, 0])).astype(int)
    means = np.column_stack([2 * X[:, 0], 2 * X[:, 0] + 1 + X[:, 1]])
    y = means[np.arange(n), arm] + rng.normal(size=n)
    if missing:
        y[rng.random(n) > expit(1 + X[:, 1] - arm)] = np.nan
    return Trial(X=X, weight=np.ones(n), y=y, arm=arm, n_arms=2), means


@pytest.mark.parametrize("missing", [False, True])
def test_scores_are_unbiased_with_a_useless_outcome_model(missing):
    trial, means = confounded(30_000, missing=missing)
    scores = doubly_robust_scores(trial, np.zeros_like(means), Selection(trial, 0).chances())
    naive = np.nanmean(trial.y[trial.arm == 1]) - np.nanmean(trial.y[trial.arm == 0])
    assert abs(naive - 1) > 1
    assert scores.mean(axis=0) @ [-1, 1] == pytest.approx(1, abs=0.15)


def test_scores_are_unbiased_with_a_wrong_propensity():
    trial, means = confounded(10_000)
    wrong = Trial(**{**vars(trial), "propensity": np.full((10_000, 2), 0.5)})
    scores = doubly_robust_scores(wrong, means, Selection(wrong, 0).chances())
    assert scores.mean(axis=0) @ [-1, 1] == pytest.approx(1, abs=0.07)


def test_an_estimated_propensity_is_clipped_and_counted():
    trial, _ = confounded(2000, strength=5)
    model = estimate_propensity(trial)
    truly_extreme = np.abs(expit(5 * trial.X[:, 0]) - 0.5) > 0.5 - FLOOR
    assert model.held_out.min() == pytest.approx(FLOOR, rel=0.02)
    assert model.on_floor(model.held_out).any(axis=1).mean() == pytest.approx(
        truly_extreme.mean(), abs=0.08
    )
