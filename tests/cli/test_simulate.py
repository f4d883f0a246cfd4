from dataclasses import replace

import pandas as pd
import pytest
from click.testing import CliRunner

import itrshift as its
from itrshift.cli.simulate import command
from itrshift.simulation import design_b


def run(out, *more):
    options = ["b:0.9", "--methods", "auto", "--rows", "150", "--jobs", "1", "--out", str(out)]
    return CliRunner().invoke(command, [*options, *more], catch_exceptions=False)


def test_the_command_extends_its_run_and_writes_what_python_gives(tmp_path):
    run(tmp_path, "--replicates", "2")
    printed = run(tmp_path, "--replicates", "3").output
    wanted = its.simulate(replace(design_b(0.9), n_source=150), "auto", replicates=3, n_jobs=1)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "replicates.csv"), wanted.replicates)
    summary = pd.read_csv(tmp_path / "summary.csv", index_col=0)
    pd.testing.assert_frame_equal(summary, wanted.to_frame())
    assert f"{summary.V['auto']:.4f}" in printed
    with pytest.raises(its.InputError, match="other settings"):
        run(tmp_path, "--replicates", "3", "--target-rows", "70")
