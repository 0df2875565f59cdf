"""What ``suggest`` and ``judge`` share: the options that choose pairs, and what they lead to."""

from typing import Any

import click

from nearwise._cli import match, options
from nearwise._cli.methods import make_metric

_FOR_A_METRIC = ("categorical", "numeric", "free_text", "pretrained")

_task = click.option(
    "--task",
    type=click.Choice(["metric", "match"]),
    default="metric",
    help="What the answers are for: `fit` and `cluster`, or `match`. [default: metric]",
)
_show = options.columns(
    "--show", help="Show the expert only this column, not all but vectors and the ignored."
)
tables = options.several(options.table, match.other, options.id_column, options.pairs, _task)
_columns = options.labels, options.group, options.column_kinds, options.method
choosing = options.several(
    _show, options.drop_clashes, match.source, *_columns, options.seed, options.jobs
)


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
    from nearwise._cli.answers import answers_about
    from nearwise._columns.names import find_column
    from nearwise._matching.suggestions import shown_columns
    from nearwise._workflows.dataset import read_dataset
    from nearwise._workflows.record_tables import load_records

    if given["task"] == "match":
        data, source, _ = load_records(given)
        settings = {"source": source, "within": given["within"]}
    else:
        data, source = read_dataset(given), None
        settings = {"metric": make_metric(given["method"], linear=True)}
    settings |= {"task": given["task"], "random_state": given["seed"], "n_jobs": given["jobs"]}
    settings |= {"groups": data.groups, "ignore": list(data.roles), **data.column_options}
    shown = [find_column(name, data.frame.columns, data.source) for name in given["show"]]
    if not shown and data.id_column in data.images:  # such as those from which vectors were made
        shown = [data.id_column, *shown_columns(data.frame, None, list(data.roles))]
    return data, answers_about(data, source, given), shown or None, settings
