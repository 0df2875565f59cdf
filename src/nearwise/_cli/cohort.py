"""``nearwise cohort``."""

import click


@click.command("cohort")
def command() -> None:
    """Not built yet."""
    raise click.UsageError("Not built yet.")
