"""How retargeting changes the variance of the single-index direction as overlap worsens.

    python simulations/single_index.py

x is uniform on (-1, 1)^4, the effect is 2 tanh(x'b) with b = (2, -1, 2, 0) / 3, the mean of the
arms is x1 + x2, and the known propensity is Phi(steepness * x1). The noise has SD 1, or in the last
case SD exp(x2), scaled to the same mean variance. There are 2,000 rows.
"""

from dataclasses import replace
from functools import partial

import click
import numpy as np
import published
from scipy.special import ndtr

import itrshift as its
from itrshift.contrast import CausalForest
from itrshift.data.study import build_study
from itrshift.learners import SingleIndexLearner
from itrshift.scores.models import Models
from itrshift.simulation import Design, run_replicates
from itrshift.weighting import Retargeting

DIRECTION = np.array([2, -1, 2, 0]) / 3
WEIGHTINGS = {
    "Unweighted": "none",
    "Retargeted": Retargeting(),
    "Estimated variances": Retargeting(variances="estimated"),
}


def with_steepness(steepness):
    return Design(
        source=lambda rng, n: rng.uniform(-1, 1, (n, 4)),
        effect=lambda x: 2 * np.tanh(x @ DIRECTION),
        baseline=lambda x: x[:, 0] + x[:, 1],
        propensity=lambda x: ndtr(steepness * x[:, 0]),
        n_source=2000,
    )


def add_uneven_noise(rng, mean, x):
    return mean + np.exp(x[:, 1]) / np.sqrt(np.sinh(2) / 2) * rng.standard_normal(len(x))


def replicate(designs, _, seed):
    rows = []
    for case, design in designs.items():
        draw = design.draw(seed)
        study = build_study(draw.X, draw.y, treatment=draw.treatment, propensity=draw.propensity)
        models = Models(study, seed)
        for name, weighting in WEIGHTINGS.items():
            model = its.ShiftITR(CausalForest(500), weighting, SingleIndexLearner())
            learner = model.fit_models(models).learner_
            for j, error in enumerate(learner.direction_ - DIRECTION):
                se = learner.direction_se_[j]
                rows.append({"case": case, "weighting": name, "j": j, "error": error, "se": se})
    return rows


@click.command(help=__doc__)
@published.run_options(replicates=300)
def main(replicates, jobs, runs, plot):
    designs = {f"Steepness {steepness}": with_steepness(steepness) for steepness in (0, 2, 3.5)}
    designs["3.5, uneven noise"] = replace(with_steepness(3.5), outcome=add_uneven_noise)
    results = run_replicates(
        partial(replicate, designs),
        replicates,
        store=runs / "single-index.sqlite",
        settings={"cases": list(designs)},
        n_jobs=jobs,
    )
    keys = ["case", "weighting"]
    results["covered"] = results["error"].abs() < 1.96 * results["se"]
    variances = results.groupby([*keys, "j"])["error"].var().groupby(keys).sum()
    coverage = results.groupby(keys)["covered"].mean()
    variances, coverage = (
        table.unstack().loc[list(designs), list(WEIGHTINGS)] for table in (variances, coverage)
    )
    published.print_table("Variance of the direction", variances.map("{:.4f}".format), designs)
    published.print_table("Coverage of 95% intervals", coverage, designs)
    if plot:
        figure, (axes,) = published.new_figure()
        variances.plot.bar(ax=axes, logy=True, rot=0, xlabel="", ylabel="Variance of the direction")
        axes.legend(frameon=False)
        figure.savefig(plot)


if __name__ == "__main__":
    main()
