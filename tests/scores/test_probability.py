import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from itrshift.scores.probability import fit_probability


def draw(log_odds, n=2000, p=6, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    chance = expit(log_odds(X))
    return X, rng.random(n) < chance, chance


def test_strong_linear_odds_agree_with_logistic_regression_in_the_tails_too():
    X, label, _ = draw(lambda X: 2 * X[:, 0] - X[:, 1] - 1, 5000)
    reference = LogisticRegression(C=1e6).fit(X[:, :2], label).decision_function(X[:, :2])
    assert np.abs(logit(fit_probability(X, label).predict(X)) - reference).max() < 0.4


def test_curves_and_products_are_found_among_many_covariates():
    X, label, chance = draw(lambda X: X[:, 0] ** 2 - 1 + X[:, 1] * X[:, 2], p=100)
    assert np.abs(fit_probability(X, label).held_out - chance).mean() < 0.04


def test_fifty_positives_are_enough_for_a_clear_signal():
    X, label, chance = draw(lambda X: 1.5 * X[:, 0] - 3.9, 1000, 10)
    held_out = fit_probability(X, label).held_out
    assert np.corrcoef(held_out, chance)[0, 1] > 0.9
    assert held_out.sum() == pytest.approx(label.sum(), rel=0.1)


def test_unrelated_labels_mostly_give_the_exact_constant():
    fits = [fit_probability(*draw(lambda X: 0 * X[:, 0], 500, seed=s)[:2]) for s in range(20)]
    constant = [fit for fit in fits if fit.is_constant]
    assert len(constant) >= 17
    assert all(np.all(fit.held_out == fit.rate) for fit in constant)


def test_labels_given_to_whole_clusters_are_not_read_from_their_covariates():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 50)
    X, label = rng.normal(size=(40, 5))[groups], groups % 2
    assert fit_probability(X, label).held_out.std() > 0.2
    assert fit_probability(X, label, groups=groups).is_constant


def test_separation_gives_near_certainty_but_never_certainty():
    X, label, _ = draw(lambda X: 1e3 * X[:, 0])
    chance = fit_probability(X, label).held_out
    assert 0 < chance.min() <= chance.max() < 1
    assert np.abs(chance - label)[np.abs(X[:, 0]) > 0.5].max() < 0.01


def test_weights_shift_the_odds_as_copies_would():
    X, label, chance = draw(lambda X: X[:, 0], 4000)
    fit = fit_probability(X, label, weight=np.where(label, 3.0, 1.0))
    assert np.mean(logit(fit.predict(X)) - logit(chance)) == pytest.approx(np.log(3), abs=0.1)


def test_a_rare_class_keeps_its_rate_when_terms_are_chosen_on_a_sample():
    X, label, chance = draw(lambda X: X[:, 0] - 6, 60_000, 2)
    assert np.abs(np.log(fit_probability(X, label).held_out / chance)).mean() < 0.15


@pytest.mark.parametrize("label", [np.zeros(30), np.ones(30), np.arange(30) == 0])
def test_a_class_of_one_row_or_none_gives_the_rate(label):
    X = draw(lambda X: X[:, 0], 30)[0]
    np.testing.assert_allclose(fit_probability(X, label).predict(X), np.mean(label))


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([1e-9, -2.0, 1e12]))
def test_units_column_order_and_the_name_of_the_class_change_nothing(seed, unit):
    X, label, _ = draw(lambda X: 2 * X[:, 0], 200, seed=seed)
    X[::7, 0] = np.nan
    flipped = fit_probability(unit * (X[:, ::-1] + 3), ~label).held_out
    np.testing.assert_allclose(1 - flipped, fit_probability(X, label).held_out, atol=1e-12)
