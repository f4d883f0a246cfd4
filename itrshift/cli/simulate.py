"""``itrshift simulate``."""

from dataclasses import replace
from pathlib import Path

import click

_STORE, _SUMMARY, _REPLICATES = "replicates.sqlite", "summary.csv", "replicates.csv"


@click.command("simulate")
@click.argument("name", metavar="DESIGN")
@click.option("--methods", default="auto,lr-itr", show_default=True, help="Presets, with commas.")
@click.option("--replicates", type=click.IntRange(min=2), default=100, show_default=True)
@click.option("--rows", type=click.IntRange(min=1), help="Source rows, if not the design's own.")
@click.option("--target-rows", type=click.IntRange(min=1), help="Target rows, likewise.")
@click.option("--seed", type=click.IntRange(min=0), default=0, show_default=True)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help="A folder for the results. The same command then resumes after a kill.",
)
@click.option("--data", type=click.Path(path_type=Path), help="The folder with ihdp/ or acic2016/.")
@click.option("--jobs", type=int, default=-1, help="Worker processes. Default: one for each core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
def command(
    name: str,
    methods: str,
    replicates: int,
    rows: int | None,
    target_rows: int | None,
    seed: int,
    out: Path | None,
    data: Path | None,
    jobs: int,
    scheduler: str | None,
) -> None:
    """Compare methods on simulated data whose truth is known.

    DESIGN is a published design, with its target after a colon, or a design of the suite.

    \b
      a:0.1           covariate shift; the number is the target's mixture
      b:0.1           contrast shift, likewise
      c:1.958,1.958   mean shift; the target's means of x1 and x2
      d:1             poor overlap; the target's power (also d-misspecified)
      linear, smooth, stepped, interacting, oscillating, sparse, binary, ...
    """
    from itrshift.core.output import check_destination, whole_folder
    from itrshift.simulation.contest import simulate
    from itrshift.simulation.named import named_design

    design = named_design(name, data)
    if out:
        for file in (_STORE, _SUMMARY, _REPLICATES):
            check_destination(out / file)
    result = simulate(
        replace(design, n_source=rows or design.n_source, n_target=target_rows or design.n_target),
        [method.strip() for method in methods.split(",") if method.strip()],
        replicates=replicates,
        random_state=seed,
        store=out / _STORE if out else None,
        n_jobs=jobs,
        scheduler=scheduler,
    )
    summary, best = result.to_frame(), result.best_linear
    click.echo(f"Design {name}: true worth in the target, over {replicates:,} replicates.\n")
    shown = summary.drop(columns="replicates").rename_axis(index=None)
    click.echo(shown.to_string(float_format="{:.4f}".format))
    click.echo(
        f"\nThe best linear rule has gain {best.gain:.4f} and V {best.value:.4f}.\n"
        "Gain is over treating no one, and regret is its shortfall from that rule's.\n"
        "V is the papers' value, which moves twice as far."
    )
    if out:
        with whole_folder(out, [_SUMMARY, _REPLICATES]) as draft:
            summary.to_csv(draft / _SUMMARY)
            result.replicates.to_csv(draft / _REPLICATES, index=False)
        click.echo(f"Wrote {_SUMMARY} and {_REPLICATES} to {out}.")
