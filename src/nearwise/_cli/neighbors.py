"""``nearwise neighbors``."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import choosing, options
from nearwise._cli.console import legible
from nearwise._cli.models import open_model, say_search


@click.command("neighbors")
@options.model
@options.table
@options.count
@options.output
@click.option(
    "--among",
    metavar="TABLE",
    type=options.INPUT,
    help="Search this table's rows, not the training rows.",
)
@choosing.filters
@options.id_column
@options.labels
@options.jobs
@options.scheduler
@options.reading
def command(
    model_file: Path,
    table: Path,
    count: int,
    output: Path | None,
    among: Path | None,
    show: tuple[str, ...],
    filters: dict[str, Any],
    id_column: str | None,
    labels: Path | None,
    jobs: int | None,
    scheduler: str | None,
    reading: options.Reading,
) -> None:
    """List the cases most like each row of a table.

    Each line has the query's ID and a neighbour's rank, ID, distance and outcome. A row with no
    ID column goes by its position, from 0.
    """
    from nearwise._io.tables import write_table
    from nearwise._utils.dask import on_cluster
    from nearwise._workflows.growing import finder_among
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import as_typed, asked, shown_columns

    compared = choosing.compared(filters)
    if among is None:
        advice = "keeps no cases to search. Name a table of them with --among."
        model = finder = open_model(model_file, jobs, "kneighbors", advice)
    else:
        model = open_model(model_file, jobs, "transform", "has no metric. Use `nearwise fit`.")
        finder = finder_among(
            model, among, reading, id_column, [*show, *compared, *filters.get("among", ())]
        )
    shown = shown_columns(finder, show, model_file)
    is_queried = among is not None and among.resolve() == table.resolve()
    say_search(finder)
    chunks = read_queries(
        model, table, reading, id_column=id_column, labels=labels, needed=compared
    )
    parts = (part for rows in chunks for part in rows.parts(4 * count))
    questions = (asked(finder, rows, filters, is_queried=is_queried) for rows in parts)
    found = (finder.similar_cases(X, count, show=shown, **told) for X, told in questions)
    lines = (as_typed(finder, own) for own in found)
    with on_cluster(scheduler):
        write_table(map(legible, lines), output)
