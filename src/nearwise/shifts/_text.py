"""Structure and shift files: their text, their names, and faults in a batch of them."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path

from nearwise._io.atomic import PathLike
from nearwise._utils.messages import warn

MAX_BYTES = 2**28


def read_text(path: PathLike) -> str:
    """The file's text. These formats are ASCII outside remarks, so any byte is let through."""
    opener = gzip.open if Path(path).suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as stream:
            content = stream.read(MAX_BYTES + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged ({error}). Fetch it again.") from None
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} holds over {MAX_BYTES >> 20} MB. Keep fewer models or chains.")
    return content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def stem(path: PathLike) -> str:
    """The file's name without its format's endings: ``1abc.pdb.gz`` gives ``1abc``."""
    name = re.sub(r"(\.corr|\.pdbresno|\.gz)+$", "", Path(path).name, flags=re.IGNORECASE)
    return Path(name).stem


def files_in(folder: PathLike, pattern: re.Pattern[str], what: str) -> list[Path]:
    """The folder's files whose names match, in order."""
    paths = sorted(
        path
        for path in Path(folder).iterdir()
        if path.is_file() and pattern.search(path.name) and not path.name.startswith(".")
    )
    if not paths:
        raise ValueError(f"{folder} holds no {what}.")
    return paths


class Skipped(dict[str, str]):
    """The files of a batch that could not be used, each with the reason."""

    @contextmanager
    def on_error(self, path: PathLike) -> Iterator[None]:
        """Note a fault of this file, and go on."""
        try:
            yield
        except OSError as error:
            self[str(path)] = f"{error.filename or path}: {error.strerror}."
        except ValueError as error:
            self[str(path)] = str(error)

    def require(self, results: Sized) -> None:
        """With no result the first fault is an error. Otherwise each is a warning."""
        reasons = list(self.values())
        for reason in reasons if len(results) else reasons[1:]:
            warn(f"Skipped: {reason}")
        if not len(results):
            raise ValueError(reasons[0])
