"""Talking to the user, always on standard error: standard output is for results."""

import logging
import math
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import click

from nearwise._utils.messages import in_command, watcher

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # a cell must not steer the terminal
_MOST_WARNINGS = 100
_DIGITS = 5
_SHOWN = "nearwise.warnings"
_bars: list[Any] = []  # the one that is shown, if any


def say(message: str = "") -> None:
    """Print a message, above the progress bar if there is one."""
    with _bars[0].external_write_mode(sys.stderr) if _bars else nullcontext():
        click.echo(_CONTROLS.sub(" ", message), err=True)


def _show_progress(done: int, count: int) -> None:
    """A bar with the time left, which starts at 0 steps and vanishes at ``count``."""
    from tqdm import tqdm

    if not done:
        _bars.append(tqdm(total=count, leave=False, unit="step", file=sys.stderr))
    elif _bars:
        _bars[0].update(done - _bars[0].n)
        if done == count:
            _bars.pop().close()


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
    bar = _show_progress if sys.stderr.isatty() else None
    tokens: list[Any] = [in_command.set(True), watcher.set(bar)]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = show
            yield
    finally:
        for token in tokens:
            token.var.reset(token)
        logger.removeHandler(handler)
        logger.setLevel(level)
