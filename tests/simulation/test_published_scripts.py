import importlib
from dataclasses import replace
from pathlib import Path

import pytest

import itrshift as its
from itrshift.simulation import design_a


def test_a_shared_replicate_gives_the_rules_that_the_presets_give_alone(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2] / "simulations")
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
