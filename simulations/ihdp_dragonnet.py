"""Dragonnet, TARNET and NEDnet on IHDP, beside the figures of Shi, Blei and Veitch (2019).

    python simulations/ihdp_dragonnet.py DATA/ihdp

The folder holds covariates.csv (treatment, x1..x25) and outcomes.npz (y_factual, mu0 and mu1,
each 747 x 1,000). Every method has its own store, so a run can be stopped and resumed.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from dragonnet_common import METHODS, as_trial, mean_and_se

from itrshift.contrast import Dragonnet
from itrshift.scores.average import overlapping, squashed
from itrshift.simulation import run_replicates

TEST_ROWS = 75
TRIM = 0.01
PUBLISHED = {
    "Dragonnet + t-reg": {"in": 0.14, "out": 0.20, "all": 0.11},
    "Dragonnet": {"in": 0.14, "out": 0.21, "all": 0.12, "tmle": 0.12},
    "TARNET + t-reg": {"in": 0.15, "out": 0.20, "all": 0.12},
    "TARNET": {"in": 0.16, "out": 0.21, "all": 0.13},
    "NEDnet": {"all": 0.15, "tmle": 0.12},
}


def load(folder):
    """Covariates, arms, and the outcomes and true effects with a column for each replication."""
    table = pd.read_csv(folder / "covariates.csv")
    with np.load(folder / "outcomes.npz") as saved:
        y, effect = saved["y_factual"], saved["mu1"] - saved["mu0"]
    arm = table.pop("treatment").to_numpy()
    return table.to_numpy(), arm, y.astype(float), effect.astype(float)


def estimate_on_new_rows(model, X):
    """The model's own estimator, which needs no outcomes, on rows that it has not seen."""
    means, propensity = model.network_.predict(X)
    effect = means[:, 1] - means[:, 0]
    if model.targeted:
        effect += model.epsilon_[0] * np.sum(1 / squashed(propensity, 2), axis=1)
    return effect[overlapping(propensity, TRIM)].mean()


def root_pehe(model, X, effect):
    means = model.arm_means(X)
    return np.sqrt(np.mean((means[:, 1] - means[:, 0] - effect) ** 2))


def replicate(data, method, schedule, number, seed):
    X, arm, outcomes, effects = data
    trial, effect = as_trial(X, outcomes[:, number], arm), effects[:, number]
    model = Dragonnet(**METHODS[method], schedule=schedule, random_state=seed)
    model.fit_trial(trial)
    errors = {
        "all": model.average_effect_.value - effect.mean(),
        "tmle": model.average_effects("tmle")[0].value - effect.mean(),
        "aiptw": model.average_effects("aiptw")[0].value - effect.mean(),
        "pehe all": root_pehe(model, X, effect),
    }
    if "out" in PUBLISHED[method]:
        test = np.random.default_rng(seed).permutation(len(X)) < TEST_ROWS
        model.fit_trial(trial.take(~test))
        errors["in"] = model.average_effect_.value - effect[~test].mean()
        errors["out"] = estimate_on_new_rows(model, X[test]) - effect[test].mean()
        errors["pehe out"] = root_pehe(model, X[test], effect[test])
    return errors


def summary(method, errors):
    cells = {name: mean_and_se(errors[name].abs()) for name in errors.columns.drop("replicate")}
    for name, figure in PUBLISHED[method].items():
        cells[name] += f" ({figure:.2f})"
    return cells


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--replicates", type=click.IntRange(2, 1000), default=1000)
@click.option("--method", "methods", type=click.Choice(list(METHODS)), multiple=True)
@click.option("--schedule", default="fast")
@click.option("--store", type=click.Path(path_type=Path), default="runs/ihdp")
@click.option("--jobs", default=-1)
def main(folder, replicates, methods, schedule, store, jobs):
    data, rows = load(folder), {}
    for method in methods or METHODS:
        errors = run_replicates(
            partial(replicate, data, method, schedule),
            replicates,
            store=store / f"{method.replace(' ', '')}-{schedule}.sqlite",
            settings={"method": method, "schedule": schedule},
            n_jobs=jobs,
        )
        rows[method] = summary(method, errors)
    columns = ["in", "out", "all", "tmle", "aiptw", "pehe all", "pehe out"]
    print(f"Mean absolute error over {replicates} replications (published figure in brackets)")
    print(pd.DataFrame(rows).T.reindex(columns=columns).fillna("").to_string())


if __name__ == "__main__":
    main()
