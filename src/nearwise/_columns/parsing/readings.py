"""Text that reads as numbers or dates, in one way or in two."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nearwise._columns.parsing.text import BLANK_PATTERN, Text, distinct, matches
from nearwise._utils.types import Array

Where: TypeAlias = Callable[[int], str]  # a row's position -> its name in a message: "line 7"


@dataclass(frozen=True)
class Readings:
    """A column's values under each of two conventions, such as decimal point and decimal comma."""

    text: Text
    values: dict[str, Array]  # convention -> (n_rows,), NaN where a cell cannot be read that way
    strays: Array  # positions of the cells that are neither gaps nor readable
    distinct: Text | None = None  # the cells, once each, unless all are as programs write them

    def evidence(self) -> set[str]:
        """The conventions that some cell cannot do without."""
        (one, first), (two, second) = self.values.items()
        if first is second:
            return set()
        lean = np.isnan(second).astype(np.int8) - np.isnan(first)
        return {name for name, side in ((one, 1), (two, -1)) if (lean == side).any()}

    def ambiguous(self) -> Array:
        """Positions of the cells whose value depends on the convention."""
        first, second = self.values.values()
        return np.flatnonzero((first < second) | (first > second))

    def under(self, convention: str | None) -> Array:
        """The values. A cell that only the other convention can read is read that way."""
        first, second = self.values.values()
        if first is second:
            return first
        if convention is not None and self.values.get(convention) is second:
            first, second = second, first
        return np.where(np.isnan(first), second, first)

    def cell(self, position: int) -> str:
        """A cell, quoted for a message."""
        return repr(self.text[int(position)].as_py()[:60])

    def shown(self, positions: Array, where: Where) -> str:
        """The first few of these cells with their places, for a message."""
        rest = f" and {len(positions) - 3} more" if len(positions) > 3 else ""
        return ", ".join(f"{self.cell(row)} in {where(row)}" for row in positions[:3]) + rest


def read_distinct(text: Text, parse: Callable[[Text], dict[str, Array]]) -> Readings:
    """Readings from a parser that sees each distinct cell once."""
    codes, cells = distinct(text)
    values = parse(cells)
    stray = np.isnan(list(values.values())).all(axis=0)
    if stray.any():
        stray &= ~matches(cells, BLANK_PATTERN)
    return Readings(
        text,
        {name: np.append(column, np.nan)[codes] for name, column in values.items()},
        np.flatnonzero(np.append(stray, False)[codes]),
        cells,
    )


def only(conventions: set[str]) -> str | None:
    """The convention that the evidence points to, if it points to just one."""
    return next(iter(conventions)) if len(conventions) == 1 else None
