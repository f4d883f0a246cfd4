"""The causal forest beside grf and econml.grf.

    python benchmarks/forest.py [speed] [accuracy] [tuning] [memory] [--rscript PATH]

With no part named, all four run. Each prints a Markdown table.
"""

import argparse
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from forest_designs import DESIGNS
from joblib import Memory
from peers import Problem, Run, install_grf, run_econml, run_grf

from itrshift.contrast import CausalForest

TREES = 2000
# Peers grow fewer trees at the larger sizes, and their times are scaled up in proportion.
PEER_TREES = {1000: 2000, 10_000: 200, 50_000: 200}
TUNED_DESIGNS = ["smooth", "cubic tails", "constant, confounded", "weak, 4 covariates"]
# grf's predictions take minutes and never change, so they are kept. Times are always measured anew.
_KEPT = Memory(Path(__file__).resolve().parents[1] / "runs" / "forest-peers", verbose=0)
kept_grf = _KEPT.cache(run_grf, ignore=["threads", "rscript", "cpu"])


def run_ours(problem: Problem, options: argparse.Namespace, tune: bool = False) -> Run:
    model = CausalForest(TREES, tune=tune, n_jobs=options.threads)
    clock = time.process_time if options.cpu else time.perf_counter
    start = clock()
    model.fit(
        problem.X,
        problem.y,
        treatment=problem.arm,
        groups=problem.group,
        sample_weight=problem.weight,
        control=0,
    )
    fitted = clock()
    effect = model.predict(problem.X_new)
    return Run(fitted - start, clock() - fitted, effect)


def speed(options: argparse.Namespace) -> None:
    """Seconds to fit with centring and out-of-bag predictions, and to predict 10,000 rows."""
    header("Rows", "Covariates", "Fit, s", "grf", "econml.grf", "Predict, s", "grf")
    run_econml(DESIGNS["smooth"].draw(100, 0), 4, 1, options.cpu)  # Its imports are not timed.
    for n in options.rows:
        trees = options.peer_trees or PEER_TREES.get(n, 200)
        for p in options.covariates:
            problem = replace(DESIGNS["smooth"], p=p).draw(n, 0, n_new=10_000)
            ours = run_ours(problem, options)
            grf = run_grf(problem, trees, options.threads, False, options.rscript, options.cpu)
            econml = run_econml(problem, trees, options.threads, options.cpu)
            row(
                f"{n:,}",
                p,
                f"{ours.fit_seconds:.2f}",
                slower(grf.fit_seconds * TREES / trees, ours.fit_seconds),
                slower(econml.fit_seconds * TREES / trees, ours.fit_seconds),
                f"{ours.predict_seconds:.2f}",
                slower(grf.predict_seconds * TREES / trees, ours.predict_seconds),
            )


def accuracy(options: argparse.Namespace) -> None:
    """Mean squared error of the effect at new rows, with default settings."""
    compare_errors(options, options.designs or list(DESIGNS), options.size or 2000, tune=False)


def tuning(options: argparse.Namespace) -> None:
    """Error and time with every setting tuned."""
    size = options.size or 1000
    compare_errors(options, options.designs or TUNED_DESIGNS, size, tune=True)
    problem = DESIGNS["smooth"].draw(size, 0)
    ours = run_ours(problem, options, tune=True).fit_seconds
    grf = run_grf(problem, TREES, options.threads, True, options.rscript, options.cpu).fit_seconds
    print(f"\nA tuned fit takes {ours:.2f} s, and grf's {slower(grf, ours)}.")


def memory(options: argparse.Namespace) -> None:
    """Time and peak memory on a million rows. The peak is the process's, data included."""
    problem = replace(DESIGNS["smooth"], p=20).draw(options.size or 1_000_000, 0, n_new=10_000)
    run = run_ours(problem, options)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    header("Rows", "Covariates", "Fit, s", "Peak, GB", "Error")
    error = np.mean((run.effect - problem.effect) ** 2)
    row(f"{len(problem.X):,}", 20, f"{run.fit_seconds:.0f}", f"{peak:.1f}", f"{error:.4f}")


def compare_errors(options: argparse.Namespace, names: list[str], n: int, tune: bool) -> None:
    header("Design", "Error", "grf", "Ratio", "Its SE")
    ratios = []
    for name in names:
        errors = []
        for seed in range(options.replicates):
            problem = DESIGNS[name].draw(n, seed)
            grf = kept_grf(problem, TREES, options.threads, tune, options.rscript)
            runs = run_ours(problem, options, tune), grf
            errors.append([np.mean((run.effect - problem.effect) ** 2) for run in runs])
        ours, theirs = np.transpose(errors)
        ratios.append(ours.mean() / theirs.mean())
        se = np.std(ours - ratios[-1] * theirs, ddof=1) / np.sqrt(len(ours)) / theirs.mean()
        row(name, f"{ours.mean():.4f}", f"{theirs.mean():.4f}", f"{ratios[-1]:.3f}", f"{se:.3f}")
    row("**Geometric mean**", "", "", f"**{np.exp(np.mean(np.log(ratios))):.3f}**", "")


def slower(theirs: float, ours: float) -> str:
    return f"{theirs:.1f} ({theirs / ours:.0f}x)"


def header(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> None:
    # Memory comes first, so that the peak is its own.
    parts = {part.__name__: part for part in (memory, speed, accuracy, tuning)}
    parser = argparse.ArgumentParser(description="The causal forest beside grf and econml.grf.")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--rscript", type=Path, help="an Rscript that has grf")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine")
    parser.add_argument("--rows", type=int, nargs="+", default=list(PEER_TREES), help="for speed")
    parser.add_argument("--covariates", type=int, nargs="+", default=[10, 50], help="for speed")
    parser.add_argument("--peer-trees", type=int, help="2000 times the peers in full")
    parser.add_argument("--size", type=int, help="rows, for the parts other than speed")
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, metavar="NAME")
    parser.add_argument("--replicates", type=int, default=4)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown part: {', '.join(unknown)}")
    if options.parts != ["memory"]:
        options.rscript = options.rscript or install_grf()
    run_ours(DESIGNS["smooth"].draw(100, 0), options)  # Compiling is not timed.
    for name, part in parts.items():
        if name in (options.parts or parts):
            part(options)


if __name__ == "__main__":
    main()
