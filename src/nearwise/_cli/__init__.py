"""The command. Each subcommand is the ``command`` of the module of its name.

Those modules import heavy packages only inside functions, so that ``--help`` stays quick.
"""

import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from nearwise import __version__
from nearwise._cli.console import messages_on_stderr
from nearwise._cli.endings import Ending, all_or_nothing, clean_endings, explained

COMMANDS = (
    "demo",
    "fit",
    "predict",
    "cohort",
    "neighbors",
    "explain",
    "explore",
    "validate",
    "history",
    "transform",
    "add",
    "remove",
    "cluster",
    "match",
    "suggest",
    "judge",
    "compare",
    "export",
    "benefit",
    "shifts",
)


class Nearwise(click.Group):
    """Loads a subcommand when it is asked for, and ends every fault with one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        command.short_help = (command.help or "").partition("\n")[0]  # or click cuts it short
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        ctx.meta["nearwise.typed"] = list(args)  # a report states the command that made it
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0], COMMANDS, 1)
            ctx.fail(
                f"No such command {args[0]!r}." + "".join(f" Did you mean {c}?" for c in close)
            )
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        # Inside click's own handlers, which would answer Ctrl-C and a closed pipe with status 1.
        with messages_on_stderr(), all_or_nothing():
            super().invoke(ctx)

    def main(self, *args: Any, **settings: Any) -> NoReturn:
        try:
            with clean_endings(), explained():
                status = super().main(*args, **{**settings, "standalone_mode": False})
        except Ending as ending:
            status = ending.announce()
        sys.exit(status or 0)

    # CPython keeps frames in blocks of 16 kB, which it maps and unmaps each time that a call passes
    # the end of one: up to 18,000 times in importing SciPy. A frame of 256 kB gets a block of twice
    # that, whose rest holds all the calls beneath it.
    main.__code__ = main.__code__.replace(co_stacksize=2**15)


@click.command(
    "nearwise",
    cls=Nearwise,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="nearwise", message="%(prog)s %(version)s")
def main() -> None:
    """Learn what "similar" means from a table, then predict, find similar cases, cluster and match.

    Results go to standard output as CSV unless -o names a file. Messages go to standard error.
    Start with: nearwise demo
    """
