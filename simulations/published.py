"""What the scripts for the published designs share: one replicate, the options, tables, plots."""

import time
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

import itrshift as its
from itrshift.core.samples import Sample
from itrshift.core.seeds import child_seed
from itrshift.learners import RampLearner
from itrshift.scores.arm_means import fresh
from itrshift.scores.doubly_robust import Selection, doubly_robust_scores

METHODS = ["Standard", "CTE-DR-ITR", "LR-ITR"]
VARIANTS = ["RCT-DR-ITR", "Standard, radius 4", "LR-ITR, radius 4"]


def replicate(designs, _, seed):
    """Each method's true V for several targets of one source, given as {label: design}.

    The parts are the presets' own. One forest and one robust path, which starts at the standard
    rule, serve every target. As in Liang & Zhao's code, the propensity is estimated although it is
    known, and uLSIF works in the covariates' own units.
    """
    started = time.process_time()
    draws = {label: design.draw(seed) for label, design in designs.items()}
    source = next(iter(draws.values()))
    lr_itr = its.preset("lr-itr", weighting__standardize=False)
    forest = fresh(lr_itr.contrast, child_seed(seed, "contrast"))
    train = _sample(source.X, forest.fit_trial(replace(source.trial, propensity=None)))

    targets = [_sample(draw.X_target, forest.arm_means(draw.X_target)) for draw in draws.values()]
    trials = [_target_trial(design, forest, seed) for design in designs.values()]
    learner_seed = child_seed(seed, "learner")
    robust = fresh(its.preset("cte-dr-itr").learner, learner_seed)
    paths = robust.paths(train, targets + trials)
    widest = RampLearner(radii=[4], random_state=learner_seed)
    widest_standard = widest.learn(train, train, None)

    rows = []
    for at, (label, target) in enumerate(zip(designs, targets, strict=True)):
        ratio = fresh(lr_itr.weighting, child_seed(seed, "ratio")).fit(train.X, target.X)
        weighted = replace(train, weight=ratio.predict(train.X))
        ramp = fresh(lr_itr.learner, learner_seed)
        rules = [
            paths[at].steps[0].policy,
            paths[at].best.policy,
            ramp.learn(weighted, target, None),
            paths[at + len(targets)].best.policy,
            widest_standard,
            widest.learn(weighted, target, None),
        ]
        values = map(designs[label].truth.value, rules)
        rows.append(
            {
                "target": label,
                **dict(zip(METHODS + VARIANTS, values, strict=True)),
                "Standard's radius": robust.radius_,
                "LR-ITR's radius": ramp.radius_,
                "c": paths[at].best.c,
            }
        )
    return [row | {"seconds": time.process_time() - started} for row in rows]


def _sample(X, scores):
    return Sample(X=X, scores=scores, weight=np.ones(len(X)), covariate_of=tuple(range(X.shape[1])))


def _target_trial(design, forest, seed):
    """A randomised trial in the target, as large as its sample of covariates."""
    in_target = replace(design, source=design.target, n_source=design.n_target)
    trial = in_target.draw(child_seed(seed, "target trial")).trial
    chances = Selection(trial, seed).chances()
    return _sample(trial.X, doubly_robust_scores(trial, forest.arm_means(trial.X), chances))


def run_options(replicates):
    """The options of every script, with its own default number of replicates."""

    def decorate(command):
        for option in (
            click.option("--replicates", default=replicates, show_default=True),
            click.option("--jobs", default=-1, help="Worker processes."),
            click.option("--runs", type=Path, default="runs", help="Folder of results to resume."),
            click.option("--plot", type=Path, help="Write the plot to this PNG file."),
        ):
            command = option(command)
        return command

    return decorate


def mean_and_error(grouped, digits=3):
    """Cells of the form 'mean (standard error)'."""
    number = f"{{:.{digits}f}}".format
    return grouped.mean().map(number) + " (" + grouped.sem().map(number) + ")"


def print_table(title, rows, columns):
    """Print {row name: cells} as Markdown."""
    print(f"\n| {title} | " + " | ".join(map(str, columns)) + " |")
    print("|---" * (len(columns) + 1) + "|")
    for name, cells in rows.items():
        texts = [cell if isinstance(cell, str) else f"{cell:.3f}" for cell in cells]
        print(f"| {name} | " + " | ".join(texts) + " |")


def print_details(results, columns):
    """Paired differences from Standard, the tuning that was chosen, and the time taken."""
    gaps = results[METHODS[1:] + VARIANTS[:1]].sub(results["Standard"], axis=0)
    gaps = mean_and_error(gaps.groupby(results["target"], sort=False))
    standard_kept = (results["c"] == 1).groupby(results["target"], sort=False).mean()
    print_table("V less Standard's", {**gaps, "Share with c = 1": standard_kept}, columns)

    first = results[results["target"] == results["target"].iloc[0]]
    for method in ("Standard", "LR-ITR"):
        by_radius = first.groupby(f"{method}'s radius")[method]
        rows = {"Share of replicates": by_radius.size() / len(first), "V": by_radius.mean()}
        print_table(f"{method} at the first target, by chosen radius", rows, by_radius.groups)
    seconds = results.groupby("replicate")["seconds"].max()
    print(f"\n{len(seconds)} replicates took {seconds.sum():.0f} s of processor time.")


def new_figure(panels=1):
    """A small figure and its panels, which share a vertical axis."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4 + 3 * panels, 3.6), dpi=100, layout="constrained")
    axes = figure.subplots(1, panels, sharey=True, squeeze=False)[0]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes
