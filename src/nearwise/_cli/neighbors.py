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
    "other",
    metavar="TABLE",
    type=options.INPUT,
    help="Search this table's rows, not the training rows.",
)
@choosing.filters
@options.queries
@options.jobs
@options.on_cluster
def command(
    model_file: Path,
    count: int,
    output: Path | None,
    other: Path | None,
    show: tuple[str, ...],
    filters: dict[str, Any],
    jobs: int | None,
    **queries: Any,
) -> None:
    """List the cases most like each row of a table.

    Each line has the query's ID and a neighbour's rank, ID, distance and outcome. A row with no
    ID column goes by its position, from 0.
    """
    advice = "keeps no cases to search. Name a table of them with --among."
    needs = ("transform", "has no metric. Use `nearwise fit`.") if other else ("kneighbors", advice)
    model = finder = open_model(model_file, jobs, *needs)

    from nearwise._io.tables import write_table
    from nearwise._workflows.growing import finder_among
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import as_typed, asked, shown_columns

    compared = choosing.compared(filters)
    if other:
        kept = [*show, *compared, *filters.get("among", ())]
        finder = finder_among(model, other, queries["reading"], queries["id_column"], kept)
    shown = shown_columns(finder, show, model_file)
    is_queried = other is not None and other.resolve() == queries["table"].resolve()
    say_search(finder)

    def lines(rows: Any) -> Any:
        X, arguments = asked(finder, rows, filters, is_queried=is_queried)
        return legible(as_typed(finder, finder.similar_cases(X, count, show=shown, **arguments)))

    chunks = read_queries(model, **queries, needed=compared, width=4 * count)
    write_table(map(lines, chunks), output)
