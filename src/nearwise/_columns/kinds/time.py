"""Times of day, on a line and on a circle, so that 23:50 lies beside 00:10."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.kinds.base import ColumnEncoder, column_kind
from nearwise._columns.parsing.column import Column
from nearwise._utils.types import Array

_PARTS = ("fraction", "sine", "cosine")


@column_kind
@dataclass
class TimeEncoder(ColumnEncoder):
    kind, noun, reads_as = "time", "times of day", "time"

    fill: Annotated[float, "fill"]  # a fraction of a day

    @classmethod
    def fit(cls, column: Column) -> Self:
        # A time that occurs: halfway between the two middle ones of a night shift is noon.
        return cls(float(np.quantile(column.values[~column.gaps], 0.5, method="lower")))

    def names(self, name: str) -> list[str]:
        return [name, f"{name} sine", f"{name} cosine"]

    def write(self, out: Array, column: Column) -> None:
        out[:] = _parts(np.where(column.gaps, self.fill, column.values))

    def describe(self) -> list[dict[str, Any]]:
        fills = _parts(np.array([self.fill]))[0].tolist()
        return [{"part": part, "fill": fill} for part, fill in zip(_PARTS, fills, strict=True)]


def _parts(fractions: Array) -> Array:
    angles = 2 * np.pi * fractions
    return np.column_stack([fractions, np.sin(angles), np.cos(angles)])
