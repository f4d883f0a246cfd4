"""Do the intervals cover, and is the verdict honest? Run on the suite's simulated designs.

    python simulations/intervals.py fixed   --replicates 1000 --designs moderate
    python simulations/intervals.py learned --replicates 100

"fixed" evaluates one rule, chosen without data. "learned" also cross-fits the default method, and
compares its interval with the true gain of the fold rules and of the rule returned. Runs resume
from --runs; --report prints what is there without running more.
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import itrshift as its
from itrshift.simulation import SUITE, Design, design_c, load_replicates, run_replicates

POWER_STANDARD_ERRORS = 4


def _curved_baseline(x):
    return np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] ** 2


def _moderate():
    """Half a standard deviation of shift in two of four covariates."""
    return Design(
        source=lambda rng, n: rng.standard_normal((n, 4)),
        target=lambda rng, n: rng.standard_normal((n, 4)) + np.array([0.5, 0.5, 0, 0]),
        effect=lambda x: 0.8 * x[:, 0] - 0.5 * np.abs(x[:, 1]) + 0.4 * x[:, 0] * x[:, 2],
        baseline=_curved_baseline,
        n_source=400,
        n_target=200,
    )


EXTRA = {
    "moderate": _moderate,
    "moderate-weak": lambda: replace(
        _moderate(), effect=lambda x: 0.62 * (x[:, 0] - 0.5), n_source=1000, n_target=300
    ),
    "mean-shift": lambda: design_c((0, 1.469)),
}
SIMULATED = [name for name, entry in SUITE.items() if isinstance(entry.recipe, Design)]


def design_named(name):
    return EXTRA[name]() if name in EXTRA else SUITE[name].design()


def fixed_rule(truth):
    """Treat the target's upper half in the first covariate."""
    middle = np.median(truth.population.X[:, 0])

    def rule(X):
        return (X[:, 0] > middle).astype(int)

    return rule, truth.gain(rule)


def replicate(design, learned, number, seed):
    draw, truth = design.draw(seed), design.truth
    rule, true_gain = fixed_rule(truth)
    candidates = {"fixed": rule, **({"auto": its.ShiftITR()} if learned else {})}
    result = its.evaluate(candidates, draw.X, draw.y, **draw.keywords, random_state=seed)
    row = {**result.gain("fixed").named("fixed"), "fixed_truth": true_gain}
    row["supported"] = int(result.obstacle is None)
    if learned:
        returned = its.ShiftITR(random_state=seed).fit(draw.X, draw.y, **draw.keywords)
        best_arm = "all: 1" if truth.average_effect > 0 else "all: 0"
        folds = np.mean([truth.gain(each) for each in result.decisions["auto"].rules])
        row |= result.gain("auto").named("auto")
        row |= {
            "folds_truth": folds,
            "returned_truth": truth.gain(returned),
            "claimed": int(result.verdict("auto").kind == "rule"),
            "true_advantage": folds - max(truth.average_effect, 0),
            "advantage_se": result.difference("auto", best_arm).se,
        }
    return row


def covers(rows, estimate, truth):
    slack = 1e-9  # a rule that treats nobody has an interval of exactly [0, 0]
    inside = (rows[f"{estimate}_low"] - slack <= rows[truth]) & (
        rows[truth] <= rows[f"{estimate}_high"] + slack
    )
    return inside.mean()


def summarise(rows):
    summary = {
        "replicates": len(rows),
        "fixed covers": covers(rows, "fixed", "fixed_truth"),
        "bias / SE": ((rows["fixed"] - rows["fixed_truth"]) / rows["fixed_se"]).mean(),
        "width": (rows["fixed_high"] - rows["fixed_low"]).mean(),
        "supported": rows["supported"].mean(),
    }
    if "auto" in rows:
        summary |= {
            "covers folds": covers(rows, "auto", "folds_truth"),
            "covers returned": covers(rows, "auto", "returned_truth"),
            "claims": rows["claimed"].mean(),
            "advantage / SE": rows["true_advantage"].mean()
            / max(rows["advantage_se"].mean(), 1e-12),
        }
    return summary


def report(results):
    table = {name: summarise(rows) for name, rows in results.items()}
    pools = {
        "pooled: named beforehand": lambda entry: entry.for_coverage,
        "pooled: the others": lambda entry: not entry.for_coverage,
        "pooled: null": lambda entry: entry.null,
    }
    for label, belongs in pools.items():
        if members := [
            rows for name, rows in results.items() if name in SUITE and belongs(SUITE[name])
        ]:
            table[label] = summarise(pd.concat(members))
    print(pd.DataFrame.from_dict(table, orient="index").round(3).to_string())
    everything = pd.concat(results.values())
    if "auto" in everything:
        size = everything["true_advantage"] / everything["advantage_se"]
        near = everything[(size - POWER_STANDARD_ERRORS).abs() <= 0.5]
        print(
            f"Where the true advantage is 3.5 to 4.5 standard errors, the verdict claims it in "
            f"{near['claimed'].mean():.1%} of {len(near)} runs."
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=["fixed", "learned"])
    parser.add_argument("--designs", nargs="+", default=[*EXTRA, *SIMULATED])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--runs", type=Path, default=Path("runs/intervals"))
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--report", action="store_true")
    given = parser.parse_args()
    stores = {name: given.runs / f"{given.kind}-{name}.sqlite" for name in given.designs}
    if not given.report:
        for name, store in stores.items():
            run_replicates(
                partial(replicate, design_named(name), given.kind == "learned"),
                given.replicates,
                store=store,
                settings={"design": name, "kind": given.kind},
                # Designs share covariate generators, so one seed would give them the same luck.
                seed=[*EXTRA, *SIMULATED].index(name),
                n_jobs=given.jobs,
            )
    report({name: load_replicates(store) for name, store in stores.items() if store.exists()})


if __name__ == "__main__":
    main()
