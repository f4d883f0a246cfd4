"""Other causal forests, behind one call: grf in R, and econml.grf."""

import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

_HERE = Path(__file__).resolve().parent
_R_HOME = _HERE.parent / ".peers" / "grf"


@dataclass(frozen=True)
class Problem:
    """A study, new rows, and the true effects at those rows."""

    X: np.ndarray
    y: np.ndarray
    arm: np.ndarray
    X_new: np.ndarray
    effect: np.ndarray
    group: np.ndarray | None = None
    weight: np.ndarray | None = None


@dataclass(frozen=True)
class Run:
    """Seconds to fit with out-of-bag predictions, seconds to predict, and the predictions."""

    fit_seconds: float
    predict_seconds: float
    effect: np.ndarray


def install_grf() -> Path:
    """An Rscript that has grf, installed from conda-forge into .peers/ on first use."""
    rscript = _R_HOME / "bin" / "Rscript"
    if not rscript.exists():
        if shutil.which("micromamba") is None:
            raise SystemExit("Install micromamba, or pass --rscript for an R that has grf.")
        command = ["micromamba", "create", "-y", "-q", "-p", _R_HOME, "-c", "conda-forge", "r-grf"]
        subprocess.run(command, check=True)
    return rscript


def run_grf(
    problem: Problem, trees: int, threads: int, tune: bool, rscript: Path, cpu: bool = False
) -> Run:
    """grf at its defaults. The clock runs inside R, so start-up and files are not counted."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        extras = {key: getattr(problem, key) for key in ("y", "arm", "group", "weight")}
        train = pd.DataFrame(problem.X).add_prefix("x")
        train = train.assign(**{key: value for key, value in extras.items() if value is not None})
        train.to_csv(folder / "train.csv", index=False)
        pd.DataFrame(problem.X_new).add_prefix("x").to_csv(folder / "new.csv", index=False)
        options = [str(trees), str(threads), "all" if tune else "none", "cpu" if cpu else "wall"]
        subprocess.run([rscript, _HERE / "peers_grf.R", folder, *options], check=True)
        answer = np.fromfile(folder / "answer.bin")
    return Run(answer[0], answer[1], answer[2:].reshape(problem.effect.shape, order="F"))


def run_econml(problem: Problem, trees: int, threads: int, cpu: bool) -> Run:
    """The same work in econml.grf: two centring forests, then the causal one, all out of bag.

    Other settings are econml's defaults, but for the leaf size of its regression forests, which
    is also 5.
    """
    from econml.grf import CausalForest, RegressionForest

    X, shared = problem.X, {"n_jobs": threads, "random_state": 1}
    clock = time.process_time if cpu else time.perf_counter
    start = clock()
    centred = []
    for values in (problem.arm.astype(float), problem.y):
        centring = RegressionForest(max(50, trees // 4), inference=False, **shared).fit(X, values)
        centred.append(values - centring.oob_predict(X).ravel())
    forest = CausalForest(trees, **shared).fit(X, *centred)
    forest.oob_predict(X)
    fitted = clock()
    effect = forest.predict(problem.X_new).ravel()
    return Run(fitted - start, clock() - fitted, effect)
