"""Fit methods to replicates of a design, and score their rules against the truth."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from itrshift import __version__
from itrshift.core.errors import InputError, suggestion
from itrshift.core.estimate import Estimate, weighted_mean
from itrshift.data.study import build_study
from itrshift.estimator import ShiftITR
from itrshift.presets import preset
from itrshift.scores.models import Models
from itrshift.simulation.design import Design
from itrshift.simulation.fingerprint import fingerprint
from itrshift.simulation.named import named_design
from itrshift.simulation.runner import run_replicates
from itrshift.simulation.truth import BestLinear


@dataclass(frozen=True, eq=False)
class Simulation:
    """What each method's rules were really worth in the target.

    Attributes:
        replicates: One row for each replicate and method. ``gain`` is the rise in mean outcome
            over treating no one, and ``V`` is the papers' E[C * d], which moves twice as far.
        best_linear: The best linear rule for the target.
    """

    replicates: pd.DataFrame
    best_linear: BestLinear

    def to_frame(self) -> pd.DataFrame:
        """Means by method, with Monte Carlo standard errors. Regret is in units of the gain."""
        by_method = self.replicates.groupby("method", sort=False)
        gain, value = by_method["gain"], by_method["V"]
        return pd.DataFrame(
            {
                "replicates": gain.size(),
                "gain": gain.mean(),
                "gain_se": gain.sem(),
                "regret": self.best_linear.gain - gain.mean(),
                "V": value.mean(),
                "V_se": value.sem(),
            }
        )

    def difference(self, first: str, second: str) -> Estimate:
        """The first method's mean gain less the second's, paired by replicate."""
        gains = self.replicates.pivot(index="replicate", columns="method", values="gain")
        for name in (first, second):
            if name not in gains:
                raise InputError(f"No method is called {name!r}. {suggestion(name, gains.columns)}")
        if len(gains) < 2:
            raise InputError("One replicate gives no standard error. Run 2 or more.")
        return Estimate.of(*weighted_mean(np.asarray(gains[first] - gains[second])))


def simulate(
    design: Design | str,
    methods: Mapping[str, Any] | Iterable[str] | str = "auto",
    *,
    replicates: int = 100,
    random_state: int = 0,
    store: str | Path | None = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
) -> Simulation:
    """Compare methods on data whose truth is known. All see the same replicates.

    Args:
        design: A ``Design``, or the name of one, such as ``"a:0.25"``.
        methods: Names of presets, or a mapping from a label to a method. A method is a preset's
            name, a ``ShiftITR``, or a function ``(draw, seed)`` that returns a rule. Each
            replicate's seed takes the place of a ``ShiftITR``'s own, and the parts that several
            share are fitted once.
        replicates: How many data sets to draw.
        random_state: The seed of the whole run.
        store: A file that keeps each replicate as it finishes. The same call then resumes, or adds
            replicates. Another design, method or seed is refused.
        n_jobs: Worker processes on this machine; -1 is one for each core.
        scheduler: The address of a Dask scheduler to run on instead. The numbers are the same.
    """
    design = named_design(design) if isinstance(design, str) else design
    if not isinstance(design, Design):
        raise InputError(f"design is a {type(design).__name__}. Give a Design, or the name of one.")
    chosen = _checked_methods(methods)
    # A faulty design fails here, with no worker's traceback around its message.
    design.draw(0)
    settings = {
        "itrshift's version": __version__,
        "the design's fingerprint": fingerprint(design),
        "the list of methods": list(chosen),
        **{f"the fingerprint of method {name}": fingerprint(one) for name, one in chosen.items()},
    }
    rows = run_replicates(
        partial(_replicate, design, chosen),
        replicates,
        store=store,
        settings=settings,
        seed=random_state,
        n_jobs=n_jobs,
        scheduler=scheduler,
    )
    return Simulation(rows, design.truth.best_linear)


def _replicate(design: Design, methods: dict[str, Any], _: int, seed: int) -> list[dict[str, Any]]:
    draw, truth = design.draw(seed), design.truth

    @cache
    def shared() -> Models:
        return Models(build_study(draw.X, draw.y, **draw.keywords), seed)

    rows = []
    for name, method in methods.items():
        if isinstance(method, ShiftITR):
            rule = clone(method).fit_models(shared())
        else:
            # A method that edits arrays in place must not change what the next one sees.
            rule = method(deepcopy(draw), seed)
        gain = truth.gain(rule)
        rows.append({"method": name, "gain": gain, "V": 2 * gain - truth.average_effect})
    return rows


def _checked_methods(methods: Any) -> dict[str, Any]:
    if not isinstance(methods, Mapping):
        names = list(methods) if isinstance(methods, list | tuple) else [methods]
        if not all(isinstance(name, str) for name in names):
            raise InputError("Give methods as names of presets, or as a mapping {label: method}.")
        methods = {name: name for name in names}
    if not methods:
        raise InputError("There are no methods. Give at least one, such as 'auto'.")
    chosen = {str(k): preset(v) if isinstance(v, str) else v for k, v in methods.items()}
    for name, method in chosen.items():
        if not isinstance(method, ShiftITR):
            if not callable(method) or isinstance(method, type):
                raise InputError(
                    f"Method {name!r} is not a preset's name, a ShiftITR or a function."
                )
            continue
        plain = ShiftITR()
        for setting in ("larger_is_better", "control", "cost", "horizon"):
            if getattr(method, setting) != getattr(plain, setting):
                raise InputError(
                    f"Method {name!r} sets {setting}, which the design's truth would ignore. "
                    "Leave it unset, and build it into the design's effect."
                )
    return chosen
