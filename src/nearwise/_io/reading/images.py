"""A folder of images, or one image, as a table: each file's path, and its subfolder."""

import os
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path, PurePosixPath

import pyarrow as pa

from nearwise._columns.image_files import described
from nearwise._columns.parsing.text import IMAGE_NAME, PADDING
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import natural_order
from nearwise._utils.messages import counted, listing, progress, warn

PATH, SUBFOLDER = "path", "folder"  # the table's columns
MAX_IMAGES = 1_000_000
_SLOW_COUNT, _MOST_NAMED = 1000, 20
_CLUTTER = re.compile(r"(?i)\.|__MACOSX$|thumbs\.db$|desktop\.ini$")  # what file managers leave


def is_of_images(path: Path) -> bool:
    """Whether it is an image, or a folder that holds some and is no Parquet table."""
    if not path.is_dir():
        return bool(IMAGE_NAME.search(path.name)) and path.is_file()
    names = (name for name in _files(path) if IMAGE_NAME.search(name) or name.endswith(".parquet"))
    return not next(names, ".parquet").endswith(".parquet")


def image_block(path: Path, name: str, types: Mapping[str, str]) -> Block:
    """The images in the order of their paths, 2.jpg before 10.jpg. Others are named and skipped."""
    folder, every = (path, _listed(path, name)) if path.is_dir() else (path.parent, [path.name])
    named = [own for own in every if IMAGE_NAME.search(own) and _can_be_a_cell(own)]
    if len(named) > _SLOW_COUNT:
        progress(f"Reading {len(named):,} images")
    found = described([folder.absolute() / own for own in named])
    kept = [own for own, features in zip(named, found, strict=True) if features is not None]
    if not kept:
        raise ValueError(
            f"{name} holds no image that can be read. Save them as JPEG, PNG, WebP or TIFF."
        )
    if skipped := sorted({*every} - {*kept}):
        warn(
            f"{name}: skipped {counted(len(skipped), 'file')} that cannot be read as an image: "
            f"{listing(skipped, _MOST_NAMED)}."
        )
    column = next((own for own in types if types[own] == "image"), PATH)  # as a model knows them
    columns = {column: pa.array(kept, pa.string())}
    if any("/" in own for own in kept):
        parents = [str(PurePosixPath(own).parent) if "/" in own else None for own in kept]
        columns.setdefault(SUBFOLDER, pa.array(parents, pa.string()))
    return Block(list(columns), list(columns.values()), kept.__getitem__)


def _listed(folder: Path, name: str) -> list[str]:
    if len(files := list(islice(_files(folder), MAX_IMAGES + 1))) > MAX_IMAGES:
        raise ValueError(f"{name} holds over {MAX_IMAGES:,} files, the limit. Name a subfolder.")
    return sorted(files, key=natural_order)


def _files(folder: Path) -> Iterator[str]:
    """Links to folders are followed, but not round in a circle."""
    for root, inner, files in os.walk(folder, followlinks=True):
        here = Path(root).relative_to(folder)
        above = {(folder / step).resolve() for step in (here, *here.parents)}
        inner[:] = [
            step
            for step in sorted(inner)
            if not _CLUTTER.match(step) and Path(root, step).resolve() not in above
        ]
        files.sort(key=lambda file: not IMAGE_NAME.search(file))
        yield from ((here / file).as_posix() for file in files if not _CLUTTER.match(file))


def _can_be_a_cell(name: str) -> bool:
    """A cell is trimmed, and is Unicode, which the bytes of a file's name need not be."""
    return name == name.strip(PADDING) and not re.search(r"[\ud800-\udfff]", name)
