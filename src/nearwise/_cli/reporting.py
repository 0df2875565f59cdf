"""``--report``, for every command that takes it."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from nearwise._cli import options
from nearwise._cli.console import say, warnings_shown

_HIDES_ROWS = "nearwise.no_report_rows"


def _page(context: click.Context, option: click.Parameter, name: str | None) -> Path | None:
    if name is not None and not name.lower().endswith((".html", ".htm")):
        raise click.BadParameter(f"The report is a web page, so {name!r} must end in .html.")
    return None if name is None else options.OUTPUT.convert(name, option, context)


def report_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Both options. The command gets only ``report``, the path, to hand to ``write``."""

    @click.option(
        "--report",
        metavar="FILE.html",
        callback=_page,
        help="Write the results as a page to read in a browser.",
    )
    @click.option("--no-report-rows", is_flag=True, help="Keep the data's rows out of the report.")
    @functools.wraps(command)
    def checked(*args: Any, no_report_rows: bool, **arguments: Any) -> Any:
        if no_report_rows and not arguments["report"]:
            raise click.UsageError("--no-report-rows needs --report.")
        click.get_current_context().meta[_HIDES_ROWS] = no_report_rows
        return command(*args, **arguments)

    return checked


def write(path: Path | None, model: Any, data: Any = None, **known: Any) -> None:
    """Write the report, if one was asked for. ``known`` holds more fields of its ``Subject``."""
    if path is None:
        return
    from nearwise._report.subject import Subject
    from nearwise._report.writing import write_report

    if data is not None:
        table = {"X": data.X, "ids": data.ids, "places": data.frame.index, "roles": data.roles}
        known |= table | {"source": "" if data.path.name == "-" else data.path.name}
    rows = not click.get_current_context().meta[_HIDES_ROWS]
    write_report(Subject(model, rows=rows, warnings=list(warnings_shown()), **known), path)
    say(f"Wrote {path}." + " It holds rows of the data; --no-report-rows leaves them out." * rows)
