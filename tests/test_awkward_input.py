"""Every estimator and command, on awkward tables: a right answer or a clear refusal."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import itrshift as its
from itrshift.cli.main import cli
from itrshift.contrast import CausalForest, Dragonnet, StackedContrast
from itrshift.learners import SingleIndexLearner, TreeRule
from itrshift.weighting import ULSIF, ClassifierRatio

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

N_SOURCE, N_TARGET = 160, 80


def study(columns=lambda table, rng: table, y=lambda y: y, arm=None, target=lambda table: table):
    """The effect is 2a, so the best rule treats where a > 0."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(N_SOURCE, 2)), columns=["a", "b"])
    people = pd.DataFrame(rng.normal(0.3, 1, (N_TARGET, 2)), columns=["a", "b"])
    people.index += 1000
    arm = rng.integers(2, size=N_SOURCE) if arm is None else arm
    outcome = (0.5 * X.b + 2 * arm * X.a + rng.normal(0, 0.3, N_SOURCE)).to_numpy()
    return SimpleNamespace(
        X=columns(X, rng),
        y=y(outcome),
        arm=arm,
        target=target(columns(people, rng)),
        effect=2 * people.a.to_numpy(),
    )


def with_noise(table, rng):
    return table.join(pd.DataFrame(rng.normal(size=(len(table), 170)), table.index).add_prefix("z"))


def with_infinity(table):
    return table.assign(b=np.r_[np.inf, table.b[1:]])


SOLVABLE = {
    "one covariate": study(lambda table, _: table[["a"]]),
    "constant and copied": study(lambda t, _: t.assign(c=1.0, d=t.a, e=np.nan, f="same")),
    "huge and tiny covariates": study(lambda table, _: table * [1e-300, 1e300]),
    "a huge outcome": study(y=lambda y: y * 1e150),
    "a tiny outcome": study(y=lambda y: y * 1e-150),
}
WIDE = study(with_noise)
REFUSED = {
    "'b' of .* is infinite": study(lambda table, _: with_infinity(table)),
    "outcome .* is infinite": study(y=lambda y: np.r_[np.inf, y[1:]]),
    "no arm can differ": study(y=np.zeros_like),
    "At least two arms": study(arm=np.zeros(N_SOURCE, dtype=int)),
    "each arm needs 5": study(arm=(np.arange(N_SOURCE) < 4) * 1),
    "like an identifier": study(lambda table, _: table.assign(id=table.index.map("p{}".format))),
}
UNSUPPORTED = {
    "one arm is worth only": study(arm=(np.arange(N_SOURCE) < 5) * 1),
    "1 rows are too few": study(target=lambda table: table[:1]),
    "beyond the source's range in: a": study(target=lambda table: table.assign(a=table.a + 50)),
    "beyond the source's range in: id": study(lambda table, _: table.assign(id=table.index)),
}

RULES = {
    **{
        name: its.preset(name, contrast=CausalForest(200))
        for name in ("lr-itr", "cte-dr-itr", "retargeted")
    },
    "auto": its.ShiftITR(),
    "tree": its.ShiftITR(learner=TreeRule()),
    "single index": its.ShiftITR(learner=SingleIndexLearner()),
    "budget": its.ShiftITR(budget=0.7),
}
CONTRASTS = {"stack": StackedContrast(), "forest": CausalForest(200), "dragonnet": Dragonnet()}


def scores(name, case):
    """What is above 0 where the estimator would treat, for the target and for one row of it."""
    if name in RULES:
        model = RULES[name].fit(case.X, case.y, treatment=case.arm, X_target=case.target)
        return model.decision_function(case.target), model.decision_function(case.target[:1])
    model = CONTRASTS[name].fit(case.X, case.y, treatment=case.arm)
    return model.predict(case.target), model.predict(case.target[:1])


def run(command, case, folder):
    case.X.assign(arm=case.arm, y=case.y).to_csv(folder / "source.csv", index=False)
    case.target.to_csv(folder / "target.csv", index=False)
    options = ["--target", folder / "target.csv", "--covariates", ",".join(case.X.columns)]
    options += ["--treatment", "arm", "--maximize", "y"]
    options += {"fit": ["--out", folder / "out"], "effect": []}[command]
    words = [command, folder / "source.csv", *options]
    return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)


@pytest.mark.parametrize("name", [*RULES, *CONTRASTS])
@pytest.mark.parametrize("awkward", SOLVABLE)
def test_the_planted_rule_is_found(name, awkward):
    case = SOLVABLE[awkward]
    everyone, one = scores(name, case)
    assert np.mean((everyone > 0) == (case.effect > 0)) > 0.8
    assert one == pytest.approx(everyone[:1], rel=1e-4, abs=0)


@pytest.mark.parametrize("name", [*RULES, *CONTRASTS])
def test_more_covariates_than_rows(name):
    if name == "single index":
        with pytest.raises(its.InputError, match="Use fewer"):
            scores(name, WIDE)
        return
    everyone = scores(name, WIDE)[0]
    assert np.isfinite(everyone).all()
    if name in ("auto", "tree", "budget", "stack"):
        assert np.mean((everyone > 0) == (WIDE.effect > 0)) > 0.9


@pytest.mark.parametrize("ratio", [ULSIF, ClassifierRatio])
@pytest.mark.parametrize("awkward", list(SOLVABLE)[:3])
def test_a_density_ratio_averages_about_one(ratio, awkward):
    case = SOLVABLE[awkward]
    assert ratio().fit(case.X, case.target).predict(case.X).mean() == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("awkward", SOLVABLE)
def test_the_commands_find_the_planted_gain(awkward, tmp_path):
    case = SOLVABLE[awkward]
    unit = np.abs(case.y).max() / np.abs(study().y).max()
    assert run("effect", case, tmp_path).exit_code == run("fit", case, tmp_path).exit_code == 0
    table = pd.read_csv(tmp_path / "out" / "evaluation.csv", index_col=0)
    assert table.notna().all(axis=None)
    gain, se = table.loc["auto", ["gain", "gain_se"]] / unit
    assert se < 0.25
    assert gain == pytest.approx(np.maximum(case.effect, 0).mean(), abs=2 * se)


@pytest.mark.parametrize("message", REFUSED)
def test_every_way_in_gives_the_same_refusal(message, tmp_path):
    case = REFUSED[message]
    for name in [*RULES, *CONTRASTS]:
        with pytest.raises(its.InputError, match=message):
            scores(name, case)
    with pytest.raises(its.InputError, match=message):
        its.evaluate(its.ShiftITR(), case.X, case.y, treatment=case.arm)
    with pytest.raises(its.InputError, match=message):
        its.average_effect(case.X, case.y, treatment=case.arm)
    for command in ("fit", "effect"):
        done = run(command, case, tmp_path)
        assert (done.exit_code, done.output[:6]) == (2, "Error:")


@pytest.mark.parametrize("reason", UNSUPPORTED)
def test_without_support_a_reason_replaces_the_number(reason, tmp_path):
    case = UNSUPPORTED[reason]
    for command in ("fit", "effect"):
        assert reason in " ".join(run(command, case, tmp_path).output.split())
    assert not pd.read_csv(tmp_path / "out" / "evaluation.csv").supported.any()
