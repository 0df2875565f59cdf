"""How nearwise speaks to its user: warnings, progress and missing extras.

A user's mistake is a ``ValueError`` whose one line says what to do.
"""

import inspect
import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from numbers import Integral
from types import FrameType, ModuleType
from typing import TypeVar

Item = TypeVar("Item")

_quiet = ContextVar("quiet", default=False)
in_command = ContextVar("in_command", default=False)  # its user has flags, not arguments
shows_bar = ContextVar("shows_bar", default=False)  # a person is watching, on a terminal


class NearwiseWarning(UserWarning):
    """Something in the input that may make a result misleading.

    Examples
    --------
    To stop at such input instead:

    >>> import warnings
    >>> import nearwise as nw
    >>> with warnings.catch_warnings(action="error", category=nw.NearwiseWarning):
    ...     nw.Pairs([(0, 1), (1, 2)], [(0, 2)], n_rows=3)
    Traceback (most recent call last):
    nearwise._utils.messages.NearwiseWarning: ...
    """


@contextmanager
def holding(flag: ContextVar[bool], value: bool) -> Iterator[None]:
    """Give one of the flags above this value until the block ends."""
    token = flag.set(value)
    try:
        yield
    finally:
        flag.reset(token)


# Holds back progress and warnings, for a fit that repeats one that has already spoken.
quietly = partial(holding, _quiet, True)


def is_quiet() -> bool:
    """Whether this is within ``quietly``: a repeat, on some of the rows, of work already done."""
    return _quiet.get()


def progress(message: str, *arguments: object) -> None:
    """Say what is going on, through the logger "nearwise"."""
    if not _quiet.get():
        logging.getLogger("nearwise").info(message, *arguments)


@contextmanager
def steps(items: Iterable[Item], count: int) -> Iterator[Iterator[Item]]:
    """The ``count`` items, as the steps of a progress bar. Work within a step shows no bar."""
    if not shows_bar.get() or count < 2:
        yield iter(items)
        return
    from tqdm import tqdm

    with holding(shows_bar, False), tqdm(items, total=count, leave=False, unit="step") as bar:
        yield iter(bar)


def announce(message: str) -> None:
    """Say what a user must hear even if they have not asked for progress, such as a download."""
    logger = logging.getLogger("nearwise")
    logger.log(logging.INFO if logger.isEnabledFor(logging.INFO) else logging.WARNING, message)


def warn(message: str, category: type[Warning] = NearwiseWarning) -> None:
    """Warn at the first caller outside nearwise, and outside its decorators from contextlib."""
    if _quiet.get():
        return
    frame: FrameType | None = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("nearwise.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def either(argument: str, flag: str) -> str:
    """A remedy as its reader would type it: the library's argument, or the command's flag."""
    return flag if in_command.get() else argument


def row_name(label: object) -> str:
    """A frame's row by its label, which in the command is its position in the file."""
    if in_command.get() and isinstance(label, Integral):
        return f"data row {int(label) + 1}"
    return f"row {label}"


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items, for a message."""
    names = [repr(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs the package {module}. In the nearwise checkout, run: "
            f'pip install ".[{extra}]"'
        ) from error


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as "1 row" and "2,000 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def number(value: float, digits: int = 3, sign: str = "") -> str:
    """So many significant digits, with an exponent only for the very large and the very small."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}z.{digits}g}"
