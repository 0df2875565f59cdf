"""``nearwise remove``."""

from pathlib import Path

import click

from nearwise._cli import options
from nearwise._cli.console import say
from nearwise._cli.models import open_model, save_with_rows
from nearwise._utils.messages import counted


@click.command("remove")
@options.model
@click.argument("ids", metavar="ID...", nargs=-1)
@options.model_output
@click.option(
    "--group", "groups", metavar="NAME", multiple=True, help="Remove this whole group. Repeatable."
)
@click.option(
    "--ids-from",
    metavar="FILE",
    type=options.TABLE,
    help="Read more IDs from this file, one a line.",
)
@click.option("--by-position", is_flag=True, help="Mean positions, though the table had IDs.")
@options.jobs
def command(
    model_file: Path,
    ids: tuple[str, ...],
    output: Path,
    groups: tuple[str, ...],
    ids_from: Path | None,
    by_position: bool,
    jobs: int | None,
) -> None:
    """Withdraw cases from a model, which then holds nothing of them.

    Where the table had no IDs, rows go by their positions, from 0. The metric has still learned
    from these rows, until the next fit. -o may name MODEL itself.
    """
    named = list(ids)
    if ids_from is not None:
        with click.open_file(ids_from, encoding="utf-8-sig", errors="replace") as lines:
            named += filter(None, map(str.strip, lines))
    if not named and not groups:
        raise click.UsageError("Name the cases to remove: by ID, --ids-from FILE or --group NAME.")
    advice = "cannot give up cases. Fit it again without them."
    model = open_model(model_file, jobs, "remove_cases", advice)
    before = model.cases_.records.n_kept
    model.remove_cases(named or None, groups=groups or None, by_position=by_position)
    left = model.cases_.records.n_kept
    say(
        f"Removed {counted(before - left, 'row')}. What the model learned still reflects them, "
        "until it is fitted again without them."
    )
    save_with_rows(model, output, left)
    if output.resolve() != model_file.resolve():
        say(f"{model_file} still holds the removed rows.")
