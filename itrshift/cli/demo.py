"""``itrshift demo``."""

import shlex
import textwrap
from pathlib import Path

import click

from itrshift.cli import fit


@click.command("demo")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="itrshift-demo",
    show_default=True,
    help="The folder for the two tables and the results.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Draws another trial and clinic.")
def command(out: Path, seed: int) -> None:
    """Run a simulated trial and clinic, where the truth is known."""
    from itrshift.core.output import whole_folder
    from itrshift.estimator import ShiftITR
    from itrshift.rules.rule import load_rule
    from itrshift.simulation.demo import CONTROL, COVARIATES, OUTCOME, TREATED, make_demo

    demo = make_demo(seed)
    trial = demo.trial
    with whole_folder(out, ["trial.csv", "clinic.csv"]) as draft:
        trial.to_csv(draft / "trial.csv", index=False)
        demo.clinic.to_csv(draft / "clinic.csv", index=False)
    arguments = [
        str(out / "trial.csv"),
        *("--target", str(out / "clinic.csv"), "--treatment", "arm", "--control", CONTROL),
        *("--maximize", OUTCOME, "--covariates", ",".join(COVARIATES), "--propensity", "0.5"),
        *("--out", str(out)),
    ]
    click.echo(
        f"A simulated blood-pressure trial (mean age {trial['age'].mean():.0f}) and the clinic "
        f"that will use its result (mean age {demo.clinic['age'].mean():.0f}).\n\n"
        f"$ {shlex.join(['itrshift', 'fit', *arguments])}\n"
    )
    fit.command.main(arguments, prog_name="itrshift fit", standalone_mode=False)

    blind = ShiftITR(control=CONTROL).fit(
        trial[COVARIATES], trial[OUTCOME], treatment=trial["arm"], propensity=0.5
    )
    click.echo(f"\nRule learned without the target\n{textwrap.indent(str(blind.rule_), '  ')}")
    recommendations = {
        "rule learned with the target": load_rule(out / "rule.json").predict(demo.population),
        "rule learned without the target": blind.predict(demo.population),
        f"{TREATED} for all": TREATED,
    }
    click.echo(f"\nTrue gain in the clinic over {CONTROL} for all (known only in a simulation)")
    for name, recommended in recommendations.items():
        click.echo(f"  {name:<33}{demo.true_gain(recommended):5.2f} mmHg")
