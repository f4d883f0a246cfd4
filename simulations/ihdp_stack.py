"""The stacked contrast on IHDP, fitted and scored on all 747 rows.

    python simulations/ihdp_stack.py DATA

DATA holds ihdp/covariates.csv and ihdp/outcomes.npz. Replications 1 to 100 were used in
development, so the rest are reported apart.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import published

from itrshift.contrast import StackedContrast
from itrshift.simulation import run_replicates

N_DEVELOPMENT = 100


def replicate(table, outcomes, number, seed):
    X, y = table.drop(columns="treatment"), outcomes["y_factual"][:, number]
    model = StackedContrast(random_state=seed).fit(X, y, treatment=table["treatment"])
    error = model.predict(X) - (outcomes["mu1"][:, number] - outcomes["mu0"][:, number])
    return {"Error of the mean effect": abs(error.mean()), "Root PEHE": np.sqrt(np.mean(error**2))}


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--replicates", default=1000, type=click.IntRange(2, 1000), show_default=True)
@click.option("--jobs", default=-1, help="Worker processes.")
@click.option("--runs", type=Path, default="runs", help="Folder of results to resume.")
def main(data, replicates, jobs, runs):
    table = pd.read_csv(data / "ihdp" / "covariates.csv")
    with np.load(data / "ihdp" / "outcomes.npz") as saved:
        outcomes = dict(saved)
    results = run_replicates(
        partial(replicate, table, outcomes),
        replicates,
        store=runs / "ihdp-stack.sqlite",
        settings={"study": "ihdp"},
        n_jobs=jobs,
    )
    part = np.where(results["replicate"] < N_DEVELOPMENT, "1 to 100", f"101 to {replicates}")
    cells = published.mean_and_error(
        results[["Error of the mean effect", "Root PEHE"]].groupby(part)
    )
    published.print_table("Replications", cells.T, cells.columns)


if __name__ == "__main__":
    main()
