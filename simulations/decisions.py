"""Regret and interval coverage for each kind of decision, on designs whose truth is known.

    python simulations/decisions.py [SCENARIO ...] [--replicates 200]

In every scenario the best of all rules has the shape that is learned, so regret is against it.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import expit, softmax

import itrshift as its
from itrshift.core.seeds import generator
from itrshift.data.schema import Schema
from itrshift.learners import LinearRule, TreeRule
from itrshift.simulation import linear_policy, run_replicates

N_SOURCE, N_TARGET, N_TRUTH = 800, 400, 200_000
SHIFT = np.array([0.5, -0.3, 0.2, 0, 0])
NUMBERS = ["x1", "x2", "x3", "x4", "x5"]
# The rule on all rows costs a fit of its own, and its regret needs fewer replicates than coverage.
REGRET_REPLICATES = 40


class Scenario:
    """A two-arm trial under a mean shift. Each subclass changes what its decision needs."""

    cost = (0.0, 0.0)
    budget = None

    def people(self, rng, n, in_target):
        return pd.DataFrame(rng.standard_normal((n, 5)) + in_target * SHIFT, columns=NUMBERS)

    def baseline(self, x):
        return x.x1 + 0.5 * x.x3**2 - 0.5 * x.x4

    def effect(self, x):
        return 0.9 * x.x1 + 0.6 * x.x2 - 0.2

    def arm_means(self, x):
        return np.column_stack([self.baseline(x), self.baseline(x) + self.effect(x)])

    def outcomes(self, rng, x, arm):
        return self.arm_means(x)[np.arange(len(x)), arm] + rng.standard_normal(len(x))

    def samples(self, rng):
        return self.people(rng, N_SOURCE, False), self.people(rng, N_TARGET, True)

    def study(self, rng):
        """The keywords of ``fit``."""
        x, target = self.samples(rng)
        arm = rng.integers(2, size=len(x))
        y = self.outcomes(rng, x, arm)
        return {"X": x, "y": y, "treatment": arm, "X_target": target, "propensity": 0.5}

    def learners(self):
        return {"learned rule": its.ShiftITR()}

    def fixed(self):
        """A fair but imperfect rule, as a guideline might be."""
        schema = Schema.infer(pd.DataFrame({"x1": [0.0], "x2": [0.0]}))
        return its.Rule(linear_policy([0.2, 1, 0.3]), schema, (0, 1), cost=self.cost)

    def more(self, result, truth):
        """Further (measure, estimate, true value) from an evaluation."""
        return []


class Arms(Scenario):
    """Three arms with costs, and known probabilities that differ by row."""

    cost = (0.0, 0.1, 0.3)

    def arm_means(self, x):
        effects = np.column_stack([0 * x.x1, self.effect(x), 0.3 - 0.7 * x.x2 + 0.6 * x.x3])
        return self.baseline(x).to_numpy()[:, None] + effects

    def study(self, rng):
        x, target = self.samples(rng)
        chance = 0.15 + 0.55 * softmax(np.column_stack([0 * x.x1, x.x4, x.x1]), axis=1)
        arm = rng.multinomial(1, chance).argmax(axis=1)
        y, known = self.outcomes(rng, x, arm), dict(enumerate(chance.T))
        return {"X": x, "y": y, "treatment": arm, "X_target": target, "propensity": known}

    def learners(self):
        return {"learned rule": its.ShiftITR(control=0, cost=dict(enumerate(self.cost)))}

    def fixed(self):
        return lambda x: np.where(x.x2 < -0.5, 2, (x.x1 > 0) * 1)

    def more(self, result, truth):
        for arm in 1, 2:
            yield f"arm {arm} for all", result.gain(f"all: {arm}"), truth.net[:, arm].mean()


class Budget(Scenario):
    """A cost, and treatment for at most a quarter of the target."""

    cost, budget = (0.0, 0.1), 0.25

    def learners(self):
        return {"learned rule": its.ShiftITR(cost=self.cost[1], budget=self.budget)}

    def more(self, result, truth):
        ranked = truth.net[np.argsort(-self.fixed().decision_function(truth.people)), 1]
        for _, point in result.budget_curve("fixed rule", [0.1, 0.25, 0.5]).iterrows():
            gain = ranked[: round(point.budget * N_TRUTH)].sum() / N_TRUTH
            yield f"curve at {point.budget:.0%}", from_row(point), gain


class Card(Scenario):
    """A depth-2 tree, on a category and a number that is often missing."""

    def people(self, rng, n, in_target):
        x = super().people(rng, n, in_target)
        shares = [0.2, 0.3, 0.2, 0.3] if in_target else [0.3, 0.3, 0.25, 0.15]
        x["region"] = pd.Categorical.from_codes(rng.choice(4, n, p=shares), list("NESW"))
        return x.assign(x2=x.x2.mask(rng.random(n) < 0.15))

    def effect(self, x):
        return np.where(x.region.isin(["N", "W"]), x.x1 > -0.2, ~(x.x2 < 0.4)) * 1.8 - 0.9

    def learners(self):
        return {"learned tree": its.ShiftITR(learner=TreeRule(depth=2))}

    def fixed(self):
        return lambda x: ((x.region == "W") | x.x2.isna()) * 1


class Terms(Scenario):
    """A rule of at most two covariates, where each has a noisy stand-in."""

    def people(self, rng, n, in_target):
        x = super().people(rng, n, in_target)
        return x.assign(x6=x.x1 + rng.normal(0, 0.7, n), x7=x.x2 + rng.normal(0, 0.7, n))

    def learners(self):
        return {"learned rule": its.ShiftITR(learner=LinearRule(max_terms=2))}


class Summary(Scenario):
    """The target is known by rounded means, an SD and a proportion, from 400 people."""

    def people(self, rng, n, in_target):
        x = super().people(rng, n, in_target)
        x3 = SHIFT[2] + 0.8 * (x.x3 - SHIFT[2]) if in_target else x.x3
        return x.assign(x3=x3, smoker=(rng.random(n) < (0.5 if in_target else 0.35)) * 1)

    def effect(self, x):
        return super().effect(x) - 0.6 * (x.smoker - 0.5)

    def study(self, rng):
        study = super().study(rng)
        target = study["X_target"]
        summary = its.TargetSummary(
            len(target),
            means=target[["x1", "x2", "x3"]].mean().round(2).to_dict(),
            sds={"x3": round(target.x3.std(), 2)},
            proportions={"smoker": round(target.smoker.mean(), 2)},
        )
        return study | {"X_target": summary}


class Adjust(Scenario):
    """Observational, with a confounder that the target lacks and the rule may not use."""

    def study(self, rng):
        x, target = self.samples(rng)
        surprise = rng.standard_normal(len(x))
        severity = 0.5 * x.x1 + surprise
        arm = (rng.random(len(x)) < 0.1 + 0.8 * expit(0.8 * severity - 0.4 * x.x2)).to_numpy() * 1
        y = self.outcomes(rng, x, arm) + surprise * (0.4 * arm - 1)
        return {"X": x.assign(severity=severity), "y": y, "treatment": arm, "X_target": target}

    def learners(self):
        return {"learned rule": its.ShiftITR(adjust=["severity"])}


class Strata(Scenario):
    """Randomised within 40 sites, whose share treated goes with their outcomes and effects."""

    def study(self, rng):
        x, target = self.samples(rng)
        site, level = np.arange(len(x)) // 20, rng.standard_normal(len(x) // 20)
        n_treated = np.round(20 * (0.25 + 0.5 * expit(2 * level)))
        place = rng.permuted(np.tile(np.arange(20), (len(level), 1)), axis=1).ravel()
        arm = (place < n_treated[site]) * 1
        y = self.outcomes(rng, x, arm) + level[site] * (1 + 0.3 * arm)
        return {
            "X": x,
            "y": y,
            "treatment": arm,
            "X_target": target,
            "strata": site,
            "groups": site,
        }


class Clusters(Scenario):
    """80 clusters randomised whole; the target has 40, and both share covariates within them."""

    def samples(self, rng):
        def clustered(n, in_target):
            shared = np.repeat(rng.standard_normal((n // 10, 5)), 10, axis=0)
            own = rng.standard_normal((n, 5))
            return pd.DataFrame(0.6 * shared + 0.8 * own + in_target * SHIFT, columns=NUMBERS)

        return clustered(N_SOURCE, False), clustered(N_TARGET, True)

    def study(self, rng):
        x, target = self.samples(rng)
        cluster = np.arange(len(x)) // 10
        arm = rng.permutation(np.arange(len(x) // 10) % 2)[cluster]
        y = self.outcomes(rng, x, arm) + rng.normal(0, 0.6, len(x) // 10)[cluster]
        target = its.Target(target, groups=np.arange(len(target)) // 10)
        design = {"X_target": target, "propensity": 0.5, "groups": cluster}
        return {"X": x, "y": y, "treatment": arm, **design}


class Weights(Scenario):
    """Surveys that oversample: the source on an unrecorded effect modifier, the target on x1."""

    def study(self, rng):
        x, target = self.people(rng, 2 * N_SOURCE, False), self.people(rng, 2 * N_TARGET, True)
        hidden = rng.standard_normal(len(x))
        arm = rng.integers(2, size=len(x))
        y = self.outcomes(rng, x, arm) + 0.6 * hidden * arm
        chance, target_chance = (
            np.where(z > 0, 0.75, 0.25) for z in (hidden, target.x1 - SHIFT[0])
        )
        seen, asked = rng.random(len(x)) < chance, rng.random(len(target)) < target_chance
        target = its.Target(target[asked], sample_weight=1 / target_chance[asked])
        design = {"X_target": target, "propensity": 0.5, "sample_weight": 1 / chance[seen]}
        return {"X": x[seen], "y": y[seen], "treatment": arm[seen], **design}


class Survival(Scenario):
    """Restricted mean survival, where the frail and the treated drop out sooner."""

    horizon = 2.0

    def rates(self, x):
        control = 0.4 * np.exp(0.5 * x.x1 + 0.4 * x.x3).to_numpy()
        return np.column_stack([control, control * np.exp(-self.effect(x))])

    def arm_means(self, x):
        return -np.expm1(-self.rates(x) * self.horizon) / self.rates(x)

    def study(self, rng):
        x, target = self.samples(rng)
        arm = rng.integers(2, size=len(x))
        death = rng.exponential(1 / self.rates(x)[np.arange(len(x)), arm])
        loss = rng.exponential(5 * np.exp(-0.8 * np.tanh(x.x1 + x.x3) - 0.5 * arm))
        design = {"X_target": target, "propensity": 0.5, "event": death <= loss}
        return {"X": x, "y": np.minimum(death, loss), "treatment": arm, **design}

    def learners(self):
        return {"learned rule": its.ShiftITR(horizon=self.horizon)}

    def more(self, result, truth):
        for arm in 0, 1:
            yield (
                f"mean under arm {arm}",
                result.mean_outcome(f"all: {arm}"),
                truth.means[:, arm].mean(),
            )


class Subgroups(Scenario):
    """The effect within groups of the target, and within thirds of a fixed rule's score."""

    def more(self, result, truth):
        def grouping(x):
            return np.where(x.x2 > 0, "x2 > 0", "x2 <= 0")

        effect = truth.net[:, 1]
        for _, row in result.effect_by(grouping).iterrows():
            yield row.group, from_row(row), effect[grouping(truth.people) == row.group].mean()
        thirds = np.array_split(effect[np.argsort(self.fixed().decision_function(truth.people))], 3)
        for _, row in result.effect_by_score("fixed rule", 3).iterrows():
            yield f"third {row.group:g} by score", from_row(row), thirds[int(row.group) - 1].mean()


