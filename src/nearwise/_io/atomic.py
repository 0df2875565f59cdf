"""The one way in which files are written: whole or not at all, under a lock, and losing no work.

``write_whole`` is all that a writer needs. A command's run also names its files beforehand, with
``will_read`` and ``will_write``, so that it is refused before the work and not after it.
"""

import os
import shutil
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from nearwise._io import replacing
from nearwise._utils.messages import progress

PathLike = str | os.PathLike[str]
Drafts = list[tuple[Path, Path]]  # each finished draft, and the file that it is to become

MODEL_PATIENCE = 600  # seconds of waiting for another process to finish with a model


@dataclass
class Run:
    """The files of one command."""

    updates: bool = False  # whether it has read every file that it writes
    drafts: Drafts = field(default_factory=list)
    inputs: list[Path | int] = field(default_factory=list)  # standard input is a descriptor
    columns: list[str] = field(default_factory=list)  # those read of the last input table
    outputs: dict[Path, bool] = field(default_factory=dict)  # whether each is updated in place
    cleanup: ExitStack = field(default_factory=ExitStack)  # of its locks and temporary files


_run: ContextVar[Run | None] = ContextVar("run", default=None)
_holders: dict[Path, Run] = {}  # who has locked each file, for a server's threads to look up


def current_run() -> Run:
    """The run in progress. Outside a command there is none, and nothing is remembered."""
    return _run.get() or Run()


def will_read(path: Path) -> None:
    """Name an input: no output may replace it, and none will be less private."""
    run = current_run()
    if str(path) != "-":
        run.inputs += [path] if path.is_file() or path.is_dir() else []
    else:
        with suppress(OSError):  # it has no descriptor
            if stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode):
                run.inputs.append(sys.stdin.fileno())
    _check_apart(run)


def will_write(path: Path, kind: str | None = None, *, updates: bool = False) -> None:
    """Name an output, which is checked now and locked until the run ends.

    ``kind`` is by default what its suffix says. A run that ``updates`` the file reads it first.
    """
    run = current_run()
    check_writable(path)
    if path.exists() and not path.is_file():
        return
    if path.resolve() in map(Path.resolve, run.outputs):
        raise _named_twice(path)
    run.outputs[path] = updates
    _check_apart(run)
    run.cleanup.enter_context(_locked(path, run, kind == replacing.MODEL))
    kind = kind or replacing.KIND_OF_SUFFIX.get(path.suffix.lower())
    replacing.check_replaceable(path, kind, updates=updates)


def _check_apart(run: Run) -> None:
    for path, updates in run.outputs.items():
        if not path.exists() or (updates and replacing.kind_of(path, "") == replacing.MODEL):
            continue
        is_part = replacing.kind_of(path, path.suffix) == replacing.PARQUET
        places = [path, *(path.resolve().parents if is_part else ())]
        inputs = [os.stat(source) for source in run.inputs]  # noqa: PTH116
        if any(os.path.samestat(place.stat(), own) for place in places for own in inputs):
            raise _named_twice(path)


def _named_twice(path: Path) -> ValueError:
    return ValueError(f"{path} is named twice, and would be overwritten. Use another name.")


def check_writable(path: PathLike) -> None:
    """Refuse, before the work, a file that could not be written after it."""
    named = Path(path)
    if not named.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {named.parent}.")
    if named.exists() and not named.is_file():
        return
    try:
        (draft := _beside(named.resolve())).open("xb").close()
        draft.unlink()
    except OSError as error:
        raise ValueError(
            f"Cannot write {path}: its folder takes no new file ({error.strerror}). Use another."
        ) from None
    if os.access(named, os.W_OK):
        try:
            named.open("r+b").close()
        except PermissionError:  # as Excel locks a file on Windows
            raise ValueError(
                f"Cannot write {path}: another program has it open. Close it."
            ) from None


@contextmanager
def write_whole(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of ``path`` only if the block ends without an error.

    It replaces nothing but an earlier result of its own kind: see ``replacing``.
    """
    named = Path(path)
    if named.exists() and not named.is_file():  # a pipe or a device cannot be replaced
        with named.open("wb") as stream:
            yield stream
        return
    target, draft = named.resolve(), _beside(named.resolve())
    with nullcontext(current_run()) if _run.get() else write_together() as run:
        holder = _holders.get(target, run)
        updates = any(own and other.resolve() == target for other, own in holder.outputs.items())
        run.cleanup.callback(draft.unlink, missing_ok=True)
        with _blaming(named, draft), draft.open("xb") as stream:
            replacing.keep_private(draft, target, holder.inputs)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        kind = replacing.kind_of(draft, named.suffix)
        if target not in _holders:
            run.cleanup.enter_context(_locked(named, run, kind == replacing.MODEL))
        replacing.check_replaceable(named, kind, updates=updates or run.updates)
        run.drafts.append((draft, target))


@contextmanager
def write_together(updates: bool = False) -> Iterator[Run]:
    """A run: files written in this block take their places at its end, and only if it ends well.

    A run within another is on its own. One that ``updates`` has read every file that it writes.
    """
    run = Run(updates)
    token = _run.set(run)
    try:
        with run.cleanup:
            yield run
            _put_in_place(run.drafts, run.cleanup)
    finally:
        _run.reset(token)


@contextmanager
def _locked(path: Path, run: Run, is_model: bool) -> Iterator[None]:
    """Changes to a model take turns. Any other file has one writer, and the second is refused."""
    from filelock import FileLock, Timeout

    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name[:100]}.lock"))
    for seconds in (0, MODEL_PATIENCE)[: 1 + is_model]:
        if seconds:
            progress("Waiting for another run to finish with %s", path)
        with suppress(Timeout):
            lock.acquire(seconds)
            break
    else:
        raise ValueError(f"Another run of nearwise is writing {path}. Let it end, or stop it.")
    _holders[target] = run
    try:
        yield
    finally:
        del _holders[target]
        with suppress(OSError):  # filelock sees that a waiter's file is gone, and takes a new one
            Path(lock.lock_file).unlink()
        lock.release()


def _put_in_place(drafts: Drafts, cleanup: ExitStack) -> None:
    """If one file cannot be replaced, those before it are put back as they were."""
    olds = [_beside(target) for _, target in drafts]
    try:
        for (draft, target), old in zip(drafts, olds, strict=True):
            cleanup.callback(old.unlink, missing_ok=True)
            with _blaming(target, draft, old):
                if target.exists() and draft != drafts[-1][0]:
                    _keep(target, old)
                draft.replace(target)
    except BaseException:
        if drafts[-1][0].exists():  # or else all are in place, and Ctrl-C came too late
            for (draft, target), old in reversed(list(zip(drafts, olds, strict=True))):
                if not draft.exists():
                    old.replace(target) if old.exists() else target.unlink()
        raise


@contextmanager
def _blaming(path: Path, *temporary: Path) -> Iterator[None]:
    """Let an error about a temporary file, or about none, name the file that the user knows."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, *map(str, temporary)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


def _keep(file: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(file)
    except OSError:  # FAT and some network drives have no links
        shutil.copy2(file, copy)


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
