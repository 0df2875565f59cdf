"""``nearwise judge``."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import match, options, questions, serving
from nearwise._cli.console import say
from nearwise._utils.messages import counted, import_extra

_QUESTIONS = {"match": "Are these two the same?", "metric": "Are these two alike?"}


@click.command("judge")
@options.table
@match.other
@options.id_column
@click.option(
    "-o",
    "--output",
    metavar="ANSWERS",
    type=options.OUTPUT,
    callback=options.table_name,
    required=True,
    help="The .csv or .xlsx file of answers. If it exists, its blank lines are asked first.",
)
@questions.task
@options.pairs
@questions.show
@click.option("--question", metavar="TEXT", help="What to ask of each pair, in your own words.")
@serving.port
@serving.no_browser
@options.drop_clashes
@match.source
@questions.columns
@options.reading
def command(**given: Any) -> None:
    """Judge pairs of rows, or of images, on a page in the browser.

    Each pair is chosen from the answers so far, and the page says when to stop. Each answer is
    saved at once. Hand ANSWERS to `fit`, `cluster` or `match` with --pairs.

    \b
      nearwise judge people.csv --id ref --task match -o answers.csv
      nearwise judge photos/ -o answers.csv
    """
    questions.check(given)
    import_extra("flask", "judge")

    from nearwise._matching.suggestions import advisor_for
    from nearwise._pages.judge.cards import Cards
    from nearwise._pages.judge.interview import Interview
    from nearwise._pages.judge.journal import Journal
    from nearwise._pages.judge.routes import judging
    from nearwise._pages.server import listening

    output: Path = given["output"]
    journal, question = Journal(output), given["question"] or _QUESTIONS[given["task"]]
    with listening(given["port"]) as server:
        data, earlier, shown, settings = questions.load(given)
        cards = Cards(data, shown, settings.get("source"), given["reading"])
        interview = Interview(advisor_for(data.frame, **settings), cards, journal, earlier)
        try:
            with interview:
                serving.serve(server, judging(interview, question, server.finished.set), given)
        finally:
            count = len(journal.lines)
            say(f"{output} holds {counted(count, 'answer')}." if count else "No answer yet.")
