"""``nearwise explain``."""

from pathlib import Path

import click

from nearwise._cli import options
from nearwise._cli.console import legible
from nearwise._cli.models import open_model


@click.command("explain")
@options.model
@click.argument("table", type=options.TABLE, required=False)
@options.count
@click.option(
    "--columns",
    is_flag=True,
    help="List how far each column raises or lowers the score, as SHAP does.",
)
@options.output
@options.threshold
@click.option(
    "--class",
    "of_class",
    metavar="CLASS",
    help="Explain this class's score. [default: the predicted]",
)
@options.id_column
@options.labels
@options.jobs
@options.reading
def command(
    model_file: Path,
    table: Path | None,
    count: int,
    columns: bool,
    output: Path | None,
    threshold: tuple[str, float] | None,
    of_class: str | None,
    id_column: str | None,
    labels: Path | None,
    jobs: int | None,
    reading: options.Reading,
) -> None:
    """Show each prediction beside its nearest cases, or the columns' importances.

    With TABLE: the nearest cases of each row's cohort, and the columns that make them
    near. Without: each column's feature importance, its share in moving the prediction or, for a
    model that does not predict, its share of the learned distance.
    """
    from nearwise._cli.summary import importances
    from nearwise._io.tables import write_table
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import asked

    if table is None:
        advice = "has no feature importances. Use a model from `nearwise fit`."
        model = open_model(model_file, jobs, "feature_importances_", advice)
        write_table(legible(importances(model)), output)
        return
    advice = "has no predictions to explain. Use `nearwise neighbors`, or fit with --target."
    model = open_model(model_file, jobs, "explain_table", advice)
    chunks = read_queries(model, table, reading, id_column=id_column, labels=labels)
    parts = (
        part
        for rows in chunks
        for part in rows.parts(16 * (rows.X.shape[1] if columns else max(count, 50)))
    )
    settings = {"threshold": threshold, "of_class": of_class, "columns": columns}
    questions = (asked(model, rows, {}, is_queried=False) for rows in parts)
    tables = (model.explain_table(X, count, **told, **settings) for X, told in questions)
    write_table(map(legible, tables), output)
