"""``nearwise explore``."""

import click


@click.command("explore")
def command() -> None:
    """Not built yet."""
    raise click.UsageError("Not built yet.")
