"""Time the default fit beside the peer pipeline with 2,000 trees, and print a Markdown table.

    python benchmarks/default_fit.py

On a large table the peer takes many minutes. There its final forest alone is timed, with a few
trees, and scaled to 2,000: a lower bound, which leaves out its other models.
"""

import runpy
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import click
from econml.grf import CausalForest

import itrshift as its
from itrshift.simulation import SUITE

TREES = 2_000
TIMED_TREES = 40
MOST_ROWS_IN_FULL = 10_000

pipeline = runpy.run_path(Path(__file__).parents[1] / "simulations" / "peers.py")["pipeline"]


def seconds(function, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def fit_default(draw):
    return its.ShiftITR().fit(draw.X, draw.y, **draw.keywords)


def fit_few_trees(draw):
    forest = CausalForest(TIMED_TREES, random_state=0, n_jobs=-1)
    forest.fit(draw.X, draw.treatment - draw.treatment.mean(), draw.y - draw.y.mean())
    return forest.predict(draw.X)


@click.command(help=__doc__)
@click.option("--rows", default=[1_500, 100_000], multiple=True, show_default=True)
def main(rows):
    design = SUITE["smooth"].design(None)
    fit_default(design.draw(0))  # Loads the compiled code.
    print("| Rows | Default fit | Peer pipeline | Ratio |\n|---|---|---|---|")
    for n in rows:
        draw = replace(design, n_source=n, n_target=n // 3).draw(1)
        ours = seconds(partial(fit_default, draw), 2)
        if n <= MOST_ROWS_IN_FULL:
            theirs, bound = seconds(partial(pipeline, draw, 0, trees=TREES), 2), ""
        else:
            theirs, bound = seconds(partial(fit_few_trees, draw), 1) * TREES / TIMED_TREES, "over "
        print(f"| {n:,} | {ours:.2f} s | {bound}{theirs:.1f} s | {bound}{theirs / ours:.0f}x |")


if __name__ == "__main__":
    main()
