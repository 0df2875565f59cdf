"""``nearwise history``."""

from pathlib import Path
from typing import Any

import click

import nearwise
from nearwise._cli import options
from nearwise._cli.console import say


@click.command("history")
@click.argument("rows_file", metavar="ROWS", type=options.TABLE)
@click.argument("events_file", metavar="EVENTS", type=options.TABLE)
@options.column("--id", required=True, help="The patient, in both tables.")
@options.column("--index-date", required=True, help="The date of each row of ROWS.")
@options.column("--date", required=True, help="When each event became known.")
@options.column("--code", help="What each event is: a test, a diagnosis or a drug.")
@options.columns("--value", help="The events' results.")
@click.option(
    "--window",
    "windows",
    metavar="DAYS",
    type=float,
    multiple=True,
    help="How far to look back, beside the whole past. Repeatable. [default: 30 and 365]",
)
@click.option(
    "--max-codes",
    metavar="N",
    type=options.COUNT,
    help="Keep the codes that most patients have. [default: 100]",
)
@click.option(
    "--like", metavar="MODEL", type=options.INPUT, help="Make the columns that this model needs."
)
@options.output
@options.reading
def command(
    rows_file: Path,
    events_file: Path,
    like: Path | None,
    output: Path | None,
    reading: options.Reading,
    **given: Any,
) -> None:
    """Summarize each patient's visits, results and codes before an index date.

    ROWS has a row for each patient and index date, and EVENTS a row for each event. Each code adds
    its last value, the days since, and its count, range and trend over each window. Nothing on or
    after the index date is used.

    \b
      nearwise history stays.csv labs.csv --id patient --index-date admitted \\
          --date taken --code test --value result -o table.csv
    """
    if like and (given["windows"] or given["max_codes"]):
        raise click.UsageError("--like takes the windows and the codes from the model.")

    from nearwise._cli.models import open_model
    from nearwise._io.tables import read_table, write_table
    from nearwise._utils.messages import counted

    model = like and open_model(like, None, "column_types_", "was not fitted on a table.")
    rows = read_table(rows_file, model=model, types={given["id"]: "text"}, **reading)
    # Results are typed code by code, later. Among the codes of tests, NA is sodium.
    types = dict.fromkeys(given["value"], "ignored")
    types |= dict.fromkeys(filter(None, (given["id"], given["code"])), "text")
    columns = [*types, given["date"]]
    reading.setdefault("keep_na", True)
    events = read_table(events_file, types=types, columns=columns, **reading)
    if len(events.columns) < len(set(columns)):  # all the names, to suggest the one that is meant
        events = read_table(events_file, types=types, max_rows=1, **reading)
    chosen = {name: value for name, value in given.items() if value}
    table = nearwise.summarize_history(rows, events, like=model, **chosen)
    del events
    write_table(table, output)
    added = counted(table.shape[1] - rows.shape[1], "column")
    say(f"Added {added} to {counted(len(rows), 'row')}.")
