"""``nearwise suggest``."""

from typing import Any

import click

import nearwise
from nearwise._cli import options, questions
from nearwise._cli.console import say
from nearwise._utils.messages import counted


@click.command("suggest")
@questions.tables
@click.option(
    "-n",
    "n_pairs",
    metavar="N",
    type=options.COUNT,
    default=25,
    help="How many pairs to suggest. [default: 25]",
)
@options.output
@questions.choosing
@options.on_cluster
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
    questions.check(given)

    from nearwise._io.question_sheet import write_sheet

    data, answers, shown, settings = questions.load(given)
    pairs, asked, _ = answers or (None, None, None)
    settings |= {"asked": asked, "ids": data.ids, "show": shown}
    sheet = nearwise.suggest_pairs(data.frame, pairs, given["n_pairs"], **settings)
    write_sheet(sheet, given["output"])
    say(f"Suggested {counted(len(sheet), 'pair')}. In the column similar, write yes, no or unsure.")
