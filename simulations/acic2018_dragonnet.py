"""Dragonnet, TARNET and NEDnet on ACIC 2018, beside the figures of Shi, Blei and Veitch (2019).

    python simulations/acic2018_dragonnet.py DATA/acic2018 --runs 1

The folder holds x.csv.gz (sample_id and the covariates) and scaling/*.csv.gz (sample_id, z, y,
y0, y1). The paper used 101 other sets, so only the order of the methods can be compared.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from dragonnet_common import METHODS, acic_sets, estimate_or_nan, load_acic

from itrshift.contrast import Dragonnet
from itrshift.simulation import run_replicates

TRIMS = (0.01, 0.03, 0.1)
HIGHEST_ACCURACY = 0.9
HELD_OUT_SHARE = 0.2
# Errors at each trimming level; on good and bad sets; share improved, mean gain and mean loss.
PUBLISHED = {
    "TARNET": ("1.45 / 0.66 / 0.44", "0.03 / 28.52", ""),
    "TARNET + t-reg": ("1.40 / 0.53 / 0.40", "0.04 / 27.36", "42%, 0.30, 0.11"),
    "Dragonnet": ("0.55 / 0.74 / 0.73", "0.02 / 10.64", "63%, 1.42, 0.01"),
    "Dragonnet + t-reg": ("0.35 / 0.37 / 0.54", "0.03 / 6.50", "46%, 2.37, 0.01"),
    "TARNET, tmle": ("8.75 / 2.12 / 1.27", "0.03 / 176.14", ""),
    "Dragonnet, tmle": ("1.97 / 2.11 / 0.72", "0.02 / 39.34", ""),
    "NEDnet": ("1.49", "", ""),
    "NEDnet, tmle": ("2.80", "", ""),
}


def screen(folder, schedule, number, seed):
    """The paper's test of overlap: how well Dragonnet predicts the arm of held-out rows."""
    path = acic_sets(folder)[number]
    trial, _ = load_acic(path)
    held = np.random.default_rng(seed).random(len(trial)) < HELD_OUT_SHARE
    model = Dragonnet(targeted=False, schedule=schedule, random_state=seed)
    model.fit_trial(trial.take(~held))
    guess = model.network_.predict(trial.X[held])[1].argmax(axis=1)
    return {"set": path.name, "rows": len(trial), "accuracy": np.mean(guess == trial.arm[held])}


def sets_with_overlap(folder, schedule, store, jobs):
    """The sets that the paper's exclusion rule keeps."""
    paths = acic_sets(folder)
    screened = run_replicates(
        partial(screen, folder, schedule),
        len(paths),
        store=store / f"screen-{schedule}.sqlite",
        settings={"sets": [path.name for path in paths]},
        n_jobs=jobs,
    )
    kept = [paths[at] for at in screened.replicate[screened.accuracy <= HIGHEST_ACCURACY]]
    print(f"{len(kept)} of {len(paths)} sets have a held-out treatment accuracy of at most 90%.")
    return kept


def fit_all(paths, schedule, number, seed):
    """One run of every method on one set. Replicates cycle through the sets."""
    path = paths[number % len(paths)]
    trial, truth = load_acic(path)
    rows = []
    for method, options in METHODS.items():
        model = Dragonnet(**options, schedule=schedule, random_state=seed)
        model.fit_trial(trial)
        estimators = {method: "targeted" if model.targeted else "plug-in"}
        if not model.targeted:
            estimators |= {f"{method}, {name}": name for name in ("tmle", "aiptw")}
        for label, estimator in estimators.items():
            for trim in TRIMS:
                error = estimate_or_nan(model, estimator, trim) - truth
                rows.append({"set": path.name, "method": label, "trim": trim, "error": error})
    return rows


def tables(results):
    """The paper's tables. As in its code, a set's runs are averaged before the error is taken."""
    errors = results.groupby(["trim", "set", "method"]).error.mean().abs().unstack()
    # A set counts at a trimming level only if every method has rows left there.
    errors = errors.dropna()
    main = errors.loc[TRIMS[0]]
    good, change = main["TARNET"] < 1, main.sub(main["TARNET"], axis=0)
    counts = " / ".join(str(len(errors.loc[trim])) for trim in TRIMS)
    print(f"Sets at each trimming level: {counts}. Good: {good.sum()}. Bad: {(~good).sum()}.")
    rows = {}
    for method in results.method.unique():
        better, worse = change[method] < 0, change[method] > 0
        gain, loss = -change[method][better].mean(), change[method][worse].mean()
        published = PUBLISHED.get(method, ("", "", ""))
        rows[method] = {
            "by trim": " / ".join(f"{errors.loc[trim, method].mean():.2f}" for trim in TRIMS),
            "paper's": published[0],
            "median": f"{main[method].median():.3f}",
            "good / bad": f"{main[method][good].mean():.2f} / {main[method][~good].mean():.2f}",
            "paper's split": published[1],
            "improved, gain, loss": f"{better.mean():.0%}, {gain:.2f}, {loss:.2f}",
            "paper's changes": published[2],
        }
    rows["TARNET"]["improved, gain, loss"] = ""
    return pd.DataFrame(rows).T


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--runs", type=click.IntRange(1), default=25)
@click.option("--schedule", default="fast")
@click.option("--store", type=click.Path(path_type=Path), default="runs/acic2018")
@click.option("--jobs", default=-1)
def main(folder, runs, schedule, store, jobs):
    kept = sets_with_overlap(folder, schedule, store, jobs)
    results = run_replicates(
        partial(fit_all, kept, schedule),
        runs * len(kept),
        store=store / f"fits-{schedule}.sqlite",
        settings={"sets": [path.name for path in kept]},
        n_jobs=jobs,
    )
    print(tables(results).to_string())


if __name__ == "__main__":
    main()
