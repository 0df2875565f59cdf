"""``nearwise validate``."""

import click


@click.command("validate")
def command() -> None:
    """Not built yet."""
    raise click.UsageError("Not built yet.")
