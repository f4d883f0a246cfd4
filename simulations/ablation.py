"""What each part of the default method adds, on the suite's designs of up to 10,000 rows.

    python simulations/ablation.py DATA

Each variant changes one thing and sees the same replicates. Figures are ratios to the default's.
"""

from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
import published
from scipy.special import expit
from suite import FLOOR, MANY_ROWS

import itrshift as its
from itrshift.contrast import StackedContrast
from itrshift.contrast.members.assembly import PARTS
from itrshift.core.samples import effects
from itrshift.data.study import build_study
from itrshift.scores.models import Models
from itrshift.simulation import SUITE, Design, run_replicates
from itrshift.simulation.ingredients import Normal, from_arm_means, yes_or_no
from itrshift.weighting import PooledWeighting

SCORED_ROWS = 2_000
VARIANTS = {
    "default": {},
    **{f"without {part}": {"contrast": StackedContrast(without=(part,))} for part in PARTS},
    "additive member alone": {"contrast": StackedContrast(without=PARTS)},
    "causal forest": {"contrast": "forest"},
    "without balance": {"weighting": PooledWeighting(balance=False)},
    "without smooth": {"weighting": PooledWeighting(smooth=False)},
    "classifier ratio": {"weighting": "classifier"},
    "uLSIF": {"weighting": "ulsif"},
    "no weighting": {"weighting": "none"},
}
# What two of the members are for, which the suite barely covers. They run only when named.
EXTRA = {
    "strong-baseline": Design(
        **Normal(6).to([0.5]),
        effect=lambda x: x[:, 0] - 0.5 * x[:, 3],
        baseline=lambda x: 4 * np.sin(x[:, 1] * x[:, 2]),
        propensity=lambda x: 0.5 + 0.3 * np.tanh(x[:, 1] * x[:, 2]),
        randomised=False,
        n_source=1500,
    ),
    "rare-event": Design(
        **Normal(6).to([0.5]),
        **from_arm_means(
            lambda x: expit(-2.5 + x[:, 0] + x[:, 1]),
            lambda x: expit(-2.5 + x[:, 0] + x[:, 1] + 0.7 * x[:, 2]),
        ),
        outcome=yes_or_no,
        n_source=3000,
    ),
}


def replicate(design, best, _, seed):
    draw, truth = design.draw(seed), design.truth
    models = Models(build_study(draw.X, draw.y, **draw.keywords), seed)
    population, rows = truth.population, []
    scored = slice(None, None, 1 + len(population.X) // SCORED_ROWS)
    for name, parts in VARIANTS.items():
        model = its.ShiftITR(**parts).fit_models(models)
        error = effects(model.contrast_.arm_means(population.X[scored])) - population.effect[scored]
        rows.append(
            {
                "variant": name,
                "regret": 1 - truth.value(model) / best,
                "error": np.sqrt(np.average(error**2, weights=population.share[scored])),
            }
        )
    return rows


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--design", "names", multiple=True, type=click.Choice([*SUITE, *EXTRA]))
@click.option("--replicates", default=8, show_default=True)
@click.option("--jobs", default=-1, help="Worker processes.")
@click.option("--runs", type=Path, default="runs/ablation", help="Folder of results to resume.")
def main(data, names, replicates, jobs, runs):
    means = {}
    for name in names or [name for name, entry in SUITE.items() if not entry.null]:
        design = EXTRA[name] if name in EXTRA else SUITE[name].design(data)
        if design.n_source <= MANY_ROWS:
            results = run_replicates(
                partial(replicate, design, design.truth.best_linear.value),
                replicates,
                store=runs / f"{name}.sqlite",
                settings={"design": name, "variants": list(VARIANTS)},
                n_jobs=jobs,
            )
            means[name] = results.groupby("variant", sort=False)[["regret", "error"]].mean()
    table = pd.concat(means).clip(lower=pd.Series({"regret": FLOOR, "error": 0}), axis=1)
    columns = {}
    for measure, title in (("regret", "Regret"), ("error", "Error of the effect")):
        by_design = table[measure].unstack(sort=False)
        ratio = by_design.div(by_design["default"], axis=0)
        columns[title] = np.exp(np.log(ratio).mean()).map("{:.2f}".format)
        columns[f"{title}, worst"] = ratio.max().map("{:.1f} ".format) + ratio.idxmax()
    cells = pd.DataFrame(columns).drop("default")
    published.print_table(f"Variant, over {len(means)} designs", cells.T, cells.columns)


if __name__ == "__main__":
    main()
