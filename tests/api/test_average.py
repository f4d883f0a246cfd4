import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression

from itrshift import InputError, Target, TargetSummary, average_effect

LINEAR = {"contrast": LinearRegression()}


def study(n=3000, seed=0, confounding=1.0):
    """The effect is 1 + b: on average 1 in the source, and 1.5 in the target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 2)), columns=["a", "b"])
    target = pd.DataFrame(rng.normal([0, 0.5], size=(n, 2)), columns=["a", "b"])
    arm = 1 * (rng.random(n) < expit(confounding * X.a))
    return X, 2 * X.a + arm * (1 + X.b) + rng.normal(size=n), arm, target


def near(result, truth):
    return abs(result.value - truth) < 3 * result.se < 0.5


@pytest.mark.parametrize("method", ["plug-in", "aiptw", "tmle"])
def test_each_estimator_finds_the_effect_in_source_and_target(method):
    X, y, arm, target = study()
    summary = TargetSummary(means={"a": 0, "b": 0.5}, size=3000)
    for population, truth in ((None, 1), (target, 1.5), (summary, 1.5)):
        result = average_effect(X, y, treatment=arm, method=method, X_target=population, **LINEAR)
        assert result.value == pytest.approx(truth, abs=0.15)
        assert "no interval" in str(result) if method == "plug-in" else near(result, truth)


@pytest.mark.parametrize("method", ["aiptw", "tmle"])
def test_the_weights_rescue_a_useless_outcome_model(method):
    X, y, arm, target = study()
    given = {"treatment": arm, "contrast": DummyRegressor()}
    assert near(average_effect(X, y, method=method, **given), 1)
    assert near(average_effect(X, y, method=method, X_target=target, **given), 1.5)
    assert average_effect(X, y, method="plug-in", **given).value > 2


def test_the_default_model_needs_no_settings():
    X, y, arm, _ = study(600)
    result = average_effect(X, y, treatment=arm)
    assert near(result, 1)
    assert "no hidden confounding" in str(result)
    assert result.to_frame().loc[0, "se"] == result.estimate.se


@pytest.mark.parametrize("method", ["aiptw", "tmle"])
def test_a_target_may_lack_a_confounder(method):
    X, y, arm, target = study()
    given = {"X_target": target[["b"]], "adjust": "a", "method": method}
    assert near(average_effect(X, y, treatment=arm, **given, **LINEAR), 1.5)


@pytest.mark.parametrize("method", ["aiptw", "tmle", "targeted"])
def test_outcomes_missing_by_covariate_are_corrected_for(method):
    contrast = DummyRegressor() if method != "targeted" else None
    if contrast is None:
        pytest.importorskip("torch")
    X, y, arm, _ = study(confounding=0)
    y = y.mask(np.random.default_rng(1).random(len(y)) < expit(X.b - 0.5))
    result = average_effect(X, y, treatment=arm, method=method, contrast=contrast)
    assert result.value == pytest.approx(1, abs=0.2)  # Complete rows alone give 0.67.


def test_tmle_of_a_yes_no_outcome_is_a_risk_difference():
    X, _, arm, _ = study()
    y = np.random.default_rng(1).random(len(X)) < expit(X.a + arm)
    result = average_effect(X, y, treatment=arm, method="tmle", **LINEAR)
    assert near(result, np.mean(expit(X.a + 1) - expit(X.a)))


def test_trimming_is_counted_and_spares_a_known_propensity():
    X, y, arm, _ = study(confounding=2.5)
    given = {"treatment": arm, **LINEAR}
    g = expit(2.5 * X.a)
    for trim, level in ((None, 0.01), (0.1, 0.1)):
        result = average_effect(X, y, trim=trim, **given)
        assert result.n_trimmed == pytest.approx(np.sum(np.minimum(g, 1 - g) < level), rel=0.35)
        assert f"leaves out {result.n_trimmed:,} of 3,000" in str(result)
    assert average_effect(X, y, trim=0, **given).n_trimmed == 0
    assert average_effect(X, y, propensity=g, **given).n_trimmed == 0


def test_one_of_several_arms_is_named():
    X, y, arm, _ = study(confounding=0)
    labels = np.where(arm == 0, "none", np.where(np.arange(len(y)) % 2, "low", "high"))
    y = y + 2 * (labels == "high")
    given = {"treatment": labels, "control": "none", "method": "tmle", **LINEAR}
    assert near(average_effect(X, y, arm="low", **given), 1)
    assert near(average_effect(X, y, arm="High", **given), 3)
    with pytest.raises(InputError, match="Name one with arm="):
        average_effect(X, y, **given)
    with pytest.raises(InputError, match="not an arm other than control"):
        average_effect(X, y, arm="none", **given)


def test_a_target_beyond_the_source_gets_no_confident_number():
    X, y, arm, target = study(500)
    result = average_effect(X, y, treatment=arm, X_target=target + 20, **LINEAR)
    assert str(result).startswith("These data cannot support an estimate")


def test_settings_that_do_not_go_together_are_refused():
    X, y, arm, target = study(200)
    for given, message in (
        ({"method": "tlme"}, "Did you mean 'tmle'"),
        ({"trim": -1}, "trim is -1"),
        ({"method": "targeted", **LINEAR}, "needs the contrast Dragonnet"),
        ({"method": "targeted", "X_target": target}, "source's own population"),
        ({"trim": 0.05, "X_target": target}, "Omit trim"),
        ({"X_target": Target(X, y=y + 1, treatment=arm)}, "its own trial"),
    ):
        with pytest.raises(InputError, match=message):
            average_effect(X, y, treatment=arm, **given)
