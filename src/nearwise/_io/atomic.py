"""Writing a file, or several, whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
Drafts = list[tuple[Path, Path]]  # each finished draft, and the file that it is to become

_waiting: ContextVar[Drafts | None] = ContextVar("waiting", default=None)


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
    """A binary file that takes the place of ``path`` only if the block ends without an error."""
    named = Path(path)
    if named.exists() and not named.is_file():  # a pipe or a device cannot be replaced
        with named.open("wb") as stream:
            yield stream
        return
    target = named.resolve()
    draft = _beside(target)
    waiting = _waiting.get()
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if waiting is None:
            draft.replace(target)
        else:
            waiting.append((draft, target))
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(named)) from None
        raise
    finally:
        if (draft, target) not in (waiting or ()):
            draft.unlink(missing_ok=True)


@contextmanager
def write_together(wait: bool = True) -> Iterator[Drafts]:
    """Files written in this block take their places at its end, and only if it ends well.

    ``wait=False`` suspends that, for an inner block that reads what it writes.
    """
    drafts: Drafts = []
    token = _waiting.set(drafts if wait else None)
    try:
        yield drafts
        _put_in_place(drafts)
    finally:
        _waiting.reset(token)
        for draft, _ in drafts:
            draft.unlink(missing_ok=True)


def _put_in_place(drafts: Drafts) -> None:
    """If one file cannot be replaced, those before it are put back as they were."""
    olds = [_beside(target) for _, target in drafts]
    try:
        for at, (draft, target) in enumerate(drafts):
            if target.exists() and at + 1 < len(drafts):
                _keep(target, olds[at])
            draft.replace(target)
    except BaseException as error:
        if drafts[-1][0].exists():  # or else all are in place, and Ctrl-C came too late
            for (done, changed), old in reversed(list(zip(drafts, olds, strict=True))):
                if not done.exists():
                    old.replace(changed) if old.exists() else changed.unlink()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, error.strerror, str(target)) from None
        raise
    finally:
        for old in olds:
            with suppress(OSError):
                old.unlink()


def _keep(file: Path, copy: Path) -> None:
    try:
        copy.hardlink_to(file)
    except OSError:  # FAT and some network drives have no links
        shutil.copy2(file, copy)


def _beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
