"""Talking to the user, always on standard error: standard output is for results."""

import logging
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from nearwise._utils.messages import holding, in_command, shows_bar

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # a cell must not steer the terminal
_MOST_WARNINGS = 100
_DIGITS = 5
_SHOWN = "nearwise.warnings"


def say(message: str = "") -> None:
    """Print a message, above the progress bar if there is one."""
    text = _CONTROLS.sub(" ", message)
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(text, sys.stderr)
    else:
        click.echo(text, err=True)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(("  " + "  ".join(map(str.ljust, row, widths))).rstrip())


def one_line(text: str) -> str:
    """The text with no line break."""
    return re.sub(r"\s*[\r\n]\s*", " ", text.strip())


def legible(results: Any) -> Any:
    """A frame of results, rounded if a person will read it. Files and pipes get every digit."""
    if click.get_current_context().params.get("output") or not sys.stdout.isatty():
        return results
    largest = results.select_dtypes("floating").abs().max()
    places = {
        name: max(0, _DIGITS - 1 - math.floor(math.log10(size)))
        for name, size in largest.items()
        if 0 < size < math.inf
    }
    return results.astype(dict.fromkeys(places, "float64")).round(places)


def warnings_shown() -> list[str]:
    """The warnings of this run so far."""
    return click.get_current_context().meta.setdefault(_SHOWN, [])


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def messages_on_stderr() -> Iterator[None]:
    """Print the library's progress, and each of its warnings once, as plain lines."""
    shown = warnings_shown()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        text = one_line(str(message))
        if text not in shown and len(shown) < _MOST_WARNINGS:
            shown.append(text)
            say(f"Warning: {text}")

    logger, handler = logging.getLogger("nearwise"), _Progress()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with (
            holding(in_command, True),
            holding(shows_bar, sys.stderr.isatty()),
            warnings.catch_warnings(action="always", category=UserWarning),
        ):
            warnings.showwarning = show
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
