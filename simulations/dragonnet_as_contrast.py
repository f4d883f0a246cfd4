"""Dragonnet beside the causal forest, as the contrast model of a rule.

    python simulations/dragonnet_as_contrast.py DATA --replicates 10

On each design of the suite that is not held back, it reports the root mean squared error of the
effect at the target's rows, and the true gain of the rule that ShiftITR learns from that model.
"""

import time
from functools import partial
from pathlib import Path

import click
import numpy as np

from itrshift import ShiftITR
from itrshift.core.samples import effects
from itrshift.simulation import run_replicates
from itrshift.simulation.suite import SUITE

CONTRASTS = ("dragonnet", "forest")
DESIGNS = [name for name, entry in SUITE.items() if not (entry.held_back or entry.null)]


def replicate(design, _, seed):
    draw = design.draw(seed)
    for contrast in CONTRASTS:
        start = time.process_time()
        model = ShiftITR(contrast, random_state=seed).fit(draw.X, draw.y, **draw.keywords)
        seconds = time.process_time() - start
        error = effects(model.contrast_.arm_means(draw.X_target)) - draw.target_effect
        yield {
            "contrast": contrast,
            "error": np.sqrt(np.mean(error**2)),
            "gain": design.truth.gain(model),
            "seconds": seconds,
        }


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--replicates", type=click.IntRange(2), default=20)
@click.option("--design", "names", type=click.Choice(list(SUITE)), multiple=True)
@click.option("--store", type=click.Path(path_type=Path), default="runs/dragonnet-as-contrast")
@click.option("--jobs", default=-1)
def main(folder, replicates, names, store, jobs):
    print("Dragonnet / forest. Design, effect error, gain, paired difference in gain, CPU seconds")
    for name in names or DESIGNS:
        results = run_replicates(
            partial(replicate, SUITE[name].design(folder)),
            replicates,
            store=store / f"{name}.sqlite",
            settings={"design": name},
            n_jobs=jobs,
        ).pivot(index="replicate", columns="contrast")
        means = results.mean()
        error, gain, seconds = (
            " / ".join(f"{means[measure, contrast]:.{digits}f}" for contrast in CONTRASTS)
            for measure, digits in (("error", 2), ("gain", 3), ("seconds", 1))
        )
        lead = results["gain", "dragonnet"] - results["gain", "forest"]
        print(f"| {name} | {error} | {gain} | {lead.mean():+.3f} ± {lead.sem():.3f} | {seconds} |")


if __name__ == "__main__":
    main()
