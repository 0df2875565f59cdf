"""``nearwise compare``."""

from typing import Any

import click

import nearwise
from nearwise._cli import options
from nearwise._cli.console import say
from nearwise._cli.methods import METHODS, make_metric, method_name

_DIGITS = 4


def _methods(given: list[str]) -> list[str]:
    return [method_name(name) for names in given for name in names.split(",")] or list(METHODS)


@click.command("compare")
@options.table
@options.targets
@click.option(
    "--method",
    "methods",
    metavar="NAME",
    multiple=True,
    callback=options.parsed_by(_methods),
    help="A learner to try, named as for `nearwise fit`. Repeatable. [default: all]",
)
@click.option(
    "--measure",
    type=click.Choice(["accuracy", "auc", "r2", "rmse", "mae"]),
    help="What to score by. [default: accuracy for classes, r2 for numbers]",
)
@options.output
@options.id_column
@options.group
@options.weight
@options.date
@options.column_kinds
@options.target_type
@options.labels
@click.option(
    "--max-rows",
    metavar="N",
    type=options.COUNT,
    default=5000,
    help="Compare on a sample of this many rows. [default: 5000]",
)
@options.seed
@options.jobs
@options.reading
def command(**given: Any) -> None:
    """Cross-validate the learners, plain distance, a linear model and boosting.

    All get the same five folds. Writes a row for each, best first, with its score, the spread over
    the folds, the gap to the best and the seconds that a fold took.

    \b
      nearwise compare patients.csv --target outcome --group patient
      nearwise compare houses.csv --target price --method auto --method nca --measure rmse
    """
    if not given["targets"] and not given["labels"]:
        raise click.UsageError("Say what to predict: --target COL.")
    if given["max_rows"] < 10:
        raise click.UsageError("--max-rows must be at least 10.")

    from nearwise._cli.summary import say_columns, say_outcomes
    from nearwise._columns.encoder import column_types
    from nearwise._io.tables import write_table
    from nearwise._workflows.training import read_training

    training = read_training(given | {"max_rows": None})
    data, outcomes = training.data, training.outcomes
    assert outcomes is not None
    say_columns(data, column_types(data.X, **data.column_options))
    say_outcomes(outcomes, data)
    table = nearwise.compare(
        data.X,
        metrics={name: make_metric(name) for name in given["methods"]},
        target=outcomes.kind,
        measure=given["measure"],
        max_rows=given["max_rows"],
        **data.column_options,
        random_state=given["seed"],
        n_jobs=given["jobs"],
        **training.params,
    )
    _say_verdict(table)
    figures = table.select_dtypes("number").map(lambda value: float(f"{value:.{_DIGITS}g}"))
    write_table(table.assign(**figures).round({"seconds": 3}), given["output"])


def _say_verdict(table: Any) -> None:
    best, rest = table.iloc[0], table[1:]
    say(f"Best: {best.method}, with {best.measure} {best.score:.{_DIGITS}g}.")
    if len(close := rest[rest.behind <= 2 * rest.behind_error]):
        say(f"Within chance of it: {', '.join(close.method)}.")
    if len(failed := table[table.failure != ""]):
        say(f"Failed: {', '.join(failed.method)}. The column `failure` says why.")
