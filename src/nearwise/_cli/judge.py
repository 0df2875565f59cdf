"""``nearwise judge``."""

from typing import Any

import click

from nearwise._cli import options, questions, serving
from nearwise._cli.console import say
from nearwise._utils.messages import counted, import_extra

_QUESTIONS = {"match": "Are these two the same?", "metric": "Are these two alike?"}


@click.command("judge")
@questions.tables
@options.written_table(
    "-o",
    "--output",
    metavar="ANSWERS",
    required=True,
    help="The .csv or .xlsx file of answers. If it exists, its blank lines are asked first.",
)
@click.option("--question", metavar="TEXT", help="What to ask of each pair, in your own words.")
@serving.port
@serving.no_browser
@questions.choosing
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

    journal, question = Journal(given["output"]), given["question"] or _QUESTIONS[given["task"]]
    with listening(given["port"]) as server:
        data, earlier, shown, settings = questions.load(given)
        cards = Cards(data, shown, settings.get("source"), given["reading"])
        interview = Interview(advisor_for(data.frame, **settings), cards, journal, earlier)
        try:
            serving.serve(server, judging(interview, question, server.finished.set), given)
        finally:
            interview.close()
            count = len(journal.lines)
            say(f"{journal.path} holds {counted(count, 'answer')}." if count else "No answer yet.")
