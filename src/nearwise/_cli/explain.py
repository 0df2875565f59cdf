"""``nearwise explain``."""

from pathlib import Path
from typing import Any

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
@options.queries
@options.jobs
def command(
    model_file: Path,
    count: int,
    columns: bool,
    output: Path | None,
    threshold: tuple[str, float] | None,
    of_class: str | None,
    jobs: int | None,
    **queries: Any,
) -> None:
    """Show each prediction beside its nearest cases, or the columns' importances.

    With TABLE: the nearest cases of each row's cohort, and the columns that make them
    near. Without: each column's feature importance, its share in moving the prediction or, for a
    model that does not predict, its share of the learned distance.
    """
    needs = "explain_table"
    advice = "has no predictions to explain. Use `nearwise neighbors`, or fit with --target."
    if queries["table"] is None:
        needs = "feature_importances_"
        advice = "has no feature importances. Use a model from `nearwise fit`."
    model = open_model(model_file, jobs, needs, advice)

    from nearwise._cli.summary import importances
    from nearwise._io.tables import write_table
    from nearwise._workflows.queries import read_queries
    from nearwise._workflows.similar import asked

    def lines(rows: Any) -> Any:
        X, arguments = asked(model, rows, {})
        arguments |= {"threshold": threshold, "of_class": of_class, "columns": columns}
        return legible(model.explain_table(X, count, **arguments))

    if queries["table"] is None:
        write_table(legible(importances(model)), output)
    else:
        width = 16 * (model.n_features_in_ if columns else max(count, 50))
        write_table(map(lines, read_queries(model, **queries, width=width)), output)
