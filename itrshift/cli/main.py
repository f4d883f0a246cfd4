"""The ``itrshift`` command: finds subcommands, and turns failures into one line."""

import atexit
import os
import sys
from importlib import import_module

import click

from itrshift import __version__
from itrshift.core.errors import InputError

COMMANDS = ("demo", "fit", "compare", "apply", "export", "effect", "simulate")
_BAD_INPUT = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"itrshift.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("\nInterrupted.", err=True)
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(_BAD_INPUT)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="itrshift")
def cli() -> None:
    """Learn a treatment rule for a target population, and estimate what it is worth there."""


def main() -> None:
    """Run the command line."""
    try:
        cli(prog_name="itrshift")
    except SystemExit as leaving:
        if leaving.code == _INTERRUPTED:
            # Drafts are cleared by now. A normal exit would wait for threads that are mid-fit.
            atexit._run_exitfuncs()
            sys.stdout.flush()
            os._exit(_INTERRUPTED)
        raise
