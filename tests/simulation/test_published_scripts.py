import importlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import itrshift as its
from itrshift.simulation import design_a, load_replicates

SCRIPTS = Path(__file__).resolve().parents[2] / "simulations"


def test_a_shared_replicate_gives_the_rules_that_the_presets_give_alone(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    designs = {p_mix: replace(design_a(p_mix), n_source=300) for p_mix in (0.9, 0.1)}
    _, row = importlib.import_module("published").replicate(designs, 0, seed=7)

    draw = designs[0.1].draw(7)
    alone = {
        "Standard": its.preset("standard"),
        "CTE-DR-ITR": its.preset("cte-dr-itr"),
        "LR-ITR": its.preset("lr-itr", weighting__standardize=False),
    }
    for method, model in alone.items():
        model.set_params(random_state=7)
        model.fit(draw.X, draw.y, treatment=draw.treatment, X_target=draw.X_target)
        assert designs[0.1].truth.value(model) == pytest.approx(row[method])


@pytest.mark.parametrize(
    "command",
    [
        "intervals.py fixed --designs moderate",
        "decisions.py terms",
        "suite.py run auto --designs linear",
        "ihdp_stack.py {data}",
    ],
)
def test_scripts_run_on_worker_processes(command, tmp_path, request):
    data = request.getfixturevalue("shared_data") if "{data}" in command else None
    script, *words = (word.format(data=data) for word in command.split())
    line = [sys.executable, SCRIPTS / script, *words, "--replicates", "2", "--jobs", "2"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(load_replicates(next(tmp_path.rglob("*.sqlite"))).replicate.unique()) == 2
