import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from itrshift import average_effect
from itrshift.cli.main import cli


@pytest.fixture
def trial(tmp_path):
    """The drug lowers pain by 1 in the north and by 3 in the south."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "age": rng.integers(30, 80, 400),
            "site": rng.choice(["north", "south"], 400),
            "arm": rng.choice(["placebo", "drug"], 400),
        }
    )
    relief = (table.arm == "drug") * np.where(table.site == "south", 3, 1)
    table["pain"] = (table.age / 10 - relief + rng.normal(0, 0.5, 400)).round(2)
    table.to_csv(tmp_path / "trial.csv", index=False)
    return tmp_path / "trial.csv"


def run(trial, *extra):
    usual = "--treatment arm --control placebo --minimize pain --covariates age,site"
    return CliRunner().invoke(cli, ["effect", str(trial), *usual.split(), *map(str, extra)])


def test_the_command_gives_the_librarys_answer_on_the_outcomes_own_scale(trial):
    out = trial.with_name("effect.csv")
    result = run(trial, "--propensity", 0.5, "--method", "tmle", "--seed", 3, "--out", out)
    table = pd.read_csv(trial)
    expected = average_effect(
        table[["age", "site"]],
        table.pain,
        treatment=table.arm,
        control="placebo",
        propensity=0.5,
        method="tmle",
        random_state=3,
    )
    assert result.output.startswith(str(expected))
    assert pd.read_csv(out).value[0] == pytest.approx(expected.value)
    assert expected.value == pytest.approx(-2, abs=0.25)


def test_a_target_changes_the_average(trial):
    out = trial.with_name("effect.csv")
    result = run(trial, "--target-where", "site=south", "--contrast", "forest", "--out", out)
    assert "in the target" in result.output
    assert pd.read_csv(out).value[0] == pytest.approx(-3, abs=0.3)


def test_the_input_is_never_overwritten_and_a_bad_method_gets_one_line(trial):
    before = trial.read_bytes()
    assert run(trial, "--out", trial).exit_code == 2
    assert trial.read_bytes() == before
    result = run(trial, "--method", "aipw")
    assert result.exit_code == 2
    assert result.output == "Error: There is no estimator 'aipw'. Did you mean 'aiptw'?\n"