SCENARIOS = {kind.__name__.lower(): kind for kind in Scenario.__subclasses__()}


@dataclass
class Truth:
    """A large sample of the target, with each arm's mean outcome and its net gain over control."""

    people: pd.DataFrame
    means: np.ndarray
    net: np.ndarray

    def gain(self, rule):
        arm = np.asarray(getattr(rule, "predict", rule)(self.people))
        return self.net[np.arange(len(arm)), arm].mean()

    def best(self, budget):
        """The gain of the best rule, and of the best choice that needs no rule."""
        ranked = np.sort(self.net.max(axis=1))[::-1]
        share = budget or 1
        return ranked[: round(share * N_TRUTH)].sum() / N_TRUTH, share * self.net.mean(axis=0).max()


def truth_of(scenario):
    people = scenario.people(generator(0, "truth"), N_TRUTH, True)
    means = scenario.arm_means(people)
    return Truth(people, means, means - means[:, :1] - scenario.cost)


def from_row(row):
    return its.Estimate(row.gain, row.gain_se, row.gain_low, row.gain_high)


def replicate(scenario, truth, number, seed):
    study = scenario.study(generator(seed, type(scenario).__name__))
    learners, fixed = scenario.learners(), scenario.fixed()
    result = its.evaluate({**learners, "fixed rule": fixed}, **study, random_state=seed)
    found = [("fixed rule", result.gain("fixed rule"), truth.gain(fixed))]
    for name in learners:
        gains = [truth.gain(rule) for rule in result.decisions[name].rules]
        found.append((name, result.gain(name), np.mean(gains)))
    rows = [
        {"measure": measure, **estimate._asdict(), "truth": true_value}
        for measure, estimate, true_value in [*found, *scenario.more(result, truth)]
    ]
    for learner in learners.values() if number < REGRET_REPLICATES else ():
        rule = learner.set_params(random_state=seed).fit(**study).rule_
        treated = np.mean(rule.predict(truth.people) > 0)
        rows.append({"measure": "returned", "truth": truth.gain(rule), "treated": treated})
    return rows


