"""Mo, Qi & Liu's mean shift (design C), in which the target changes the best rule.

python simulations/mean_shift.py --plot docs/img/mean-shift.png
"""

from functools import partial

import click
import numpy as np
import published
from published import METHODS, VARIANTS

from itrshift.simulation import MEAN_SHIFTS, design_c, run_replicates


@click.command(help=__doc__)
@published.run_options(replicates=500)
def main(replicates, jobs, runs, plot):
    designs = {str(shift): design_c(shift) for shift in MEAN_SHIFTS}
    results = run_replicates(
        partial(published.replicate, designs),
        replicates,
        store=runs / "mean-shift.sqlite",
        settings={"targets": list(designs)},
        n_jobs=jobs,
    )
    by_target = results.groupby("target", sort=False)[METHODS + VARIANTS]
    best = [design.truth.best_linear.value for design in designs.values()]
    source_rule = design_c((0, 0)).truth.best_linear.policy
    source_best = [design.truth.value(source_rule) for design in designs.values()]
    rows = {
        **published.mean_and_error(by_target, digits=2),
        "*Target's best*": [f"{value:.2f}" for value in best],
        "*Source's best*": [f"{value:.2f}" for value in source_best],
    }
    published.print_table("V at target mean", rows, designs)
    published.print_details(results, designs)
    if plot:
        draw(by_target.mean()[METHODS + VARIANTS[:1]], best).savefig(plot)


def draw(means, best):
    figure, (axes,) = published.new_figure()
    places = np.arange(len(means))
    for at, method in enumerate(means):
        axes.bar(places + 0.2 * at - 0.3, means[method], 0.2, label=method)
    axes.hlines(best, places - 0.45, places + 0.45, color="black", label="Best linear rule")
    axes.set_xticks(places, means.index, fontsize=9)
    axes.set(xlabel="Target's means of x1 and x2", ylabel="V")
    axes.legend(frameon=False)
    return figure


if __name__ == "__main__":
    main()
