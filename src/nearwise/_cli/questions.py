"""What ``suggest`` and ``judge`` share: the options that choose pairs, and what they lead to."""

from collections.abc import Callable
from typing import Any

import click

from nearwise._cli import options
from nearwise._cli.methods import make_metric

_FOR_A_METRIC = ("categorical", "numeric", "free_text", "pretrained")

task = click.option(
    "--task",
    type=click.Choice(["metric", "match"]),
    default="metric",
    help="What the answers are for: `fit` and `cluster`, or `match`. [default: metric]",
)
show = click.option(
    "--show",
    metavar="COL",
    multiple=True,
    help="Show the expert only this column. Repeatable. [default: all but vectors and the ignored]",
)


def columns(command: Callable[..., Any]) -> Callable[..., Any]:
    """The options that say how to read the columns, and how to learn from them."""
    reading = options.ignore, options.categorical, options.numeric, options.free_text
    learning = options.pretrained, options.method, options.seed, options.jobs
    for option in reversed([options.labels, options.group, *reading, *learning]):
        command = option(command)
    return command


def check(given: dict[str, Any]) -> None:
    """Refuse options that do not go together."""
    options.name_images(given)
    if not given["id_column"]:
        raise click.UsageError("Add --id, the column of the IDs by which the pairs will name rows.")
    matches = given["task"] == "match"
    if not matches and (given["other"] or given["source_column"] or given["within"]):
        raise click.UsageError("Several tables are for matching. Add --task match.")
    if matches and (given["method"] != "auto" or any(given[name] for name in _FOR_A_METRIC)):
        raise click.UsageError(
            "--task match takes no --method, --categorical, --numeric, --free-text or --pretrained."
        )


def load(given: dict[str, Any]) -> tuple[Any, Any, list[str] | None, dict[str, Any]]:
    """The table, the answers so far, the columns to show, and the arguments that choose pairs."""
    from nearwise._cli.answers import load_answered, load_answered_records
    from nearwise._columns.names import find_column
    from nearwise._matching.suggestions import shown_columns

    if given["task"] == "match":
        tables, answers = load_answered_records(given)
        data, settings = tables.data, {"source": tables.source, "within": given["within"]}
    else:
        data, answers = load_answered(given)
        settings = {"metric": make_metric(given["method"], linear=True)}
    shown = [find_column(name, data.frame.columns, data.source) for name in given["show"]]
    if not shown and data.id_column in data.images:  # such as those from which vectors were made
        shown = [data.id_column, *shown_columns(data.frame, None, list(data.roles))]
    return (
        data,
        answers,
        shown or None,
        settings
        | data.column_options
        | {
            "task": given["task"],
            "groups": data.groups,
            "ignore": list(data.roles),
            "random_state": given["seed"],
            "n_jobs": given["jobs"],
        },
    )
