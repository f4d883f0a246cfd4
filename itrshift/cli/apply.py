"""``itrshift apply``."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from itrshift.cli.reading import reading_options

if TYPE_CHECKING:
    from itrshift.data.files import ReadOptions


@click.command("apply")
@click.argument("rule_file", metavar="RULE", type=click.Path(path_type=Path))
@click.argument("table", type=click.Path(path_type=Path))
@click.option(
    "--out",
    required=True,
    type=click.Path(path_type=Path),
    help="The file to write: .csv, .tsv, .csv.gz or .parquet.",
)
@reading_options
def command(rule_file: Path, table: Path, out: Path, options: "ReadOptions") -> None:
    """Recommend an arm for each row of a table.

    RULE is a rule.json from `itrshift fit`. The rows of TABLE are copied as they are, with the
    columns `recommended` and `score` added.
    """
    from itrshift.core.progress import show_progress
    from itrshift.rules.recommendations import write_recommendations
    from itrshift.rules.rule import load_rule
    from itrshift.rules.text import arm_name

    rule = load_rule(rule_file)
    with show_progress():
        written = write_recommendations(rule, table, out, options=options, inputs=[rule_file])
    for note in written.notes:
        click.echo(note, err=True)
    total = sum(written.counts.values())
    shares = ", ".join(f"{arm_name(arm)} for {n:,}" for arm, n in written.counts.items())
    click.echo(f"Wrote {total:,} {'row' if total == 1 else 'rows'} to {out}: {shares}.")
