"""``nearwise neighbors``."""

import re
from pathlib import Path
from typing import Any

import click

from nearwise._cli import options
from nearwise._cli.console import legible


def _where(_context: Any, _option: Any, given: tuple[str, ...]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for text in given:
        name, _, value = text.partition("=")
        if not name or not value:
            raise click.BadParameter("Name a column and a value, such as ward=east.")
        wanted.setdefault(name, []).append(value)
    return wanted


def _shares(given: tuple[str, ...]) -> dict[str, float]:
    shares = {}
    for text in given:
        found = re.fullmatch(r"(.+)=(\d*\.?\d+)", text)
        shares[found[1] if found else text] = float(found[2]) if found else 0.5 / len(given)
    return shares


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
@click.option(
    "--show", metavar="COL", multiple=True, help="Add this column of each neighbour. Repeatable."
)
@click.option(
    "--same",
    metavar="COL",
    multiple=True,
    help="Only cases with the query's value here. Repeatable.",
)
@click.option("--before", metavar="COL", help="Only cases that are earlier, by this column.")
@click.option(
    "--where",
    metavar="COL=VALUE",
    multiple=True,
    callback=_where,
    help="Only cases with this value. Repeatable: values of one column are alternatives.",
)
@click.option(
    "--emphasize",
    metavar="COL[=SHARE]",
    multiple=True,
    help="Give this column a share of the distance, whatever was learned. Repeatable. "
    "[default: they share a half]",
)
@click.option("--include-own", is_flag=True, help="Keep cases of the query's own ID and group.")
@click.option("--repeat-groups", is_flag=True, help="Let a group appear more than once.")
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
    same: tuple[str, ...],
    before: str | None,
    where: dict[str, list[str]],
    emphasize: tuple[str, ...],
    include_own: bool,
    repeat_groups: bool,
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
    options.check_outputs([output], [model_file, table, among, labels])

    from nearwise._cli.models import open_model
    from nearwise._cli.summary import say_search
    from nearwise._io.tables import write_table
    from nearwise._utils.dask import on_cluster
    from nearwise._workflows.growing import finder_among
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import shown_columns, similar_lines

    compared = [*same, *filter(None, [before])]
    if among is None:
        advice = "keeps no cases to search. Name a table of them with --among."
        model = finder = open_model(model_file, jobs, "kneighbors", advice)
    else:
        model = open_model(model_file, jobs, "transform", "has no metric. Use `nearwise fit`.")
        finder = finder_among(model, among, reading, id_column, [*show, *compared, *where])
    shown = shown_columns(finder, show, model_file)
    is_queried = among is not None and among.resolve() == table.resolve()
    say_search(finder)
    chunks = read_queries(
        model, table, reading, id_column=id_column, labels=labels, needed=compared
    )
    parts = (part for rows in chunks for part in rows.parts(4 * count))
    chosen = {"same": same, "before": before, "among": where, "emphasize": _shares(emphasize)}
    settings = {
        "is_queried": is_queried,
        "include_own": include_own,
        "repeat_groups": repeat_groups,
    }
    lines = (similar_lines(finder, rows, count, shown, chosen, **settings) for rows in parts)
    with on_cluster(scheduler):
        write_table(map(legible, lines), output)
