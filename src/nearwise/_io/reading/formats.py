"""Telling a file's packing and format by its first bytes, whatever it is called."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

import pyarrow as pa

from nearwise._utils.messages import listing

# zipfile raises RuntimeError for a password, and for a version or a compression that it lacks.
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
HEAD_BYTES = 4096

_MARKS = {
    "gzip": rb"\x1f\x8b",
    "xz": rb"\xfd7zXZ",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "zip": rb"PK\x03\x04",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "array": rb"\x93NUMPY",
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1\0\0",
    "stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01",
    "json": rb'(\xef\xbb\xbf)?\s*+((#|//|```).*+\s*+)*+(\[\s*)?\{\s*"',
    "a SAS file": rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}LIB",
    "an SPSS file": rb"\$FL[23]@",
    "an R data file": rb"(RD[AX][23]\n)?X\n\0\0\0",
    "an SQLite database": rb"SQLite format 3\0",
    "a tar archive": rb"(?s).{257}ustar[\0 ]",
}
_OPENERS: dict[str, Any] = {
    "gzip": gzip.open,
    "xz": lzma.open,
    "bzip2": bz2.open,
    "zstd": lambda path: io.BufferedReader(pa.input_stream(path, compression="zstd")),
}
PACKINGS = (*_OPENERS, "zip")
_WORKBOOK_PART = r"(?i)xl[/\\]|content\.xml"
_NO_TABLE = r"(?i)(.*/)?(\.|__MACOSX|read_?me|licen[cs]e)|.*(/|\.(md|pdf|docx?|html?|names))$"


def format_of(start: bytes, name: str) -> str:
    """What a file with these first bytes holds. One that we know and cannot read is refused."""
    found = next((form for form, mark in _MARKS.items() if re.match(mark, start)), "text")
    if " " in found:
        raise ValueError(f"{name} is {found}. Save the table as CSV, Parquet or Stata's .dta.")
    is_text = not re.search(rb"[\0-\x08\x0e-\x1f]", start)
    has_line = len(start) == HEAD_BYTES or re.search(rb"[\r\n]", start)
    return "text" if found == "parquet" and is_text and has_line else found  # PAR1 is a gene


@contextmanager
def damage_explained(name: str, *more: type[BaseException]) -> Iterator[None]:
    """Make one clear refusal of what a damaged archive raises, and of ``more`` kinds of error."""
    try:
        yield
    except BaseException as error:
        # Rust's panics, as on a date far beyond the calendar, have no class that can be imported.
        is_panic = type(error).__name__ == "PanicException"
        if not (is_panic or isinstance(error, (*_DAMAGE, UnicodeError, *more))):
            raise
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise ValueError(
            f"{name} is damaged, cut short or has a password ({reason}). Copy or save it again."
        ) from None


def is_workbook(path: Path) -> bool:
    """Whether a zip archive is Excel's or OpenDocument's."""
    with zipfile.ZipFile(path) as archive:
        return any(re.match(_WORKBOOK_PART, part) for part in archive.namelist())


@contextmanager
def unpacked(path: Path, packing: str | None, name: str) -> Iterator[Any]:
    """The table's bytes, as a stream."""
    if packing != "zip":
        with _OPENERS[packing](path) if packing else path.open("rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        tables = [part for part in archive.namelist() if not re.match(_NO_TABLE, part)]
        if len(tables) != 1:
            held = listing(PurePosixPath(table).name for table in tables) or "no table"
            raise ValueError(f"{name} is a zip archive of {held}. Unpack it, and name one table.")
        with archive.open(tables[0]) as stream:
            yield stream
