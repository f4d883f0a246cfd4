"""The estimator against its formulas, written out plainly."""

import numpy as np
import pytest

from itrshift.core.samples import Moments, Rows, Trial
from itrshift.evaluation.evidence import Evidence, Paired

N, M = 3000, 2000


@pytest.fixture(scope="module")
def parts():
    rng = np.random.default_rng(0)

    def sample(size, shift):
        x = rng.normal(shift, 1, size)
        arm = (rng.random(size) < 0.3).astype(int)
        y = x + arm * x + rng.normal(size=size)
        means = np.column_stack([0.8 * x, 1.5 * x + 0.2])
        residual = np.where(arm, 1 / 0.3, -1 / 0.7) * (y - means[np.arange(size), arm])
        scores = means.copy()
        scores[np.arange(size), arm] += np.where(arm, residual, -residual)
        trial = Trial(X=x[:, None], weight=np.ones(size), y=y, arm=arm, n_arms=2)
        return trial, means, scores, (x > 0) * 1.0, residual

    return sample(N, 0.0), sample(M, 0.5)


def assembled(parts, target):
    (source, means, scores, h, _), (_, target_means, target_scores, target_h, _) = parts
    ratio = np.exp(0.5 * source.X[:, 0])
    evidence = Evidence(
        source, target, ratio / ratio.mean(), scores, Paired(means, target_means), target_scores
    )
    return evidence, Paired(np.outer(h, [-1, 1]), np.outer(target_h, [-1, 1]))


def terms(parts, evidence):
    (_, _, _, h, residual), (_, target_means, _, target_h, target_residual) = parts
    r, w = h * residual, evidence.ratio
    r_bar = np.mean(w * r)
    v_s = np.sum(w**2 * (r - r_bar) ** 2) / N**2
    return target_h * (target_means @ [-1, 1]), r_bar, v_s, target_h * target_residual


def test_the_transport_estimate_counts_both_samples(parts):
    evidence, switch = assembled(parts, Rows(X=parts[1][0].X, weight=np.ones(M)))
    a, r_bar, v_s, _ = terms(parts, evidence)
    estimate = evidence.mean(switch)
    assert estimate.value == pytest.approx(a.mean() + r_bar)
    assert estimate.se == pytest.approx(np.sqrt(a.var() / M + v_s), rel=2e-3)


def test_trial_only_pooled_and_the_shift_test(parts):
    evidence, switch = assembled(parts, parts[1][0])
    a, r_bar, v_s, own = terms(parts, evidence)
    v_t = own.var() / M
    s = v_t / (v_s + v_t)
    expected = {
        "trial": ((a + own).mean(), (a + own).var() / M),
        "pooled": (
            a.mean() + s * r_bar + (1 - s) * own.mean(),
            (a + (1 - s) * own).var() / M + s**2 * v_s,
        ),
    }
    for using, (value, variance) in expected.items():
        assert evidence.mean(switch, using=using)[:2] == pytest.approx(
            (value, variance**0.5), rel=2e-3
        )
    assert evidence.contrast_shift(switch)[:2] == pytest.approx(
        (own.mean() - r_bar, np.sqrt(v_s + v_t)), rel=2e-3
    )


def test_a_summary_target_adds_the_noise_of_its_published_means(parts):
    source, _, scores, h, _ = parts[0]
    evidence, switch = assembled(parts, Moments(source.X, np.array([0.5]), 80, ("x",)))
    x, w, values = source.X[:, 0], evidence.ratio, h * (scores @ [-1, 1])
    slope, intercept = np.polyfit(x, values, 1, w=np.sqrt(w))
    u = values - intercept - slope * x
    variance = np.sum(w**2 * u**2) / N**2 + slope**2 * np.cov(x, aweights=w, ddof=0) / 80
    assert evidence.mean(switch)[:2] == pytest.approx(
        (np.mean(w * values), variance**0.5), rel=2e-3
    )
