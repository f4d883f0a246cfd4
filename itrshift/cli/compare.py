"""``itrshift compare``."""

import click

from itrshift.cli.recorded import RecordedCommand
from itrshift.cli.rule_options import METHODS, RuleOptions, rule_options
from itrshift.cli.study_options import StudyOptions, option, study_options
from itrshift.cli.values import items


@click.command("compare", cls=RecordedCommand)
@study_options
@option("--methods", "NAMES", f"Two or more of {METHODS}.", required=True)
@rule_options
def command(study: StudyOptions, shape: RuleOptions, methods: str) -> None:
    """Compare methods on the same folds, with paired differences.

    The --out folder gets what `itrshift fit` writes for the first method, with differences.csv
    and a rule-METHOD.json for each method.
    """
    from itrshift.cli.analysis import analyse

    if len(names := items(methods)) < 2:
        raise click.UsageError("--methods needs two or more names. For one, use itrshift fit.")
    analyse(study, shape, names)
