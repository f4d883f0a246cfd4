"""Time one replicate of Table 1 against grf's tuned causal forest alone, on the same rows.

    python benchmarks/replicate.py

Our replicate is the one that simulations/mixtures.py runs: a tuned forest, then six rules with
their own tuning for each of five targets, and their true values.
"""

import sys
import time
from pathlib import Path

import click
import numpy as np
from peers import Problem, install_grf, run_grf

from itrshift.core.parallel import threads as use_threads
from itrshift.simulation import MIXTURES, design_a

sys.path.append(str(Path(__file__).resolve().parents[1] / "simulations"))
from published import replicate


@click.command(help=__doc__)
@click.option("--replicates", default=3, show_default=True)
@click.option("--threads", default=2, show_default=True)
@click.option("--rscript", type=Path, help="An Rscript that has grf. By default one is installed.")
def main(replicates, threads, rscript):
    designs = {p_mix: design_a(p_mix) for p_mix in MIXTURES}
    ours, theirs = [], []
    with use_threads(threads):
        replicate(designs, 0, replicates)
        for seed in range(replicates):
            started = time.perf_counter()
            replicate(designs, seed, seed)
            ours.append(time.perf_counter() - started)
            draw = designs[MIXTURES[0]].draw(seed)
            problem = Problem(draw.X, draw.y, draw.treatment, draw.X_target, draw.target_effect)
            theirs.append(
                run_grf(problem, 2000, threads, True, rscript or install_grf()).fit_seconds
            )
    print(f"One replicate in itrshift: {np.mean(ours):.2f} s")
    print(f"grf's tuned forest alone:  {np.mean(theirs):.2f} s")
    print(f"Ratio: {np.mean(theirs) / np.mean(ours):.1f}")


if __name__ == "__main__":
    main()
