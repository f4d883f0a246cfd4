"""Time every public feature, through Python and the command line, with its peak memory.

    python benchmarks/everything.py
    python benchmarks/everything.py --only fit evaluate --rows 20000 200000 --covariates 20

Each case runs in a process of its own. A Python case is timed after a small warm-up, so that
imports and compiling do not count; a command is timed whole. The tables have numbers, yes/no
columns, text with up to 200 levels, and missing values. Results are appended to --out as they
come, and cases already there are not run again.
"""

import argparse
import itertools
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

import itrshift as its

MOST_CELLS = 20_000_000
# These grow a 2,000-tree forest or train a network, and are not meant for the largest tables.
MOST_CELLS_IF_HEAVY = 2_000_000
HEAVY = {"lr-itr", "cte-dr-itr", "retargeted", "forest", "dragonnet", "cli compare"}


def people(rng, n_rows, n_covariates, shift):
    columns = {}
    for j in range(n_covariates):
        values = rng.standard_normal(n_rows) + (shift if j < 2 else 0)
        if j == 3:
            levels = np.array([f"town {k}" for k in range(min(200, n_rows // 25))])
            values = pd.Categorical(levels[(len(levels) * rng.random(n_rows) ** 3).astype(int)])
        elif j % 5 == 2:
            values = values > 0.5
        elif j % 5 == 4:
            values = np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(values))
        columns[f"x{j}"] = values
    return pd.DataFrame(columns)


class Case:
    """A source with two arms, the same with a rare third arm, and a target of equal size."""

    def __init__(self, n_rows, n_covariates, threads):
        rng = np.random.default_rng(0)
        self.X = X = people(rng, n_rows, n_covariates, 0)
        self.target = people(rng, n_rows, n_covariates, 0.4)
        self.arm = rng.integers(2, size=n_rows)
        effect = np.cos(X.x0) - 0.6 * X.x2 + 0.4 * X.x0 * (X.x1 > 0)
        self.y = (np.abs(X.x1) + self.arm * effect + rng.logistic(size=n_rows)).to_numpy()
        self.three = np.where(rng.random(n_rows) < 0.06, 2, self.arm)
        self.design = {"treatment": self.arm, "X_target": self.target, "propensity": 0.5}
        self.threads = threads

    def fit(self, method="auto", y=None, changes=(), **parameters):
        model = its.preset(method, n_jobs=self.threads, **parameters)
        return model.fit(self.X, self.y if y is None else y, **{**self.design, **dict(changes)})

    def contrast(self, kind):
        return (
            kind(n_jobs=self.threads).fit(self.X, self.y, treatment=self.arm).predict(self.target)
        )


def as_numbers(table):
    return pd.get_dummies(table, dtype=float).fillna(0).to_numpy(dtype=float)


def peer_forest(case):
    from econml.dml import CausalForestDML

    CausalForestDML(discrete_treatment=True).fit(case.y, case.arm, X=as_numbers(case.X))


def peer_pipeline(case):
    pipeline = runpy.run_path(Path(__file__).parents[1] / "simulations" / "peers.py")["pipeline"]
    X, target = np.split(as_numbers(pd.concat([case.X, case.target])), 2)
    pipeline(SimpleNamespace(X=X, y=case.y, treatment=case.arm, X_target=target, propensity=0.5), 0)


SUMMARY = {"means": {"x0": 0.4, "x1": 0.4}, "sds": {"x0": 1.0}}
PYTHON = {
    "fit": lambda c: c.fit().predict(c.target),
    "observational": lambda c: c.fit(changes={"propensity": None}),
    "arms and budget": lambda c: c.fit(
        changes={"treatment": c.three, "propensity": {1: 0.47, 2: 0.06}}, control=0, budget=0.3
    ),
    "tree": lambda c: c.fit(learner=its.learners.TreeRule()),
    "clusters": lambda c: c.fit(changes={"groups": np.arange(len(c.y)) // 10}),
    "survival": lambda c: c.fit(
        y=np.exp(c.y / 3), changes={"event": np.arange(len(c.y)) % 4 > 0}, horizon=2
    ),
    "summary target": lambda c: c.fit(changes={"X_target": its.TargetSummary(500, **SUMMARY)}),
    "evaluate": lambda c: its.evaluate(
        its.ShiftITR(), c.X, c.y, **c.design, n_jobs=c.threads
    ).to_frame(),
    "average_effect": lambda c: its.average_effect(c.X, c.y, treatment=c.arm, n_jobs=c.threads),
    "lr-itr": lambda c: c.fit("lr-itr"),
    "cte-dr-itr": lambda c: c.fit("cte-dr-itr"),
    "retargeted": lambda c: c.fit("retargeted"),
    "forest": lambda c: c.contrast(its.contrast.CausalForest),
    "dragonnet": lambda c: c.contrast(its.contrast.Dragonnet),
    "ulsif": lambda c: its.weighting.ULSIF().fit(c.X, c.target).predict(c.X),
}
# Run only when named. They need numbers, so text is spread over columns and blanks become 0.
PEERS = {"CausalForestDML": peer_forest, "peer pipeline": peer_pipeline}
STUDY = "source.csv --target target.csv --treatment arm --maximize y --propensity 0.5 {common}"
COMMANDS = {
    "cli fit": f"fit {STUDY} --out out",
    "cli apply": "apply rule.json target.csv --out advised.csv",
    "cli export": "export rule.json",
    "cli effect": f"effect {STUDY}",
    "cli compare": f"compare {STUDY} --methods lr-itr,cte-dr-itr --out out",
}


def in_this_process(feature, n_rows, n_covariates, threads):
    """Time a Python case, or write the files that a command needs."""
    warnings.simplefilter("ignore")
    case, small = Case(n_rows, n_covariates, threads), Case(200, n_covariates, threads)
    if feature in COMMANDS:
        case.X.assign(arm=case.arm, y=case.y).to_csv("source.csv", index=False, float_format="%.5g")
        case.target.to_csv("target.csv", index=False, float_format="%.5g")
        Case(2000, 5, threads).fit().rule_.save("rule.json")
        return
    work = (PYTHON | PEERS)[feature]
    work(small)
    start = time.perf_counter()
    work(case)
    print(time.perf_counter() - start)


def watched(arguments, folder):
    """A process's output, wall seconds and peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return output, time.perf_counter() - start, megabytes


def measure(feature, n_rows, n_covariates, threads, folder):
    child = [
        str(Path(__file__).resolve()),
        "--child",
        json.dumps([feature, n_rows, n_covariates, threads]),
    ]
    if feature not in COMMANDS:
        output, _, megabytes = watched(child, folder)
        return float(output), megabytes
    if not Path(folder, "rule.json").exists():
        watched(child, folder)
    names = ",".join(f"x{j}" for j in range(n_covariates))
    line = COMMANDS[feature].format(common=f"--covariates {names} --threads {threads}")
    return watched(["-m", "itrshift", *line.split()], folder)[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--only", nargs="+", choices=[*PYTHON, *COMMANDS, *PEERS], default=[*PYTHON, *COMMANDS]
    )
    parser.add_argument("--rows", nargs="+", type=int, default=[200, 20_000, 1_000_000])
    parser.add_argument("--covariates", nargs="+", type=int, default=[5, 50, 500])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/everything.jsonl"))
    parser.add_argument("--child", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.child:
        return in_this_process(*json.loads(given.child))

    given.out.parent.mkdir(parents=True, exist_ok=True)
    given.out.touch()
    results = [json.loads(line) for line in given.out.read_text().splitlines()]
    for n_rows, n_covariates in itertools.product(given.rows, given.covariates):
        with tempfile.TemporaryDirectory() as folder:
            for feature in given.only:
                case = [feature, n_rows, n_covariates, given.threads]
                most = MOST_CELLS_IF_HEAVY if feature in HEAVY else MOST_CELLS
                if n_rows * n_covariates <= most and case not in [each[:4] for each in results]:
                    results.append([*case, *measure(*case, folder)])
                    with given.out.open("a") as stream:
                        print(json.dumps(results[-1]), file=stream)
    table = pd.DataFrame(results, columns=["feature", "rows", "covariates", "threads", "s", "MB"])
    table["cell"] = table["s"].map("{:.2f} s, ".format) + table["MB"].map("{:.0f} MB".format)
    wide = table.pivot(index="feature", columns=["threads", "rows", "covariates"], values="cell")
    print(wide.reindex(table["feature"].unique()).sort_index(axis=1).fillna("").to_string())


if __name__ == "__main__":
    main()
