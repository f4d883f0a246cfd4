import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator

import itrshift as its
from itrshift.core.seeds import child_seed
from itrshift.simulation import Design, design_a, design_c, linear_policy, named_design
from itrshift.simulation.fingerprint import fingerprint

UNIFORM = Design(
    source=lambda rng, n: rng.uniform(-1, 2, (n, 2)),
    target=lambda rng, n: rng.uniform(-0.5, 1.5, (n, 2)),
    effect=lambda x: x[:, 0],
    n_source=200,
    n_target=60,
    n_truth=20_000,
)
simulate = partial(its.simulate, n_jobs=1, replicates=3)


def cut_at(threshold):
    return lambda draw, seed: lambda X: X[:, 0] > threshold


class CountedLines(BaseEstimator):
    """A least-squares line for each arm, which counts its fits."""

    fits = 0

    def fit_trial(self, trial, focus=None):
        CountedLines.fits += 1
        ones = np.column_stack([np.ones(len(trial)), trial.X])
        lines = [np.linalg.lstsq(ones[trial.arm == k], trial.y[trial.arm == k])[0] for k in (0, 1)]
        self.lines_ = np.transpose(lines)
        return self.arm_means(trial.X)

    def arm_means(self, X):
        return self.lines_[0] + X @ self.lines_[1:]


def test_a_users_own_design_and_methods_get_their_true_gain_and_regret():
    result = simulate(UNIFORM, {"right": cut_at(0), "strict": cut_at(1)})
    table = result.to_frame()
    # The integral of x / 2 from the cut to 1.5.
    np.testing.assert_allclose(table.gain, [2.25 / 4, 1.25 / 4], atol=0.01)
    np.testing.assert_allclose(table.regret, [0, 0.25], atol=0.01)
    np.testing.assert_allclose(table.V, 2 * table.gain - 0.5, atol=0.01)
    assert result.difference("right", "strict").value == pytest.approx(0.25, abs=0.01)


def test_shared_parts_are_fitted_once_and_give_what_a_lone_fit_gives():
    methods = {
        "both": its.ShiftITR(CountedLines(), "none"),
        "x0 barred": its.ShiftITR(CountedLines(), "none", adjust=[0]),
    }
    CountedLines.fits = 0
    rows = simulate(UNIFORM, methods, replicates=2).replicates
    assert CountedLines.fits == 2
    seed = child_seed(0, "replicate", 1)
    draw, target = UNIFORM.draw(seed), UNIFORM.truth.population
    for (_, row), method in zip(
        rows[rows.replicate == 1].iterrows(), methods.values(), strict=True
    ):
        alone = method.set_params(random_state=seed).fit(draw.X, draw.y, **draw.keywords)
        assert row.gain == pytest.approx(np.mean(target.effect * alone.predict(target.X)))


def test_a_method_that_edits_its_data_does_not_reach_the_next():
    def vandal(draw, seed):
        draw.y[:] = 0
        return linear_policy([1, 0, 0])

    def noisy(draw, seed):
        return linear_policy([draw.y[0], 1, 0])

    after = simulate(UNIFORM, {"vandal": vandal, "noisy": noisy}).to_frame().loc[["noisy"]]
    pd.testing.assert_frame_equal(after, simulate(UNIFORM, {"noisy": noisy}).to_frame())


@pytest.mark.parametrize(
    ("design", "method", "named"),
    [
        (UNIFORM, cut_at(0.5), "method cut"),
        (UNIFORM, lambda draw, seed: lambda X: X[:, 1] > 0, "method cut"),
        (replace(UNIFORM, n_source=201), cut_at(0), "design"),
        (replace(UNIFORM, effect=lambda x: x[:, 1]), cut_at(0), "design"),
    ],
)
def test_a_store_takes_more_replicates_but_no_other_design_or_method(
    design, method, named, tmp_path
):
    for count in 2, 3:
        result = simulate(UNIFORM, {"cut": cut_at(0)}, store=tmp_path / "run", replicates=count)
        assert len(result.replicates) == count
    with pytest.raises(its.InputError, match=f"other settings.*{named}"):
        simulate(design, {"cut": method}, store=tmp_path / "run")


def test_fingerprints_hold_across_processes_and_see_nested_parameters():
    things = "[its.preset('lr-itr'), its.simulation.design_a(), its.simulation.SUITE['binary']]"
    script = "import itrshift as its; from itrshift.simulation.fingerprint import fingerprint;"
    script += f"print(fingerprint({things}))"
    elsewhere = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    here = [its.preset("lr-itr"), design_a(), its.simulation.SUITE["binary"]]
    assert elsewhere.stdout.strip() == fingerprint(here)
    assert fingerprint(its.preset("lr-itr", weighting__cap=5)) != fingerprint(here[0])
    assert fingerprint(design_a(0.25)) != fingerprint(here[1])


def test_a_name_chooses_the_design_and_its_target():
    wanted = design_c((0, 1.469)).draw(0).X_target
    np.testing.assert_array_equal(named_design("C:0,1.469").draw(0).X_target, wanted)


@pytest.mark.parametrize(
    ("design", "methods", "message"),
    [
        ("smoth", "auto", "Did you mean 'smooth'"),
        ("c:1", "auto", "like c:0,1.469"),
        ("a:x", "auto", "like a:0.25"),
        (3, "auto", "Give a Design"),
        ("a", ["lr_tir"], "no method"),
        ("a", [], "no methods"),
        ("a", [cut_at(0)], "mapping"),
        ("a", {"m": 3}, "'m' is not"),
        ("a", {"m": its.ShiftITR(cost=1)}, "sets cost"),
        (UNIFORM, {"m": lambda draw, seed: None}, "not a rule"),
    ],
)
def test_unusable_designs_and_methods_are_refused(design, methods, message):
    with pytest.raises(its.InputError, match=message):
        simulate(design, methods)
