"""Kallus's poor overlap (design D): what retargeting does to a rule's regret.

    python simulations/poor_overlap.py --plot docs/img/poor-overlap.png

Regret is the mean outcome lost to treating exactly those with a positive effect.
"""

from dataclasses import replace
from functools import partial

import click
import numpy as np
import published

import itrshift as its
from itrshift.data.study import build_study
from itrshift.learners import RampLearner, SingleIndexLearner
from itrshift.scores.models import Models
from itrshift.simulation import design_d, run_replicates

SIZES = (200, 800, 3200)
POWERS = (1, 2, 0.5)
CASES = {"Best rule is linear": False, "Best rule is not linear": True}
METHODS = {
    "Doubly robust, unweighted": partial(its.preset, "retargeted", weighting="none"),
    "Retargeted": partial(its.preset, "retargeted"),
    "Retargeted, pad 16": partial(its.preset, "retargeted", weighting__pad=16),
    "Retargeted, estimated variances": partial(
        its.preset, "retargeted", weighting__variances="estimated"
    ),
    "Retargeted, ramp": partial(
        its.preset, "retargeted", learner=RampLearner(train_scores="doubly-robust")
    ),
    "Retargeted, single index": partial(its.preset, "retargeted", learner=SingleIndexLearner()),
    "Standard": partial(its.preset, "standard"),
}


def replicate(targets, _, seed):
    """No method here looks at the target, so one rule is scored in all three."""
    rows = []
    for case, designs in targets.items():
        for n in SIZES:
            draw = replace(designs[1], n_source=n).draw(seed)
            study = build_study(
                draw.X, draw.y, treatment=draw.treatment, propensity=draw.propensity
            )
            models = Models(study, seed)
            rules = {name: make().fit_models(models) for name, make in METHODS.items()}
            for power, design in designs.items():
                best = design.truth.effect.clip(0).mean()
                regrets = {name: best - design.truth.gain(rule) for name, rule in rules.items()}
                rows.append({"case": case, "n": n, "power": power, **regrets})
    return rows


@click.command(help=__doc__)
@published.run_options(replicates=100)
def main(replicates, jobs, runs, plot):
    targets = {
        case: {power: design_d(power, misspecified=misspecified) for power in POWERS}
        for case, misspecified in CASES.items()
    }
    results = run_replicates(
        partial(replicate, targets),
        replicates,
        store=runs / "poor-overlap.sqlite",
        settings={"sizes": SIZES, "methods": list(METHODS)},
        n_jobs=jobs,
    )
    results[list(METHODS)] *= 1000
    shown = [(n, 1) for n in SIZES] + [(SIZES[-1], power) for power in POWERS[1:]]
    for case, rows in results.groupby("case", sort=False):
        cells = published.mean_and_error(rows.groupby(["n", "power"])[list(METHODS)], digits=1)
        columns = [f"n = {n}" if power == 1 else f"{n}, s = {power}" for n, power in shown]
        published.print_table(f"{case}: 1000 x regret", cells.loc[shown], columns)
    if plot:
        draw(results[results["power"] == 1]).savefig(plot)


def draw(results):
    figure, panels = published.new_figure(panels=2)
    for axes, (case, rows) in zip(panels, results.groupby("case", sort=False), strict=True):
        means = rows.groupby("n")[list(METHODS)].mean()
        axes.loglog(means.index, np.asarray(means) / 1000, "o-", label=list(METHODS))
        axes.set_xticks(SIZES, SIZES)
        axes.set_xticks([], minor=True)
        axes.set(title=case, xlabel="Source rows")
    panels[0].set_ylabel("Regret")
    panels[1].legend(frameon=False, fontsize=8, loc="lower left")
    return figure


if __name__ == "__main__":
    main()
