"""Paths of images: each file's shades, colours and edges, or its embedding."""

from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.image_features import WIDTH
from nearwise._columns.image_files import Palette, are_images, described, locate, version_of
from nearwise._columns.kinds.base import ColumnEncoder, column_kind
from nearwise._columns.parsing.column import Column
from nearwise._columns.pretrained import PretrainedImages
from nearwise._utils.messages import counted, is_quiet, listing, warn
from nearwise._utils.types import Array


@column_kind
@dataclass
class ImageEncoder(ColumnEncoder):
    """A gap, or a file that cannot be read, is the mean image."""

    kind, noun, reads_as = "image", "images", "category"
    may_be_wild = False

    pretrained: Annotated[PretrainedImages | None, "pretrained"]
    fill: Annotated[Array, "fill: float[_]"]
    shades: Annotated[tuple[float, float], "shades"] = (0, 1)  # black and white in deep pictures

    @classmethod
    def claims(cls, column: Column) -> bool:
        return not column.is_declared and are_images(column.labels, column.folder)

    @classmethod
    def fit_with(cls, column: Column, options: dict[str, Any]) -> Self:
        name = options.get("pretrained")
        pretrained = None if name is None else PretrainedImages.find(name)
        blank = np.zeros(WIDTH if pretrained is None else len(pretrained.probe), np.float32)
        new = cls(pretrained, blank, astuple(Palette.of(locate(column.labels, column.folder))))
        found = [own for own in new._read(column) if own is not None]
        return replace(new, fill=sum(found, blank) / max(1, len(found)))

    @property
    def paint(self) -> Callable[[Any], Any]:
        """What puts each picture in colour."""
        return Palette(*self.shades)

    def names(self, name: str) -> list[str]:
        return [f"{name}[{index}]" for index in range(len(self.fill))]

    def unknown(self, column: Column) -> list[str]:
        found = self._read(column)
        return [label for label, own in zip(column.labels, found, strict=True) if own is None]

    def write(self, out: Array, column: Column) -> None:
        found = self._read(column)
        if any(own is None for own in found):
            lost = self.unknown(column)
            warn(
                f"Column {column.name!r} names {counted(len(lost), 'file')} that cannot be read: "
                f"{listing(lost)}. Each is taken as an average image."
            )
        every = [self.fill if own is None else own for own in (*found, None)]
        out[:] = np.array(every)[column.codes]

    def scales(self, spreads: Array) -> Array:
        """Its columns share a unit, and together count as a few columns of numbers do."""
        return np.full(len(spreads), 2 / (np.linalg.norm(spreads) or np.inf))

    def _read(self, column: Column) -> list[Array | None]:
        """The numbers of each of the column's distinct files."""
        paths = locate(column.labels, column.folder)
        if self.pretrained is None:
            found = described(paths, self.paint)
        else:
            found = self.pretrained.embed([(own, version_of(own), self.paint) for own in paths])
        if found and all(own is None for own in found) and not is_quiet():
            raise ValueError(
                f"Column {column.name!r} names no image that can be read, such as {paths[0]}. A "
                "path starts at the table's folder, or else at the working folder."
            )
        return found
