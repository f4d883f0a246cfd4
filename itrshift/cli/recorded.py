"""A command that remembers how it was typed, so that its report can say how to repeat it."""

import shlex

import click


class RecordedCommand(click.Command):
    """Keeps its arguments for ``typed_command``."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Record the arguments before they are consumed."""
        ctx.meta[__name__] = shlex.join(["itrshift", str(self.name), *args])
        return super().parse_args(ctx, args)


def typed_command() -> str:
    """The running command, as a line for a shell."""
    return str(click.get_current_context().meta[__name__])
