"""The options that shape a rule and its output, shared by ``fit`` and ``compare``."""

from dataclasses import dataclass
from pathlib import Path

import click

from itrshift.cli.study_options import gathered, option

METHODS = "auto, standard, lr-itr, cte-dr-itr, rct-dr-itr, retargeted"


@dataclass(frozen=True)
class RuleOptions:
    """The options as typed."""

    out: Path
    contrast: str | None
    rule: str | None
    depth: int | None
    max_terms: int | None
    cost: str | None
    budget: str | None
    by: tuple[str, ...]


rule_options = gathered(
    RuleOptions,
    "shape",
    option(
        "--out",
        "DIR",
        "The folder for the results.",
        required=True,
        type=click.Path(path_type=Path),
    ),
    option("--contrast", "NAME", "Another model of the effect: stack, forest or dragonnet."),
    option("--rule", None, "The rule's shape.", type=click.Choice(["linear", "tree"])),
    option("--depth", "N", "A tree's depth.  [default: 2]", type=click.IntRange(1)),
    option("--max-terms", "N", "The most covariates in a linear rule.", type=click.IntRange(1)),
    option("--cost", "C|ARM=C,..", "What treating one person costs, in the outcome's units."),
    option("--budget", "SHARE", "The largest share of the target to treat, such as 0.3 or 30%."),
    option("--by", "COL", "Also estimate the effect within this column's groups.", multiple=True),
)
