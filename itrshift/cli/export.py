"""``itrshift export``."""

from pathlib import Path

import click


@click.command("export")
@click.argument("rule_file", metavar="RULE", type=click.Path(path_type=Path))
@click.option("--table", default="patients", show_default=True, help="The table to select from.")
@click.option("--out", type=click.Path(path_type=Path), help="Write to a file, not the screen.")
def command(rule_file: Path, table: str, out: Path | None) -> None:
    """Write a rule as a SQL query, for DuckDB or SQLite.

    RULE is a rule.json from `itrshift fit`. The query gives the table's rows with the column
    `recommended` added.
    """
    from itrshift.core.output import whole_file
    from itrshift.rules.rule import load_rule

    # As bytes, so that neither a console's encoding nor its line ends can alter a label.
    query = f"{load_rule(rule_file).to_sql(table)};\n".encode()
    if out is None:
        click.echo(query, nl=False)
        return
    with whole_file(out, inputs=[rule_file]) as draft:
        draft.write_bytes(query)
