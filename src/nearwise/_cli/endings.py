"""How a run ends when it cannot finish: one line, an exit status and no traceback."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import click

from nearwise._cli.console import one_line, say
from nearwise._io.atomic import write_together

MISTAKE, INTERRUPTED, PIPE_CLOSED, TERMINATED = 2, 130, 141, 143  # the last three as shells do


class Ending(BaseException):
    """A run's exit status and last words. No ``except Exception`` on the way out can swallow it."""

    def __init__(self, status: int, message: str = "") -> None:
        self.status, self.message = status, message

    def announce(self) -> int:
        """Print the message, and return the status."""
        with suppress(OSError):
            if self.message:
                say(self.message)
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Python would try again as it exits, and complain
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return self.status


@contextmanager
def explained() -> Iterator[None]:
    """Turn what a user or their machine can cause into an ``Ending``. A bug keeps its traceback."""
    try:
        yield
    except (KeyboardInterrupt, click.Abort):
        raise Ending(INTERRUPTED, "Interrupted.") from None
    except EOFError as error:  # click would take it for Ctrl-D
        raise Ending(MISTAKE, f"Error: A file is cut short ({error}).") from None
    except BrokenPipeError:
        raise Ending(PIPE_CLOSED) from None
    except click.exceptions.NoArgsIsHelpError as error:
        raise Ending(MISTAKE, error.format_message()) from None
    except (click.ClickException, ValueError, OSError, ImportError, MemoryError) as error:
        if os.environ.get("NEARWISE_TRACEBACK"):
            raise
        raise Ending(MISTAKE, f"Error: {one_line(_cause(error))}") from None


def _cause(error: Exception) -> str:
    match error:
        case click.UsageError(ctx=click.Context() as context):
            return f"{error.format_message()} See: {context.command_path} --help"
        case click.ClickException():
            return error.format_message()
        case MemoryError():
            return "There is not enough memory for this. Use fewer rows or columns."
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}." if error.filename else f"{reason}."
    return str(error)


@contextmanager
def all_or_nothing() -> Iterator[None]:
    """A run that fails, or is stopped, changes none of its output files."""
    is_whole = False
    try:
        # `| head` is no failure, so the files are put in place.
        with explained(), write_together() as run, suppress(BrokenPipeError):
            yield
            sys.stdout.flush()
            is_whole = True
    except Ending as ending:
        ending.message += " No file was changed after all." * bool(run.drafts)
        raise
    if not is_whole:
        raise Ending(PIPE_CLOSED)


@contextmanager
def clean_endings() -> Iterator[None]:
    """Let ``kill`` unwind the stack as Ctrl-C does, so that a half-written file is removed."""

    def terminate(*_: object) -> None:
        raise Ending(TERMINATED, "Terminated.")

    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread may handle signals
            before = signal.signal(signal.SIGTERM, terminate)
            stack.callback(signal.signal, signal.SIGTERM, before)
        yield
