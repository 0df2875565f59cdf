"""Finding and decoding image files, as cameras and scanners write them."""

import io
import os
from collections.abc import Sequence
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
    first = cells.iloc[:1000].dropna().iloc[:_SURVEYED].tolist()
    return are_image_names([str(own) if isinstance(own, str | Path) else "" for own in first])


def image_paths(cells: pd.Series) -> Array | None:
    """Each row's file, or None for a gap: (n_rows,). None if the column is not of images."""
    if not holds_image_names(cells):
        return None
    (codes, labels), folder = spelled(cells), cells.attrs.get(IMAGE_FOLDER)
    if not are_images(labels, folder):
        return None
    return np.array([*locate(labels, folder), None], dtype=object)[codes]


def image_columns(table: Any) -> dict[str, Array]:
    """``image_paths`` of each column of images, by its name."""
    if not isinstance(table, pd.DataFrame):
        return {}
    texts = table.columns[[dtype.kind == "O" for dtype in table.dtypes]]
    found = {str(name): image_paths(table[name]) for name in texts}
    return {name: paths for name, paths in found.items() if paths is not None}


def open_image(path: Path, side: int) -> Any:
    """The picture in RGB, upright. A JPEG is decoded no larger than ``side`` pixels need."""
    from PIL import Image, ImageOps

    if not _is_file(path):
        raise UnreadableImage(f"{path} is not there.")
    Image.init()
    try:
        with Image.open(path, formats=[own for own in _FORMATS if own in Image.OPEN]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (side, side))
            return _in_colour(ImageOps.exif_transpose(image))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise ValueError(
            f"{path} has over {MAX_PIXELS:,} pixels, which is the limit. Scale it down, or move it."
        ) from None
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UnreadableImage(f"{path} cannot be read as an image.") from error


def described(paths: Sequence[Path]) -> list[Array | None]:
    """Each file's features, or None if it cannot be read."""
    return run_threads(lambda path: _described(path, version_of(path)), paths, None)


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
        image = open_image(path, side)
    except ValueError:
        return None
    if enlarge and max(image.size) < side:
        image = ImageOps.contain(image, (side, side))
    image.thumbnail((side, side))
    image.info.clear()
    image.save(packed := io.BytesIO(), "JPEG", quality=88)
    return packed.getvalue()


@lru_cache(_MOST_REMEMBERED)  # the reader, the fit and each held-out fit all ask
def _described(path: Path, _version: object) -> Array | None:
    try:
        image = open_image(path, 2 * SIDE)
    except UnreadableImage:
        return None
    return describe(np.asarray(image.resize((SIDE, SIDE), reducing_gap=3)))


def _in_colour(image: Any) -> Any:
    from PIL import Image

    if image.mode.startswith(("I", "F")):  # a scanner seldom fills its 16 bits, and RGB would clip
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        values = (values - values.min()) * (255 / (np.ptp(values) or 1))
        image = Image.fromarray(values.round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  (Path's raises on a cell too long to be a name)
