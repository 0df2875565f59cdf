"""Finding and decoding image files, as cameras and scanners write them."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.image_features import SIDE, describe
from nearwise._columns.parsing.column import IMAGE_FOLDER
from nearwise._columns.parsing.text import are_image_names, spelled
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array

MAX_PIXELS = 80_000_000
# Pillow knows others, such as EPS, which it reads by running another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "AVIF")
_SURVEYED, _MOST_REMEMBERED = 50, 50_000


class UnreadableImage(ValueError):
    """A file that is missing, cut short, or no image."""


@dataclass(frozen=True)
class Palette:
    """Puts a picture of any mode in RGB, given the values that are black and white in deep ones."""

    black: float = 0
    white: float = 2**16 - 1

    def __call__(self, image: Any) -> Any:
        from PIL import Image

        if (values := deep_values(image)) is not None:
            values = (values - self.black) * (255 / (self.white - self.black or 1))
            image = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
        if image.has_transparency_data:  # the ground is white, and darker as the drawing is whiter
            image = image.convert("RGBA")
            grey, alpha = np.moveaxis(np.asarray(image.convert("LA")), 2, 0)
            shade = round(255 * (1 - alpha[grey > 230].sum() / max(1, alpha.sum())))
            image = Image.alpha_composite(Image.new("RGBA", image.size, (shade,) * 3), image)
        return image.convert("RGB")

    @classmethod
    def of(cls, paths: Sequence[Path]) -> "Palette":
        """One scale for all these files. A scanner seldom fills its 16 bits."""
        ranges = run_threads(lambda path: _range_of(path, version_of(path)), paths, None)
        ends = [end for own in ranges for end in own]
        return cls(min(ends), max(ends)) if ends else cls()


FULL_RANGE = Palette()


def deep_values(image: Any) -> Array | None:
    """The pixels of a picture that has more than 8 bits to each."""
    is_deep = image.mode.startswith(("I", "F"))
    return np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0) if is_deep else None


def locate(cells: Sequence[str], folder: str | None) -> list[Path]:
    """The files that cells name. Relative paths start at ``folder``, or else the working folder."""
    if os.sep == "/":  # the table may have been written on Windows
        cells = [c.replace("\\", "/") if "\\" in c and not _is_file(Path(c)) else c for c in cells]
    paths = [Path(os.path.expanduser(cell)) for cell in cells]  # noqa: PTH111  (it never raises)
    sample = paths[:: len(paths) // _SURVEYED + 1]
    # One start for the whole column: two folders may well hold different files of one name.
    starts = [*([Path(folder)] if folder else []), Path.cwd()]
    start = max(starts, key=lambda own: sum(_is_file(own / path) for path in sample))
    return [start / path for path in paths]


def are_images(labels: list[str], folder: str | None) -> bool:
    """Whether a column's distinct cells name images, and many of the files are there."""
    if not are_image_names(labels):
        return False
    sample = locate(labels[:: len(labels) // _SURVEYED + 1], folder)
    return 4 * sum(map(_is_file, sample)) >= len(sample)


def holds_image_names(cells: pd.Series) -> bool:
    """Whether a column begins with names of images. It is quick on any table."""
    if cells.dtype.kind != "O":
        return False
    first = cells.iloc[:1000].dropna().iloc[:_SURVEYED].to_numpy(object)
    return are_image_names([str(own) if isinstance(own, str | Path) else "" for own in first])


def named_images(table: pd.DataFrame) -> list[Any]:
    """The labels of the columns that begin with names of images."""
    texts = table.columns[[dtype.kind == "O" for dtype in table.dtypes]]
    return [name for name in texts if holds_image_names(table[name])]


def image_columns(table: Any) -> dict[str, Array]:
    """For each column of images, by its name: each row's file, or None for a gap."""
    found = {}
    for name in named_images(table) if isinstance(table, pd.DataFrame) else ():
        (codes, labels), folder = spelled(table[name]), table.attrs.get(IMAGE_FOLDER)
        if are_images(labels, folder):
            found[str(name)] = np.array([*locate(labels, folder), None], dtype=object)[codes]
    return found


def open_image(path: Path, side: int, paint: Callable[[Any], Any]) -> Any:
    """What ``paint`` makes of the upright picture. A JPEG is decoded as small as ``side`` lets."""
    from PIL import Image, ImageOps

    if not _is_file(path):
        raise UnreadableImage(f"{path} is not there.")
    Image.init()
    try:
        with Image.open(path, formats=[own for own in _FORMATS if own in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (side, side))
            image.load()
            with suppress(Exception):  # a malformed tag, which fails once the picture is turned
                ImageOps.exif_transpose(image, in_place=True)
            return paint(image)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(
            f"{path} has over {MAX_PIXELS:,} pixels, which is the limit. Scale it down, or move it."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UnreadableImage(f"{path} cannot be read as an image.") from error


def described(
    paths: Sequence[Path], paint: Callable[[Any], Any] = FULL_RANGE
) -> list[Array | None]:
    """Each file's features, or None if it cannot be read."""
    return run_threads(lambda path: _described(path, version_of(path), paint), paths, None)


def version_of(path: Path) -> tuple[int, ...] | None:
    """What changes when a file does."""
    if not _is_file(path):
        return None
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def thumbnail(path: Path | None, side: int, *, enlarge: bool = False) -> bytes | None:
    """A JPEG that fits a square of ``side`` pixels and has no metadata, or None."""
    from PIL import ImageOps

    if path is None:
        return None
    try:
        image = open_image(path, side, Palette.of([path]))
    except ValueError:
        return None
    if enlarge and max(image.size) < side:
        image = ImageOps.contain(image, (side, side))
    image.thumbnail((side, side))
    image.info.clear()
    image.save(packed := io.BytesIO(), "JPEG", quality=88)
    return packed.getvalue()


@lru_cache(_MOST_REMEMBERED)  # the reader, the fit and each held-out fit all ask
def _described(path: Path, _version: object, paint: Callable[[Any], Any]) -> Array | None:
    try:
        image = open_image(path, 2 * SIDE, paint)
    except UnreadableImage:
        return None
    return describe(np.asarray(image.resize((SIDE, SIDE), reducing_gap=3)))


@lru_cache(_MOST_REMEMBERED)
def _range_of(path: Path, _version: object) -> tuple[float, ...]:
    with suppress(UnreadableImage):
        if path.suffix.lower() in (".jpg", ".jpeg"):  # spares the commonest a second decoding
            return ()
        if (values := open_image(path, SIDE, deep_values)) is not None:
            return float(values.min()), float(values.max())
    return ()


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's raises on a cell too long to be a name)
