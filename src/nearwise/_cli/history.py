"""``nearwise history``."""

import click


@click.command("history")
def command() -> None:
    """Not built yet."""
    raise click.UsageError("Not built yet.")
