"""The options that describe a study, shared by ``fit``, ``compare`` and ``effect``."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from itrshift.cli.reading import reading_options

if TYPE_CHECKING:
    from itrshift.data.files import ReadOptions

Command = Callable[..., Any]
_FILE = click.Path(path_type=Path)


@dataclass(frozen=True)
class StudyOptions:
    """The options as typed. ``itrshift.cli.loading.load`` turns them into tables."""

    source: Path
    treatment: str
    covariates: str
    maximize: str | None
    minimize: str | None
    control: str | None
    arms: str | None
    propensity: str | None
    target: Path | None
    target_summary: Path | None
    where: tuple[str, ...]
    target_where: tuple[str, ...]
    missing: tuple[str, ...]
    blank_as_no: bool
    categorical: str | None
    adjust: str | None
    strata: str | None
    cluster: str | None
    weights: str | None
    target_cluster: str | None
    target_weights: str | None
    event: str | None
    horizon: float | None
    target_outcomes: Literal["trial", "pooled"] | None
    target_propensity: str | None
    target_sheet: str | None
    seed: int
    threads: int
    options: "ReadOptions"


def option(name: str, metavar: str | None, help_text: str, **settings: Any) -> Command:
    """A click option on one line."""
    return click.option(name, metavar=metavar, help=help_text, **settings)


def gathered(kind: type, name: str, *decorators: Command) -> Callable[[Command], Command]:
    """A decorator that adds options, and passes them on as one dataclass called ``name``."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**given: Any) -> Any:
            own = {field.name: given.pop(field.name) for field in fields(kind)}
            return command(**{name: kind(**own)}, **given)

        decorated: Command = gather
        for decorator in reversed(decorators):
            decorated = decorator(decorated)
        return decorated

    return decorate


study_options = gathered(
    StudyOptions,
    "study",
    click.argument("source", type=_FILE),
    option("--treatment", "COL", "The column that holds the arm.", required=True),
    option("--covariates", "COLS", "Columns measured before treatment.", required=True),
    option("--maximize", "COL[=LEVELS]", "The outcome, if more is better. LEVELS count as yes."),
    option("--minimize", "COL[=LEVELS]", "The outcome, if less is better."),
    option("--control", "ARM", "The control arm, unless arms are 0/1, -1/1 or False/True."),
    option("--arms", "ARMS", "Keep only these arms of the source."),
    option(
        "--propensity",
        "P|equal|ARM=P,..|COL",
        "The known chance of the non-control arm, or of each arm. Estimated if not given.",
    ),
    option("--target", "FILE", "The people whom the result is for.", type=_FILE),
    option("--target-summary", "FILE", "Or their means, SDs, medians and shares.", type=_FILE),
    option("--where", "COND", "Keep source rows: COL=V,V  COL!=V  'COL<N'.", multiple=True),
    option(
        "--target-where",
        "COND",
        "Keep target rows. Without --target, takes them from SOURCE.",
        multiple=True,
    ),
    option("--missing", "COL=CODES", "Values that mean missing in a column.", multiple=True),
    option("--blank-as-no", None, "Count a blank yes/no outcome or event as no.", is_flag=True),
    option("--categorical", "COLS", "Covariates whose numbers are codes, not amounts."),
    option("--adjust", "COLS", "Covariates for the models only. The target may lack them."),
    option("--strata", "COL", "The strata within which arms were randomised."),
    option("--cluster", "COL", "Clusters; also in the target, if it has the column."),
    option("--weights", "COL", "Survey weights; also in the target, if it has the column."),
    option("--target-cluster", "COL", "The target's clusters, if named otherwise."),
    option("--target-weights", "COL", "The target's survey weights, if named otherwise."),
    option("--event", "COL[=LEVELS]", "Makes the outcome a follow-up time; 1 marks the event."),
    option("--horizon", "T", "The time up to which mean survival is measured.", type=float),
    option(
        "--target-outcomes",
        None,
        "Use the target's own trial: alone, or pooled with the source.",
        type=click.Choice(["trial", "pooled"]),
    ),
    option("--target-propensity", "P", "As --propensity, for the target's own trial."),
    reading_options,
    option("--target-sheet", "NAME", "The target's sheet."),
    option("--seed", "N", "Fixes every result.  [default: 0]", type=click.IntRange(0), default=0),
    option("--threads", "N", "Threads to use.  [default: all cores]", type=int, default=-1),
)
