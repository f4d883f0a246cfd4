"""``itrshift effect``."""

from pathlib import Path

import click

from itrshift.cli.study_options import StudyOptions, option, study_options


@click.command("effect")
@study_options
@option(
    "--method",
    "NAME",
    "aiptw, tmle, plug-in, or targeted (Dragonnet's own).  [default: aiptw]",
    default="aiptw",
)
@option("--contrast", "NAME", "Another model of the effect: stack, forest or dragonnet.")
@option("--arm", "ARM", "The arm to compare with control, if there are more than two.")
@option(
    "--trim",
    "P",
    "Leave out rows whose estimated propensity for any arm is below P.  [default: 0.01, or a "
    "tenth of a rare arm's share]",
    type=float,
)
@option("--out", "FILE", "Also write the result as CSV.", type=click.Path(path_type=Path))
def command(
    study: StudyOptions,
    method: str,
    contrast: str | None,
    arm: str | None,
    trim: float | None,
    out: Path | None,
) -> None:
    """Estimate the average effect of an arm, in the source or a target.

    The effect is the arm's mean outcome minus control's, under --maximize and --minimize alike.
    """
    from itrshift.api.average import average_effect
    from itrshift.cli.loading import load
    from itrshift.core.output import check_destination, whole_file
    from itrshift.core.progress import show_progress, stage
    from itrshift.data.tables import as_held

    if out is not None:
        inputs = (study.source, study.target, study.target_summary)
        check_destination(out, filter(None, inputs))
    with show_progress():
        with stage("Reading"):
            data = load(study)
        with stage("Estimating"):
            result = average_effect(
                data.X,
                data.y,
                **data.design,
                **{name: data.settings[name] for name in ("control", "adjust", "horizon")},
                method=method,
                contrast=contrast,
                arm=arm and as_held(data.design["treatment"], arm),
                trim=trim,
                random_state=study.seed,
                n_jobs=study.threads,
            )
    if out is not None:
        with whole_file(out) as draft:
            result.to_frame().to_csv(draft, index=False)
    click.echo("\n".join([str(result), *data.notes]))
