"""``itrshift fit``."""

import click

from itrshift.cli.recorded import RecordedCommand
from itrshift.cli.rule_options import METHODS, RuleOptions, rule_options
from itrshift.cli.study_options import StudyOptions, option, study_options


@click.command("fit", cls=RecordedCommand)
@study_options
@option("--method", "NAME", f"One of {METHODS}.  [default: auto]", default="auto")
@rule_options
def command(study: StudyOptions, shape: RuleOptions, method: str) -> None:
    """Learn a rule for a target, and say what it is worth there.

    SOURCE is the study's table. The --out folder gets rule.json, evaluation.csv,
    recommendations.csv and report.html.
    """
    from itrshift.cli.analysis import analyse

    analyse(study, shape, [method])
