"""Opening a table by what it holds, whatever it is called."""

import codecs
import io
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from nearwise._io.atomic import PathLike
from nearwise._io.reading import formats, images, limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.columnar import arrow_blocks, folder_blocks, parquet_blocks
from nearwise._io.reading.delimited import delimited_blocks
from nearwise._io.reading.layout import tidy
from nearwise._io.reading.records import json_block
from nearwise._io.reading.stata import stata_block
from nearwise._io.reading.workbook import sheet_block
from nearwise._utils.messages import either

_COLUMNAR = {"parquet": parquet_blocks, "arrow": arrow_blocks, "folder": folder_blocks}
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_PIECE_BYTES = 2**20


@dataclass
class Source:
    """A table's file, which can be read more than once."""

    path: Path
    name: str  # in messages
    sheet: str | int | None
    encoding: str | None
    whole: bool  # whether all of it is to be held in memory
    format: str = "folder"
    packing: str | None = None
    is_copy: bool = False  # whether the file is ours, and goes when the reading ends

    @property
    def folder(self) -> Path:
        """Where the paths in its cells start."""
        if self.format == "images" and self.path.is_dir():
            return self.path.absolute()
        return (Path(self.name) if self.is_copy else self.path).absolute().parent

    def blocks(self, types: Mapping[str, str] = {}) -> Iterator[Block]:
        """The rows of data, from the top. ``types`` are those of the columns that are declared."""
        if self.format in _COLUMNAR:
            yield from _COLUMNAR[self.format](self.path, self.name, self.whole)
        elif self.format == "images":
            yield images.image_block(self.path, self.name, types)
        elif self.format == "stata":
            yield stata_block(self.path, self.name, types)
        elif self.format == "workbook":
            yield from tidy([sheet_block(self.path, self.name, self.sheet)], self.name)
        else:
            yield from self._text_blocks()

    def identify(self) -> None:
        """Set the packing and the format."""
        if images.is_of_images(self.path):
            self.format = "images"
        if self.format == "images" or self.path.is_dir():
            return
        with self.path.open("rb") as stream:
            self.format = formats.format_of(stream.read(formats.HEAD_BYTES), self.name)
        self.packing = None
        with formats.damage_explained(self.name):
            if self.format == "zip" and formats.is_workbook(self.path):
                self.format = "workbook"
            elif self.format in formats.PACKINGS:
                self.packing = self.format
                with formats.unpacked(self.path, self.packing, self.name) as stream:
                    self.format = formats.format_of(stream.read(formats.HEAD_BYTES), self.name)

    def pieces(self) -> Iterator[bytes]:
        """The unpacked bytes, whose size is checked before memory or disk is spent on them."""
        size, packed = 0, self.path.stat().st_size
        with (
            formats.damage_explained(self.name),
            formats.unpacked(self.path, self.packing, self.name) as stream,
        ):
            while piece := stream.read(_PIECE_BYTES) + stream.readline(_PIECE_BYTES):
                size += len(piece)
                limits.check_packing(size, packed, self.name)
                self._check_size(size)
                yield piece

    def _check_size(self, size: int) -> None:
        if self.format == "json":
            limits.check_json(size, self.name)
        elif self.whole:
            limits.check_whole(size, self.name)

    def _text_blocks(self) -> Iterator[Block]:
        self._check_size(self.path.stat().st_size)
        sample = b""  # the first lines that are not ASCII
        for piece in self.pieces():
            sample = sample or (b"" if piece.isascii() else piece)
            if sample and not self.packing:
                break
        self.encoding = self.encoding or _encoding_of(sample)
        try:
            with formats.unpacked(self.path, self.packing, self.name) as raw:
                stream = io.TextIOWrapper(raw, self.encoding)
                if self.format == "json":
                    yield json_block(stream, self.name)
                else:
                    yield from tidy(delimited_blocks(stream, self.name), self.name)
        except UnicodeError:
            raise ValueError(
                f"{self.name} is not {self.encoding} text. Save it as UTF-8 CSV, Excel or Parquet, "
                f"or name its encoding with {either('encoding=', '--encoding')}."
            ) from None


def _encoding_of(sample: bytes) -> str:
    if not sample:
        return "utf_8"
    from charset_normalizer import from_bytes

    # Its ranking is made for prose, and prefers cp1252 to good UTF-8 in tables. So ours is used.
    sample = sample[:_PIECE_BYTES] if b"\0" in sample[:64] else sample
    found = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100, preemptive_behaviour=False)
    return min((match.encoding for match in found), key=_ENCODINGS.index, default="utf_8")


@contextmanager
def open_source(
    path: PathLike, sheet: str | int | None, encoding: str | None, whole: bool
) -> Iterator[Source]:
    """The table at ``path``.

    Standard input ("-"), pipes, and packed files that are not text are first copied to disk.
    """
    try:
        codecs.lookup(encoding or "utf_8")
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Try utf-8 or cp1252.") from None
    piped = str(path) == "-"
    name = "Standard input" if piped else str(path)
    source = Source(Path(path).expanduser(), name, sheet, encoding, whole)
    with ExitStack() as stack:

        def copy(pieces: Iterable[bytes]) -> None:
            target = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
            with target.open("wb") as out:
                out.writelines(pieces)
            source.path, source.is_copy = target, True

        if piped or not (source.path.is_file() or source.path.is_dir()):
            stream = sys.stdin.buffer if piped else stack.enter_context(source.path.open("rb"))
            copy(iter(lambda: stream.read(_PIECE_BYTES), b""))
        source.identify()
        if source.packing and source.format not in ("text", "json"):
            copy(source.pieces())
            source.identify()
            if source.packing:
                raise ValueError(f"{name} is packed twice. Unpack it first.")
        yield source
