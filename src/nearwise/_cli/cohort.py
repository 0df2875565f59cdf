"""``nearwise cohort``."""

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
    type=options.COUNT,
    help="How many cases a cohort has. [default: chosen by the fit, from 20 to 200]",
)
@options.horizons
@click.option(
    "--coverage", type=options.SHARE, default=0.9, help="Of the intervals. [default: 0.9]"
)
@options.output
@options.written_table("--cases", help="Write each cohort's cases here.")
@options.written_table(
    "--columns", help="Write here how each row differs from its cohort, column by column."
)
@choosing.filters
@options.queries
@options.jobs
def command(
    model_file: Path,
    count: int | None,
    horizons: tuple[float, ...],
    coverage: float,
    output: Path | None,
    cases: Path | None,
    columns: Path | None,
    show: tuple[str, ...],
    filters: dict[str, Any],
    jobs: int | None,
    **queries: Any,
) -> None:
    """Say what became of the cases most like each row, beside the model's answer.

    Each line has a row's ID, an outcome, the number of cases, what was observed among them with an
    interval, the model's answer, and whether the two agree.
    """
    advice = "has no outcomes to sum up. Use `nearwise neighbors`, or fit with --target."
    model = open_model(model_file, jobs, "cohort", advice)

    from nearwise._io.tables import write_table
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import as_typed, asked, shown_columns

    if horizons and not hasattr(model, "predict_survival"):
        raise click.UsageError("--horizon is for a model of times to an event.")
    shown = shown_columns(model, show, model_file)
    settings = {"show": shown if cases else ()} | ({"horizons": horizons} if horizons else {})
    said, of_cases, of_columns = list[str](), list[Any](), list[Any]()

    def summary(rows: Any) -> Any:
        X, arguments = asked(model, rows, filters)
        found = model.cohort(X, count, coverage, **arguments, **settings)
        said.extend(found.sentences() if len(said) < _MOST_SAID else ())
        of_cases.extend([as_typed(model, found.cases)] if cases else ())
        of_columns.extend([found.columns] if columns else ())
        return legible(found.summary)

    needed, width = choosing.compared(filters), 16 * (count or 200)
    write_table(map(summary, read_queries(model, **queries, needed=needed, width=width)), output)
    for path, frames in (cases, of_cases), (columns, of_columns):
        if path:
            write_table(frames, path)
    for sentence in said[:_MOST_SAID]:
        say(sentence)
