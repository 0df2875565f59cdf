"""``--report``, for every command that takes it."""

import functools
import shlex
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
        source = "" if data.path.name == "-" else data.path.name
        known = table | {"source": source, "groups": data.groups} | known
    rows = not click.get_current_context().meta[_HIDES_ROWS]
    known["origin"] = made_by()
    write_report(Subject(model, rows=rows, warnings=list(warnings_shown()), **known), path)
    say(f"Wrote {path}." + " It holds rows of the data; --no-report-rows leaves them out." * rows)


def made_by() -> Any:
    """A report's last section: this command as it was typed, and the files that it read."""
    from nearwise._report.sections.origin import origin

    context = click.get_current_context()
    given = [
        context.params[str(option.name)]
        for option in context.command.params
        if isinstance(option.type, click.Path) and option.type.exists
    ]
    each = (own if isinstance(own, tuple) else [own] for own in given)
    files = [Path(path) for paths in each for path in paths if path]
    return origin(shlex.join(["nearwise", *context.meta.get("nearwise.typed", ())]), files)
