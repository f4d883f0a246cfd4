"""How often the 95% intervals for the source's average effect cover the truth.

    python simulations/dragonnet_coverage.py --replicates 200

The designs are confounded ones from the suite, with the source as the population.
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from itrshift import average_effect
from itrshift.simulation import run_replicates
from itrshift.simulation.suite import SUITE

DESIGNS = ("null-constant", "heavy-tails")
METHODS = ("aiptw", "tmle", "targeted")


def replicate(design, _, seed):
    draw, truth = design.draw(seed), design.truth.average_effect
    for method in METHODS:
        found = average_effect(
            draw.X, draw.y, treatment=draw.treatment, method=method, random_state=seed
        )
        covered = found.low <= truth <= found.high
        yield {"method": method, "error": found.value - truth, "se": found.se, "covered": covered}


@click.command(help=__doc__)
@click.option("--replicates", type=click.IntRange(2), default=200)
@click.option("--store", type=click.Path(path_type=Path), default="runs/dragonnet-coverage")
@click.option("--jobs", default=-1)
def main(replicates, store, jobs):
    for name in DESIGNS:
        results = run_replicates(
            partial(replicate, replace(SUITE[name].design(), target=None)),
            replicates,
            store=store / f"{name}.sqlite",
            settings={"design": name},
            n_jobs=jobs,
        )
        table = results.groupby("method").agg(
            coverage=("covered", "mean"),
            bias=("error", "mean"),
            sd=("error", "std"),
            mean_se=("se", "mean"),
        )
        print(f"{name}\n{table.round(3).to_string()}")


if __name__ == "__main__":
    main()
