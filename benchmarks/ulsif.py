"""Time uLSIF, with selection on a 9 x 9 grid, against Python's densratio.

    python benchmarks/ulsif.py
    python benchmarks/ulsif.py --rows 1000000 --covariates 20 --no-peer

Both fit 100 kernels in the covariates' own units and predict at the source rows. The error is the
mean squared difference from the true ratio there.
"""

import time

import click
import numpy as np
from threadpoolctl import threadpool_limits

from itrshift.weighting.ulsif import GRID, ULSIF


def run_ours(source, target, threads):
    return ULSIF(cap=None, standardize=False, n_jobs=threads).fit(source, target).predict(source)


def run_densratio(source, target, threads):
    from densratio import densratio

    with threadpool_limits(threads):
        grids = {"sigma_range": GRID, "lambda_range": GRID}
        fitted = densratio(target, source, "RuLSIF", alpha=0, verbose=False, **grids)
        return fitted.compute_density_ratio(source)


@click.command(help=__doc__)
@click.option("--rows", default=10_000, show_default=True, help="Rows in each sample.")
@click.option("--covariates", default=10, show_default=True)
@click.option("--threads", default=2, show_default=True)
@click.option("--peer/--no-peer", default=True, help="densratio needs 8 x rows^2 bytes.")
def main(rows, covariates, threads, peer):
    rng = np.random.default_rng(0)
    shift = np.full(covariates, 0.7 / np.sqrt(covariates))
    source, target = rng.normal(size=(2, rows, covariates))
    target += shift
    truth = np.exp(source @ shift - shift @ shift / 2)
    for name, run in [("itrshift", run_ours), ("densratio", run_densratio)][: 1 + peer]:
        run(source[:100], target[:100], threads)
        started = time.perf_counter()
        ratio = run(source, target, threads)
        seconds = time.perf_counter() - started
        print(f"{name:10} {seconds:8.2f} s   error {np.mean((ratio - truth) ** 2):.3f}")


if __name__ == "__main__":
    main()
