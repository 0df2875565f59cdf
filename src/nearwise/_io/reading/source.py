"""Opening a table by what it holds, whatever it is called."""

import bz2
import codecs
import gzip
import io
import lzma
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearwise._io.atomic import PathLike
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.columnar import parquet_blocks
from nearwise._io.reading.delimited import delimited_blocks
from nearwise._io.reading.layout import tidy
from nearwise._io.reading.stata import stata_block
from nearwise._io.reading.workbook import sheet_block
from nearwise._utils.messages import either

_FORMATS = {
    b"PAR1": "parquet",
    b"\x93NUMPY": "array",
    b"PK\x03\x04": "workbook",
    b"\xd0\xcf\x11\xe0": "workbook",
    b"\x1f\x8b": "gzip",
    b"\xfd7zXZ": "xz",
    b"BZh9": "bzip2",
    b"<stata_d": "stata",
    **{bytes([version, order, 1]): "stata" for version in range(102, 116) for order in (1, 2)},
}
_UNPACKERS: dict[str, Any] = {"gzip": gzip.open, "xz": lzma.open, "bzip2": bz2.open}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass
class Source:
    """A table's file, which can be read more than once."""

    path: Path
    name: str  # in messages
    format: str
    sheet: str | int | None
    encoding: str | None
    whole: bool  # whether all of it is to be held in memory

    def blocks(self) -> Iterator[Block]:
        """The rows of data, from the top."""
        if self.format == "parquet":
            yield from parquet_blocks(self.path, self.name, self.whole)
        elif self.format == "stata":
            yield stata_block(self.path, self.name)
        elif self.format == "workbook":
            yield from tidy([(sheet_block(self.path, self.name, self.sheet), True)], self.name)
        else:
            yield from self._text_blocks()

    def _text_blocks(self) -> Iterator[Block]:
        try:
            if self.whole:
                limits.check_whole(self.path.stat().st_size, self.name)
            sample = self._scan()
            self.encoding = self.encoding or (_encoding_of(sample) if sample else "utf_8")
            with io.TextIOWrapper(self._open(), self.encoding) as stream:
                yield from tidy(delimited_blocks(stream, self.name), self.name)
        except UnicodeError:
            raise ValueError(
                f"{self.name} is not {self.encoding} text. Save it as UTF-8 CSV, Excel or Parquet, "
                f"or name its encoding with {either('encoding=', '--encoding')}."
            ) from None
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
            raise ValueError(f"{self.name} is damaged or cut short. Copy it again.") from None

    def _open(self) -> Any:
        return _UNPACKERS.get(self.format, open)(self.path, "rb")

    def _scan(self) -> bytes:
        """Check the unpacked size before memory is spent, and find lines that are not ASCII."""
        sample, size, packed = b"", 0, self.path.stat().st_size
        with self._open() as stream:
            while not (sample and self.format == "text") and (piece := stream.read(2**20)):
                if not sample and not piece.isascii():
                    sample = piece if b"\0" in piece[:64] else piece + stream.readline(2**20)
                size += len(piece)
                limits.check_packing(size, packed, self.name)
                limits.check_whole(size if self.whole else 0, self.name)
        return sample


def _encoding_of(sample: bytes) -> str:
    from charset_normalizer import from_bytes

    # Its ranking is made for prose, and prefers cp1252 to good UTF-8 in tables. So ours is used.
    found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    return min((match.encoding for match in found), key=_ENCODINGS.index, default="utf_8")


@contextmanager
def open_source(
    path: PathLike, sheet: str | int | None, encoding: str | None, whole: bool
) -> Iterator[Source]:
    """The table at ``path``. Standard input ("-") and pipes are first copied to disk."""
    try:
        codecs.lookup(encoding or "utf_8")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    name, file = str(path), Path(path).expanduser()
    if file.is_dir():
        raise ValueError(f"{name} is a folder. Name one table.")
    if name != "-" and file.is_file():
        yield Source(file, name, _format(file), sheet, encoding, whole)
        return
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table")
        with copy.open("wb") as out:
            if name == "-":
                name = "Standard input"
                shutil.copyfileobj(sys.stdin.buffer, out)
            else:
                with file.open("rb") as stream:
                    shutil.copyfileobj(stream, out)
        yield Source(copy, name, _format(copy), sheet, encoding, whole)


def _format(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(8)
    return next((name for mark, name in _FORMATS.items() if start.startswith(mark)), "text")