def coverage_rows(name, rows):
    for measure, own in rows[rows.measure != "returned"].groupby("measure", sort=False):
        error = own.value - own.truth
        covered = ((own.low <= own.truth) & (own.truth <= own.high)).mean()
        figures = [own.truth.mean(), error.mean(), error.std(), own.se.mean()]
        cells = [f"{figure:.3f}" for figure in figures]
        yield name, measure, *cells, f"{covered:.1%} of {len(own)}"


def regret_row(name, rows, best, without_rule):
    own = rows[rows.measure == "returned"]
    regret = best - own.truth
    figures = (
        f"{best:.3f}",
        f"{regret.mean():.4f} ({regret.sem():.4f})",
        f"{best - without_rule:.3f}",
    )
    return name, *figures, f"{own.treated.mean():.1%}"


def print_table(header, rows):
    for cells in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(cells), "|")
    print()


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(SCENARIOS)))
@click.option("--replicates", default=200, show_default=True)
@click.option("--runs", type=Path, default="runs/decisions", help="Folder of results.")
@click.option("--jobs", default=-1, help="Worker processes.")
def main(names, replicates, runs, jobs):
    coverage, regret = [], []
    for name in names or SCENARIOS:
        scenario = SCENARIOS[name]()
        truth = truth_of(scenario)
        rows = run_replicates(
            partial(replicate, scenario, truth),
            replicates,
            store=runs / f"{name}.sqlite",
            settings={"scenario": name, "rows": [N_SOURCE, N_TARGET, N_TRUTH]},
            n_jobs=jobs,
        )
        coverage += coverage_rows(name, rows)
        regret.append(regret_row(name, rows, *truth.best(scenario.budget)))
    print_table(["Scenario", "Best gain", "Regret (SE)", "Regret with no rule", "Treated"], regret)
    print_table(["Scenario", "Estimate", "Truth", "Bias", "SD", "Mean SE", "Coverage"], coverage)


if __name__ == "__main__":
    main()
