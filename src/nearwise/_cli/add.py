"""``nearwise add``."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import options
from nearwise._cli.console import say
from nearwise._cli.models import open_model, save_with_rows, say_search
from nearwise._utils.messages import counted


@click.command("add")
@options.model
@options.table
@options.model_output
@options.columns(
    "--target", "targets", help="The target's column, for a model that the library saved."
)
@click.option("--replace", is_flag=True, help="Remove the older rows that have one of these IDs.")
@options.labels
@options.jobs
@options.reading
def command(model_file: Path, output: Path, replace: bool, jobs: int | None, **given: Any) -> None:
    """Add cases to a model without learning its metric again.

    TABLE has the columns of the training table. -o may name MODEL itself.
    """
    advice = "cannot take more cases. Use a model from `nearwise fit`."
    model = open_model(model_file, jobs, "add_cases", advice)

    from nearwise._workflows.growing import add_file

    before = model.positions_
    n_rows = add_file(model, replace=replace, **given)
    added = int((model.positions_ > before[-1]).sum())
    say(f"Added {counted(added, 'case')} to {len(before):,}.")
    if replace:
        say(f"Removed {counted(len(before) + added - len(model.positions_), 'older case')}.")
    if left_out := n_rows - added:
        say(f"Left out {counted(left_out, 'row')} with no target or no weight.")
    say_search(model, even_exact=True)
    save_with_rows(model, output, model.cases_.records.n_kept)
