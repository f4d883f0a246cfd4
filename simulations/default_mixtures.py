"""The default method on the designs of Liang & Zhao's Table 1 or Table 2.

    python simulations/default_mixtures.py 1

Like the published methods, it is not told the propensity.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import published
from mixtures import PAPER, designs_of

import itrshift as its
from itrshift.simulation import MIXTURES, run_replicates


def replicate(designs, best, _, seed):
    rows = []
    for (p_mix, design), most in zip(designs.items(), best, strict=True):
        draw = design.draw(seed)
        model = its.ShiftITR(random_state=seed)
        model.fit(draw.X, draw.y, treatment=draw.treatment, X_target=draw.X_target)
        value = design.truth.value(model)
        rows.append({"target": p_mix, "V": value, "regret": most - value})
    return rows


@click.command(help=__doc__)
@click.argument("table", type=click.IntRange(1, 2))
@click.option("--replicates", default=100, show_default=True)
@click.option("--jobs", default=-1, help="Worker processes.")
@click.option("--runs", type=Path, default="runs", help="Folder of results to resume.")
def main(table, replicates, jobs, runs):
    designs = designs_of(table)
    best = np.array([design.truth.best_linear.value for design in designs.values()])
    results = run_replicates(
        partial(replicate, designs, best),
        replicates,
        store=runs / f"default-table-{table}.sqlite",
        settings={"table": table},
        n_jobs=jobs,
    )
    cells = published.mean_and_error(results.groupby("target")[["V", "regret"]])
    rows = {**cells, "Regret of LR-ITR, published": best - PAPER[table]["LR-ITR"]}
    published.print_table("Target p_mix", rows, MIXTURES)
    average = results.groupby("replicate")["V"].mean()
    print(f"\nV averaged over the targets: {average.mean():.3f} ({average.sem():.3f})")


if __name__ == "__main__":
    main()
