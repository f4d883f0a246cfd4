"""Why Dragonnet should beat TARNET: the explanatory figures of Shi, Blei and Veitch (2019).

    python simulations/dragonnet_figures.py DATA/acic2018 --runs 1

The folder is that of acic2018_dragonnet.py, with scaling_params.csv. Both networks use the plug-in
estimator. Errors are in units of each set's outcome SD, which runs from 0.6 to 1,200.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from acic2018_dragonnet import sets_with_overlap
from dragonnet_common import METHODS, acic_sets, estimate_or_nan, load_acic
from matplotlib.figure import Figure

from itrshift.contrast import Dragonnet
from itrshift.scores.average import overlapping
from itrshift.simulation import run_replicates

RIVALS = ("Dragonnet", "TARNET")
HELD_OUT_SHARE = 0.3
SIZES = (1000, 2500, 5000, 10_000, 25_000)
FULL_SIZE = 50_000


def name_of(path):
    return path.name.partition(".")[0]


def on_holdout(paths, number, seed):
    """Outcome and effect errors on rows that the networks have not seen."""
    path = paths[number % len(paths)]
    trial, truth = load_acic(path)
    is_held = np.random.default_rng(seed).random(len(trial)) < HELD_OUT_SHARE
    held, unit = trial.take(is_held), trial.y.std()
    for method in RIVALS:
        model = Dragonnet(**METHODS[method], random_state=seed)
        model.fit_trial(trial.take(~is_held))
        means, propensity = model.network_.predict(held.X)
        residual = held.y - means[np.arange(len(held)), held.arm]
        effect = np.diff(means)[overlapping(propensity, 0.01)].mean()
        yield {
            "set": name_of(path),
            "method": method,
            "outcome": np.sqrt(np.mean(residual**2)) / unit,
            "effect": abs(effect - truth) / unit,
        }


def on_subsamples(paths, number, seed):
    """Effect errors on nested subsamples of one large set."""
    path = paths[number % len(paths)]
    trial, truth = load_acic(path)
    order = np.random.default_rng(seed).permutation(len(trial))
    for size in SIZES:
        for method in RIVALS:
            model = Dragonnet(**METHODS[method], random_state=seed)
            model.fit_trial(trial.take(order[:size]))
            error = abs(estimate_or_nan(model, "plug-in") - truth) / trial.y.std()
            yield {"set": name_of(path), "rows": size, "method": method, "effect": error}


def draw(holdout, outcome_only, by_size, path):
    figure = Figure(figsize=(8, 6), layout="constrained")
    (outcome, effect), (covariates, size) = figure.subplots(2, 2)
    for axes, name in ((outcome, "outcome"), (effect, "effect")):
        axes.plot(holdout[name, "TARNET"], holdout[name, "Dragonnet"], "o")
        ends = holdout[name].min(axis=None), holdout[name].max(axis=None)
        axes.plot(ends, ends, color="grey", linewidth=1)
        axes.set(title=f"Held-out {name} error", xlabel="TARNET", ylabel="Dragonnet")
    covariates.axhline(0, color="grey", linewidth=1)
    covariates.plot(outcome_only, advantage(holdout), "o")
    covariates.set(
        title="Dragonnet's advantage in effect error",
        xlabel="Covariates that affect only the outcome",
        ylabel="TARNET's error minus Dragonnet's",
    )
    for method in RIVALS:
        size.semilogx(by_size.index, by_size[method], "o-", label=method)
    size.set(title="Mean effect error by sample size", xlabel="Rows")
    size.legend(frameon=False)
    figure.savefig(path, dpi=90)


def advantage(holdout):
    return holdout["effect", "TARNET"] - holdout["effect", "Dragonnet"]


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", type=click.IntRange(1), default=5)
@click.option("--plot", type=click.Path(path_type=Path), default="runs/dragonnet-figures.png")
@click.option("--store", type=click.Path(path_type=Path), default="runs/acic2018")
@click.option("--jobs", default=-1)
def main(folder, runs, plot, store, jobs):
    def run(study, paths):
        return run_replicates(
            partial(study, paths),
            runs * len(paths),
            store=store / f"{study.__name__}.sqlite",
            settings={"sets": [path.name for path in paths]},
            n_jobs=jobs,
        )

    settings = pd.read_csv(folder / "scaling_params.csv", index_col="ufid")
    holdout = run(on_holdout, sets_with_overlap(folder, "fast", store, jobs))
    holdout = holdout.pivot_table(["outcome", "effect"], "set", "method")
    outcome_only = settings.loc[holdout.index, "n_conf(y)"]
    print(holdout.agg(["mean", "median"]).round(4).to_string())
    for name in ("outcome", "effect"):
        wins = np.sum(holdout[name, "Dragonnet"] < holdout[name, "TARNET"])
        print(f"Dragonnet has the smaller {name} error on {wins} of {len(holdout)} sets.")
    correlation = advantage(holdout).corr(outcome_only, method="spearman")
    print(f"Rank correlation of its advantage with outcome-only covariates: {correlation:.2f}")

    large = [path for path in acic_sets(folder) if settings["size"][name_of(path)] == FULL_SIZE]
    by_size = run(on_subsamples, large).pivot_table("effect", "rows", "method")
    print(by_size.round(4).to_string())
    draw(holdout, outcome_only, by_size, plot)


if __name__ == "__main__":
    main()
