import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from itrshift import InputError, ShiftITR
from itrshift.contrast import Dragonnet
from itrshift.core.samples import Trial

torch = pytest.importorskip("torch")


def confounded(n, seed=0):
    """The effect is 1 + x1. Comparing the arms' means overstates its average by about 1.6."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    arm = (rng.random(n) < expit(X[:, 0])).astype(int)
    return X, 2 * X[:, 0] + arm * (1 + X[:, 1]) + 0.5 * rng.normal(size=n), arm


def fit(X, y, arm, model=None, **design):
    return (model or Dragonnet()).fit(X, y, treatment=arm, **design)


@pytest.fixture(scope="module")
def small():
    X, y, arm = confounded(120)
    return X, y, arm, fit(X, y, arm)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"targeted": False},
        {"architecture": "tarnet"},
        {"architecture": "nednet", "targeted": False},
        {"schedule": "paper", "batch_size": 128},
    ],
    ids=str,
)
def test_each_variant_removes_confounding_and_finds_the_effect(options):
    X, y, arm = confounded(600)
    model = fit(X, y, arm, Dragonnet(**options))
    assert model.average_effect_.value == pytest.approx(1 + X[:, 1].mean(), abs=0.25)
    new = confounded(500, seed=1)[0]
    assert np.sqrt(np.mean((model.predict(new) - 1 - new[:, 1]) ** 2)) < 0.45
    assert np.corrcoef(model.predict_propensity(new)[:, 1], expit(new[:, 0]))[0, 1] > 0.8


def test_the_papers_sgd_lowers_the_error_without_its_warm_up():
    X, y, arm = confounded(60)
    model = fit(X, y, arm, Dragonnet(schedule="paper-sgd"))
    assert np.var(y - model.predict_arm_means(X)[np.arange(60), arm]) < 0.5 * np.var(y)


def test_targeted_regularisation_leaves_a_mean_influence_curve_of_zero(small):
    X, y, t, model = small
    g = (model.predict_propensity(X)[:, 1] + 0.01) / 1.02
    Q0, Q1 = model.predict_arm_means(X).T
    Q0, Q1 = Q0 - model.epsilon_[0] / (1 - g), Q1 + model.epsilon_[0] / g
    [estimate] = model.average_effects("targeted", trim=0)
    curve = Q1 - Q0 + (t / g - (1 - t) / (1 - g)) * (y - np.where(t, Q1, Q0)) - estimate.value
    assert curve.mean() == pytest.approx(0, abs=1e-6)
    assert estimate.se == pytest.approx(curve.std(ddof=1) / np.sqrt(len(y)), rel=1e-5)


def test_trimmed_rows_are_counted(small):
    X, y, arm, _ = small
    model = fit(X, y, arm, Dragonnet(targeted=False, trim=0.3))
    kept = model.predict_propensity(X).min(axis=1) >= 0.3
    assert 0 < model.n_trimmed_ == np.sum(~kept)
    assert model.average_effect_.value == pytest.approx(model.predict(X)[kept].mean())


def test_a_known_propensity_is_used_as_given(small):
    X, y, t, _ = small
    g = expit(X[:, 0])
    model = fit(X, y, t, Dragonnet(trim=0.3), propensity=g)
    Q0, Q1 = model.predict_arm_means(X).T
    expected = np.mean(Q1 - Q0 + t * (y - Q1) / g - (1 - t) * (y - Q0) / (1 - g))
    assert model.average_effects("aiptw")[0].value == pytest.approx(expected, rel=1e-5)
    assert model.n_trimmed_ == 0


def test_a_yes_no_outcome_gets_risks():
    X, _, arm = confounded(1500)
    risk = expit(X[:, [0]] - 1 + [0, 1.5])
    y = np.random.default_rng(1).random(1500) < risk[np.arange(1500), arm]
    model = fit(X, y, arm)
    assert np.abs(model.predict_arm_means(X) - risk).mean() < 0.06
    far = model.predict_arm_means(50 * X)
    assert far.min() >= 0 and far.max() <= 1
    assert model.average_effect_.low < np.diff(risk).mean() < model.average_effect_.high


def test_three_arms_get_two_effects():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(450, 2)), rng.choice(["none", "a", "b"], 450)
    y = X[:, 0] + 1.0 * (arm == "a") - 2.0 * (arm == "b") + 0.3 * rng.normal(size=450)
    model = fit(X, y, arm, control="none")
    expected = [{"a": 1, "b": -2}[label] for label in model.arms_[1:]]
    assert model.predict(X).mean(axis=0) == pytest.approx(expected, abs=0.15)
    assert [each.value for each in model.average_effect_] == pytest.approx(expected, abs=0.15)


def test_weights_decide_between_conflicting_rows():
    rng = np.random.default_rng(0)
    X, (arm, heavy) = rng.normal(size=(400, 2)), rng.integers(2, size=(2, 400))
    y = X[:, 0] + arm * np.where(heavy, 2, -2)
    model = fit(X, y, arm, sample_weight=np.where(heavy, 19.0, 1.0))
    assert model.predict(X).mean() == pytest.approx(1.8, abs=0.2)


def test_being_missing_is_information():
    X, y, arm = confounded(500)
    hidden = X[:, 2] > 0.5
    X[hidden, 2] = np.nan
    effect = fit(X, y + 3 * arm * hidden, arm).predict(X) - 1 - X[:, 1]
    assert effect[hidden].mean() - effect[~hidden].mean() == pytest.approx(3, abs=0.6)


def test_units_and_column_order_change_nothing(small):
    X, y, arm, model = small
    other = (X * [1e9, -3, 1e-9, 1] + [0, 7, 0, -2])[:, ::-1]
    rescaled = fit(other, 1e6 * y - 40, arm, sample_weight=np.full(len(y), 7.0))
    np.testing.assert_allclose(rescaled.predict(other) / 1e6, model.predict(X), rtol=1e-6)


def test_the_seed_fixes_the_fit_on_any_threads_and_torch_is_left_as_found(small):
    X, y, arm, model = small
    found, state = torch.get_num_threads(), torch.get_rng_state()
    torch.set_num_threads(3)
    try:
        with ThreadPoolExecutor(2) as pool:
            fits = list(pool.map(lambda s: fit(X, y, arm, Dragonnet(random_state=s)), [0, 1]))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 3
        np.testing.assert_array_equal(fits[0].predict(X), model.predict(X))
    finally:
        torch.set_num_threads(found)
    assert not np.array_equal(fits[1].predict(X), model.predict(X))
    assert torch.equal(state, torch.get_rng_state())


def test_a_pickled_model_gives_the_same_answers(small):
    X, _, _, model = small
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    assert copy.average_effect_ == model.average_effect_


AWKWARD = {
    "one covariate": lambda X: X[:, :1],
    "none that vary": np.ones_like,
    "p > n": lambda X: np.random.default_rng(0).normal(size=(len(X), 90)),
    "an outlier": lambda X: np.vstack([X[1:], np.full(4, 1e200)]),
    "text": lambda X: pd.DataFrame({"site": np.where(X[:, 2] > 0, "a", None), "x": X[:, 3]}),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_covariates_leave_a_plain_effect_visible(name):
    X, arm = AWKWARD[name](confounded(60)[0]), np.arange(60) % 2
    model = fit(X, 5 * arm + np.random.default_rng(1).normal(size=60), arm)
    assert np.isfinite(model.predict(X)).all()
    assert model.average_effect_.value == pytest.approx(5, abs=1)


def test_a_fold_with_a_constant_outcome_has_no_effect(small):
    X, y, arm, _ = small
    model = Dragonnet()
    model.fit_trial(Trial(X=X, y=np.full_like(y, 3), arm=arm, n_arms=2, weight=np.ones_like(y)))
    assert (model.arm_means(X) == 3).all()
    assert model.average_effect_ == (0, 0, 0, 0)


def test_a_rare_arm_is_not_trimmed_away():
    rng = np.random.default_rng(0)
    X, arm = rng.normal(size=(2000, 2)), 1 * (np.arange(2000) < 14)
    model = fit(X, X[:, 0] + 2 * arm + 0.3 * rng.normal(size=2000), arm)
    assert model.n_trimmed_ < 100
    assert model.average_effect_.value == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"architecture": "tarnett"}, "Did you mean 'tarnet'"),
        ({"architecture": "nednet"}, "targeted=False"),
        ({"schedule": "slow"}, "no schedule"),
        ({"targeted": "tarnet"}, "True or False"),
        ({"batch_size": 0}, "batch_size"),
        ({"trim": 0.5}, "trim"),
        ({"device": "gpu"}, "'cuda'"),
        ({"device": "cuda:99"}, "no such GPU"),
    ],
)
def test_bad_parameters_are_refused(small, options, message):
    with pytest.raises(InputError, match=message):
        fit(*small[:3], Dragonnet(**options))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_fit_is_close_to_the_cpus(small):
    X, y, arm, model = small
    on_gpu = fit(X, y, arm, Dragonnet(device="cuda"))
    np.testing.assert_allclose(on_gpu.predict(X), model.predict(X), atol=0.3)


def test_torch_loads_only_at_fit_and_its_absence_names_the_extra(monkeypatch, small):
    code = "import sys, itrshift; itrshift.contrast.Dragonnet(); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(InputError, match=r"itrshift\[neural\]"):
        fit(*small[:3])


def test_a_rule_on_dragonnet_treats_those_who_benefit():
    X, y, arm = confounded(400)
    model = ShiftITR(contrast="dragonnet").fit(X, y, treatment=arm, propensity=expit(X[:, 0]))
    assert np.mean(model.predict(X) == (X[:, 1] > -1)) > 0.93
