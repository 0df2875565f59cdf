"""Writing a file, or several, whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]
Drafts = list[tuple[Path, Path]]  # each finished draft, and the file that it is to become

_waiting: ContextVar[Drafts | None] = ContextVar("waiting", default=None)


@contextmanager
def write_whole(path: PathLike) -> Iterator[BinaryIO]:
    """A binary file that takes the place of ``path`` only if the block ends without an error."""
    named = Path(path)
    if named.exists() and not named.is_file():  # a pipe or a device cannot be replaced
        with named.open("wb") as stream:
            yield stream
        return
    target = named.resolve()
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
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
        for draft, target in drafts:
            draft.replace(target)
    finally:
        _waiting.reset(token)
        for draft, _ in drafts:
            draft.unlink(missing_ok=True)
