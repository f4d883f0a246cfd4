"""What ``fit`` and ``compare`` do: learn, evaluate, print and write."""

import warnings
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import click
import pandas as pd

from itrshift.api.comparison import evaluate
from itrshift.cli.loading import Loaded, by_held_arm, load
from itrshift.cli.recorded import typed_command
from itrshift.cli.rule_options import RuleOptions
from itrshift.cli.study_options import StudyOptions
from itrshift.cli.summary import summary
from itrshift.cli.values import required_number
from itrshift.core.errors import ExtrapolationWarning, InputError
from itrshift.core.output import whole_folder
from itrshift.core.progress import show_progress, stage
from itrshift.estimator import ShiftITR
from itrshift.evaluation.result import Evaluation
from itrshift.presets import PRESETS, method_name, preset
from itrshift.rules.recommendations import write_recommendations
from itrshift.rules.rule import Rule

OUTPUTS = (
    "rule.json",
    "evaluation.csv",
    "recommendations.csv",
    "report.html",
    "budget_curve.csv",
    "differences.csv",
    *(f"rule-{method}.json" for method in PRESETS),
)


def analyse(study: StudyOptions, shape: RuleOptions, methods: list[str]) -> None:
    """Run the methods on one study, and put the results in ``shape.out``."""
    methods = list(map(method_name, methods))
    inputs = [path for path in (study.source, study.target, study.target_summary) if path]
    with whole_folder(shape.out, OUTPUTS, inputs=inputs) as draft, show_progress():
        with stage("Reading"):
            data = load(study, shape.by)
        estimators = {method: _estimator(method, study, shape, data) for method in methods}
        evaluation = evaluate(
            estimators,
            data.X,
            data.y,
            **data.design,
            using=study.target_outcomes,
            random_state=study.seed,
            n_jobs=study.threads,
        )
        rules = {method: _final_rule(method, each, data) for method, each in estimators.items()}
        with stage("Writing"):
            _write(draft, evaluation, rules, data, shape)
        written = [name for name in OUTPUTS if (draft / name).exists()]
        told = summary(evaluation, rules, data.notes, shape.by)
    click.echo(told)
    click.echo(f"\nWrote {', '.join(written)} to {shape.out}")


def _estimator(method: str, study: StudyOptions, shape: RuleOptions, data: Loaded) -> ShiftITR:
    estimator = preset(method, **data.settings, random_state=study.seed, n_jobs=study.threads)
    if shape.contrast:
        estimator.contrast = shape.contrast
    if shape.cost:
        estimator.cost = by_held_arm(shape.cost, "--cost", data.design["treatment"])
    if shape.budget:
        estimator.budget = required_number(shape.budget, "--budget")
    if shape.rule == "tree" or shape.depth or shape.max_terms:
        if estimator.learner is not None:
            raise InputError(
                f"The method {method} has its own published search. --rule tree, --depth and "
                "--max-terms go with --method auto."
            )
        estimator.learner = _short_learner(shape)
    return estimator


def _short_learner(shape: RuleOptions) -> object:
    from itrshift import learners

    if shape.max_terms and (shape.depth or shape.rule == "tree"):
        raise InputError("--max-terms is for a linear rule. Limit a tree with --depth.")
    if shape.depth and shape.rule == "linear":
        raise InputError("--depth is for --rule tree. Limit a linear rule with --max-terms.")
    if shape.max_terms:
        return learners.LinearRule(max_terms=shape.max_terms)
    return learners.TreeRule(depth=shape.depth or 2)


def _final_rule(method: str, estimator: ShiftITR, data: Loaded) -> Rule:
    with warnings.catch_warnings():
        # The verdict says this.
        warnings.simplefilter("ignore", ExtrapolationWarning)
        rule = estimator.fit(data.X, data.y, **data.design).rule_
    codes = {name: codes for name, codes in data.missing_codes.items() if name in rule.columns}
    return replace(rule, method=method, missing_codes=codes)


def _write(
    folder: Path, evaluation: Evaluation, rules: dict[str, Rule], data: Loaded, shape: RuleOptions
) -> None:
    from itrshift.report import render_report

    first = next(iter(rules.values()))
    first.save(folder / "rule.json")
    evaluation.to_frame().to_csv(folder / "evaluation.csv")
    if (people := data.population) is not None:
        out = folder / "recommendations.csv"
        written = write_recommendations(
            first, people.path, out, rows=people.rows, options=people.options
        )
        data.notes.extend(written.notes)
    if shape.budget:
        evaluation.budget_curve().to_csv(folder / "budget_curve.csv", index=False)
    if len(rules) > 1:
        differences = [
            {"candidate": a, "other": b, **evaluation.difference(a, b).named("difference")}
            for a, b in combinations(rules, 2)
        ]
        pd.DataFrame(differences).to_csv(folder / "differences.csv", index=False)
        for method, rule in rules.items():
            rule.save(folder / f"rule-{method}.json")
    page = render_report(evaluation, rules, command=typed_command(), notes=data.notes, by=shape.by)
    (folder / "report.html").write_text(page, encoding="utf-8")
