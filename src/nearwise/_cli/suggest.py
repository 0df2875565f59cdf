"""``nearwise suggest``."""

from typing import Any

import click

import nearwise
from nearwise._cli import options
from nearwise._cli.console import say
from nearwise._cli.methods import make_metric
from nearwise._utils.messages import counted


@click.command("suggest")
@options.table
@options.id_column
@options.pairs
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
    help="Show the expert only this column. Repeatable. [default: all but the ignored]",
)
@options.drop_clashes
@options.group
@options.ignore
@options.categorical
@options.numeric
@options.method
@options.seed
@options.jobs
@options.reading
def command(**given: Any) -> None:
    """Suggest which pairs of rows an expert should judge next.

    The expert writes yes, no or unsure in the column `similar`. Hand every such file back with
    --pairs, here or to `fit` and `cluster`. No pair in those files is asked again.

    \b
      nearwise suggest patients.csv --id patient -o round1.xlsx
      nearwise suggest patients.csv --id patient --pairs round1.xlsx -o round2.xlsx
    """
    if not given["id_column"]:
        raise click.UsageError("Add --id, the column of the IDs by which the pairs will name rows.")
    options.check_outputs([given["output"]], [given["table"], *given["pair_files"]])

    from nearwise._cli.answers import load_answered
    from nearwise._columns.names import find_column
    from nearwise._io.tables import write_table

    data, answers = load_answered(given)
    sheet = nearwise.suggest_pairs(
        data.frame,
        answers and answers.pairs,
        given["n_pairs"],
        asked=answers and answers.asked,
        ids=data.ids,
        show=[find_column(name, data.frame.columns, data.path) for name in given["show"]] or None,
        groups=data.groups,
        metric=make_metric(given["method"], linear=True),
        categorical=data.categorical or None,
        ignore=list(data.roles),
        random_state=given["seed"],
        n_jobs=given["jobs"],
    )
    write_table(sheet, given["output"])
    say(f"Suggested {counted(len(sheet), 'pair')}. In the column similar, write yes, no or unsure.")
