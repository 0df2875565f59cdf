"""``nearwise cohort``."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from nearwise._cli import choosing, options
from nearwise._cli.console import legible, say
from nearwise._cli.models import open_model

_MOST_SAID = 10  # rows whose cohorts are put in words


@click.command("cohort")
@options.model
@options.table
@click.option(
    "-k",
    "count",
    metavar="N",
    type=click.IntRange(min=1),
    help="How many cases a cohort has. [default: chosen by the fit, from 20 to 200]",
)
@options.horizons
@click.option(
    "--coverage", type=options.SHARE, default=0.9, help="Of the intervals. [default: 0.9]"
)
@options.output
@click.option("--cases", "cases_file", type=options.OUTPUT, help="Write each cohort's cases here.")
@click.option(
    "--columns",
    "columns_file",
    type=options.OUTPUT,
    help="Write here how each row differs from its cohort, column by column.",
)
@choosing.filters
@options.id_column
@options.labels
@options.jobs
@options.reading
def command(
    model_file: Path,
    table: Path,
    count: int | None,
    horizons: tuple[float, ...],
    coverage: float,
    output: Path | None,
    cases_file: Path | None,
    columns_file: Path | None,
    show: tuple[str, ...],
    filters: dict[str, Any],
    id_column: str | None,
    labels: Path | None,
    jobs: int | None,
    reading: options.Reading,
) -> None:
    """Say what became of the cases most like each row, beside the model's answer.

    Each line has a row's ID, an outcome, the number of cases, what was observed among them with an
    interval, the model's answer, and whether the two agree.
    """
    advice = "has no outcomes to sum up. Use `nearwise neighbors`, or fit with --target."
    model = open_model(model_file, jobs, "cohort", advice)

    import pandas as pd

    from nearwise._io.tables import write_table
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import as_typed, asked, shown_columns

    if horizons and not hasattr(model, "predict_survival"):
        raise click.UsageError("--horizon is for a model of times to an event.")
    shown, said = shown_columns(model, show, model_file), list[str]()
    cases, columns = list[pd.DataFrame](), list[pd.DataFrame]()
    needed, timed = choosing.compared(filters), {"horizons": horizons} if horizons else {}
    chunks = read_queries(model, table, reading, id_column=id_column, labels=labels, needed=needed)

    def summaries() -> Iterator[pd.DataFrame]:
        for rows in (part for chunk in chunks for part in chunk.parts(16 * (count or 200))):
            X, told = asked(model, rows, filters, is_queried=False)
            found = model.cohort(
                X, count, coverage, show=shown if cases_file else (), **told, **timed
            )
            said.extend(found.sentences() if len(said) <= _MOST_SAID else ())
            cases.extend([as_typed(model, found.cases)] if cases_file else ())
            columns.extend([found.columns] if columns_file else ())
            yield legible(found.summary)

    write_table(summaries(), output)
    for path, frames in (cases_file, cases), (columns_file, columns):
        if path:
            write_table(map(legible, frames), path)
    for sentence in said[:_MOST_SAID]:
        say(sentence)
