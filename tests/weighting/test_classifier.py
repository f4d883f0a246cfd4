import numpy as np
import pytest

from itrshift.core.samples import Rows
from itrshift.scores.shift import calibrated
from itrshift.weighting import ClassifierRatio


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    return rng.normal(size=(4000, 3)), rng.normal(size=(1500, 3)) + np.array([0.7, 0, 0])


def true_ratio(X):
    return np.exp(0.7 * X[:, 0] - 0.7**2 / 2)


def test_the_ratio_of_two_normals_is_recovered(samples):
    source, target = samples
    fitted = ClassifierRatio().fit(source, target).predict(source)
    assert np.abs(np.log(fitted / true_ratio(source))).mean() < 0.08


def test_blanks_that_only_the_target_has_are_no_shift(samples):
    source, target = samples
    holed = target.copy()
    holed[::4, 1] = np.nan
    fitted = ClassifierRatio().fit(source, holed).predict(holed)
    assert np.abs(np.log(fitted / true_ratio(target))).mean() < 0.08


def test_calibration_repairs_a_timid_ratio(samples):
    source, target = (Rows(X=X, weight=np.ones(len(X))) for X in samples)
    timid = [true_ratio(rows.X) ** 0.5 for rows in (source, target)]
    weights = calibrated(*timid, source, target)
    assert np.average(source.X[:, 0], weights=timid[0]) < 0.4
    assert np.average(source.X[:, 0], weights=weights) == pytest.approx(0.7, abs=0.06)
