"""``nearwise judge``."""

from pathlib import Path
from typing import Any

import click

from nearwise._cli import match, options, questions
from nearwise._cli.console import say
from nearwise._utils.messages import counted, import_extra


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
    help="The .csv or .xlsx file of answers. If it exists, the judging goes on from there.",
)
@questions.task
@options.pairs
@questions.show
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free one]"
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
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

    from nearwise._judge.interview import Interview
    from nearwise._judge.journal import Journal
    from nearwise._judge.server import listening, opened_in_browser

    output: Path = given["output"]
    journal = Journal(output)
    with listening(given["port"]) as server:
        data, earlier, shown, settings = questions.load(given)
        interview = Interview.of(data, journal, earlier, shown, settings)
        with interview, opened_in_browser(server.address, not given["no_browser"]):
            say(f"Open {server.address}")
            say("Whoever has that address on this machine can see the rows. Ctrl-C stops.")
            try:
                server.serve(interview)
            finally:
                count = len(journal.lines)
                say(f"{output} holds {counted(count, 'answer')}." if count else "No answer yet.")
