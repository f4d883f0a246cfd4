"""Reproduce Table 1 (covariate shift) or Table 2 (contrast shift) of Liang & Zhao.

    python simulations/mixtures.py 1 --plot docs/img/table-1.png

The exit status is 1 if a cell falls below its floor: in Table 1, 0.10 below the published figure;
in Table 2, 0.03 below the lower of that figure and the source's best linear rule.
"""

import sys
from functools import partial

import click
import numpy as np
import published
from published import METHODS, VARIANTS

from itrshift.simulation import MIXTURES, design_a, design_b, run_replicates

DESIGNS = {1: design_a, 2: design_b}
SOURCE_MIXTURE = 0.75
PAPER = {
    1: {
        "Standard": [7.827, 6.607, 4.582, 2.560, 1.347],
        "CTE-DR-ITR": [7.868, 6.641, 4.602, 2.557, 1.337],
        "LR-ITR": [8.074, 6.846, 4.730, 2.616, 1.417],
    },
    2: {
        "Standard": [1.143, 1.232, 1.383, 1.535, 1.632],
        "CTE-DR-ITR": [1.160, 1.247, 1.388, 1.534, 1.628],
        "LR-ITR": [1.111, 1.216, 1.379, 1.530, 1.616],
    },
}


def designs_of(table):
    """The table's five targets."""
    return {p_mix: DESIGNS[table](p_mix) for p_mix in MIXTURES}


@click.command(help=__doc__)
@click.argument("table", type=click.IntRange(1, 2))
@published.run_options(replicates=500)
def main(table, replicates, jobs, runs, plot):
    designs = designs_of(table)
    results = run_replicates(
        partial(published.replicate, designs),
        replicates,
        store=runs / f"table-{table}.sqlite",
        settings={"table": table},
        n_jobs=jobs,
    )
    by_target = results.groupby("target")[METHODS + VARIANTS]
    means, cells = by_target.mean(), published.mean_and_error(by_target)
    best = np.array([design.truth.best_linear.value for design in designs.values()])
    source_rule = designs[SOURCE_MIXTURE].truth.best_linear.policy
    source_best = [design.truth.value(source_rule) for design in designs.values()]

    rows = {}
    for method in METHODS:
        rows |= {method: cells[method], f"*{method}, published*": PAPER[table][method]}
    rows |= {**cells[VARIANTS], "*Target's best*": best, "*Source's best*": source_best}
    published.print_table("V at target p_mix", rows, MIXTURES)
    published.print_details(results, MIXTURES)
    if plot:
        draw(table, means, best).savefig(plot)

    paper = np.array(list(PAPER[table].values()))
    floors = paper - 0.10 if table == 1 else np.minimum(paper, source_best) - 0.03
    margins = means[METHODS].T - floors
    published.print_table("Margin over the floor", margins.T, MIXTURES)
    sys.exit(int((margins < 0).any(axis=None)))


def draw(table, means, best):
    figure, (axes,) = published.new_figure()
    for colour, method in zip(("C0", "C1", "C2"), METHODS, strict=True):
        axes.plot(MIXTURES, best - means[method], "o-", color=colour, label=method)
        axes.plot(MIXTURES, best - PAPER[table][method], "x:", color=colour, label="  published")
    axes.plot(MIXTURES, best - means[VARIANTS[-1]], "s--", color="C2", label=VARIANTS[-1])
    axes.set(xlabel="Target p_mix (the source has 0.75)", ylabel="V lost to the best linear rule")
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    main()
