"""``nearwise suggest``."""

from typing import Any

import click

import nearwise
from nearwise._cli import match, options
from nearwise._cli.console import say
from nearwise._cli.methods import make_metric
from nearwise._utils.messages import counted

_FOR_A_METRIC = ("categorical", "numeric", "free_text", "pretrained")


@click.command("suggest")
@options.table
@match.other
@options.id_column
@options.pairs
@click.option(
    "--task",
    type=click.Choice(["metric", "match"]),
    default="metric",
    help="What the answers are for: `fit` and `cluster`, or `match`. [default: metric]",
)
@click.option(
    "-n",
    "n_pairs",
    metavar="N",
    type=options.COUNT,
    default=25,
    help="How many pairs to suggest. [default: 25]",
)
@options.output
@click.option(
    "--show",
    metavar="COL",
    multiple=True,
    help="Show the expert only this column. Repeatable. [default: all but vectors and the ignored]",
)
@options.drop_clashes
@match.source
@options.labels
@options.group
@options.ignore
@options.categorical
@options.numeric
@options.free_text
@options.pretrained
@options.method
@options.seed
@options.jobs
@options.scheduler
@options.reading
def command(**given: Any) -> None:
    """Suggest which pairs of rows an expert should judge next.

    The expert writes yes, no or unsure in the column `similar`. Hand every such file back with
    --pairs, here or to `fit`, `cluster` and `match`. No pair in those files is asked again, and
    each run says whether the answers still help.

    \b
      nearwise suggest patients.csv --id patient -o round1.xlsx
      nearwise suggest patients.csv --id patient --pairs round1.xlsx -o round2.xlsx
      nearwise suggest ours.csv theirs.csv --id ref --task match -o round1.xlsx
    """
    if not given["id_column"]:
        raise click.UsageError("Add --id, the column of the IDs by which the pairs will name rows.")
    matches = given["task"] == "match"
    if not matches and (given["other"] or given["source_column"]):
        raise click.UsageError("Two tables are for matching. Add --task match.")
    if matches and (given["method"] != "auto" or any(given[name] for name in _FOR_A_METRIC)):
        raise click.UsageError(
            "--task match takes no --method, --categorical, --numeric, --free-text or --pretrained."
        )
    inputs = [given[name] for name in ("table", "other", "labels")]
    options.check_outputs([given["output"]], [*inputs, *given["pair_files"]])

    from nearwise._cli.answers import load_answered, load_answered_records
    from nearwise._columns.names import find_column
    from nearwise._io.question_sheet import write_sheet
    from nearwise._utils.dask import on_cluster

    if matches:
        tables, answers = load_answered_records(given)
        data, own = tables.data, {"source": tables.source}
    else:
        data, answers = load_answered(given)
        own = {"metric": make_metric(given["method"], linear=True)}
    with on_cluster(given["scheduler"]):
        sheet = nearwise.suggest_pairs(
            data.frame,
            answers and answers.pairs,
            given["n_pairs"],
            task=given["task"],
            asked=answers and answers.asked,
            ids=data.ids,
            show=[find_column(name, data.frame.columns, data.source) for name in given["show"]]
            or None,
            groups=data.groups,
            **data.column_options,
            ignore=list(data.roles),
            random_state=given["seed"],
            n_jobs=given["jobs"],
            **own,
        )
    write_sheet(sheet, given["output"])
    say(f"Suggested {counted(len(sheet), 'pair')}. In the column similar, write yes, no or unsure.")
