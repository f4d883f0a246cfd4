"""Compare the default with the published recipe and with peer libraries, on the frozen suite.

    python simulations/suite.py run auto lr-itr pipeline policy-tree --data DATA --held-back
    python simulations/suite.py table

Each method has its own folder of results and sees the same replicates. Runs resume.
"""

import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

import itrshift as its
from itrshift.simulation import SUITE, load_replicates, run_replicates

METHODS = ("auto", "lr-itr", "pipeline", "policy-tree")
PIPELINE_TREES = 200
# Regret is floored at this share of the best linear rule's value, so that no one design can carry
# a geometric mean by being solved almost exactly.
FLOOR = 0.01
# Designs with more rows than this get a third of the replicates.
MANY_ROWS = 10_000

runs_option = click.option("--runs", type=Path, default="runs/suite", help="Folder of results.")


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("methods", nargs=-1, required=True, type=click.Choice(METHODS))
@click.option("--data", type=Path, help="Folder that holds ihdp/ and acic2016/.")
@click.option("--designs", help="Names, separated by commas. Default: all that are not held back.")
@click.option("--held-back", is_flag=True, help="Run the held-back designs too.")
@click.option("--replicates", default=15, show_default=True)
@click.option("--tag", help="Keep these results apart, as METHOD-TAG.")
@click.option("--jobs", default=-1, help="Worker processes.")
@click.option("--scheduler", help="Address of a Dask scheduler.")
@runs_option
def run(methods, data, designs, held_back, replicates, tag, jobs, scheduler, runs):
    """Fit the methods and store each rule's true value."""
    default = [name for name, entry in SUITE.items() if held_back or not entry.held_back]
    chosen = {
        name: SUITE[name].design(data) for name in (designs.split(",") if designs else default)
    }
    for method in methods:
        for name, design in chosen.items():
            rows = run_replicates(
                partial(replicate, design, design.truth.best_linear.value, method),
                replicates if design.n_source <= MANY_ROWS else max(replicates // 3, 1),
                store=runs / (f"{method}-{tag}" if tag else method) / f"{name}.sqlite",
                settings={"design": name, "method": method, "pipeline trees": PIPELINE_TREES},
                n_jobs=jobs,
                scheduler=scheduler,
            )
            regret, seconds = (rows["best"] - rows["value"]).mean(), rows["seconds"].median()
            print(f"{method:12}{name:14} regret {regret:.4f}  {seconds:.1f} s a fit", flush=True)


def replicate(design, best, method, number, seed):
    draw, fit = design.draw(seed), fitter(method)
    started = time.process_time()
    rule = fit(draw, seed)
    seconds = time.process_time() - started
    return {"value": design.truth.value(rule), "best": best, "seconds": seconds}


def fitter(method):
    if method in ("pipeline", "policy-tree"):
        import peers

        pipeline = partial(peers.pipeline, trees=PIPELINE_TREES, n_jobs=1)
        return pipeline if method == "pipeline" else peers.policy_tree
    return lambda draw, seed: its.preset(method, random_state=seed).fit(
        draw.X, draw.y, **draw.keywords
    )


@main.command()
@click.argument("methods", nargs=-1)
@runs_option
def table(methods, runs):
    """Print regret in V, as Markdown, on the replicates that the methods share."""
    methods = methods or sorted(folder.name for folder in runs.iterdir() if folder.is_dir())
    floored = {}
    for null in (False, True):
        print_row("Null design" if null else "Design", "Best V", "Replicates", *methods)
        print_row(*["---"] * (3 + len(methods)))
        for name, entry in SUITE.items():
            if entry.null == null and (found := load_regret(runs, name, methods)):
                regret, best = found
                cells = [mean_and_error(regret[one]) if one in regret else "" for one in methods]
                print_row(name + "*" * entry.held_back, f"{best:.3f}", str(len(regret)), *cells)
                if not null:
                    floored[name] = regret.mean().clip(lower=FLOOR * best)
        print()
    print_geometric_means(pd.DataFrame(floored).T.reindex(columns=methods))


def load_regret(runs, name, methods):
    """Regret by replicate and method, and the best linear rule's value; None if nothing has run."""
    stores = {method: runs / method / f"{name}.sqlite" for method in methods}
    rows = {method: load_replicates(path) for method, path in stores.items() if path.exists()}
    rows = {method: own.set_index("replicate") for method, own in rows.items() if len(own)}
    if not rows:
        return None
    regret = pd.DataFrame({method: own["best"] - own["value"] for method, own in rows.items()})
    return regret.dropna(), next(iter(rows.values()))["best"].iloc[0]


def print_geometric_means(floored):
    """Over the designs that every method has run, with each method's ratio to the first."""
    floored = floored.dropna()
    held_back = np.array([SUITE[name].held_back for name in floored.index], dtype=bool)
    print_row("Geometric mean of floored regret", "Designs", *floored.columns)
    print_row(*["---"] * (2 + floored.shape[1]))
    parts = {
        "development": floored[~held_back],
        "held back (*)": floored[held_back],
        "all": floored,
    }
    for label, part in parts.items():
        if len(part):
            means = np.exp(np.log(part).mean())
            cells = [f"{mean:.4f} ({mean / means.iloc[0]:.1f}x)" for mean in means]
            print_row(label, str(len(part)), *cells)


def mean_and_error(values):
    return f"{values.mean():.4f} ({values.sem():.4f})"


def print_row(*cells):
    print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
