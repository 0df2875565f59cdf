"""Text that reads as numbers or dates, in one way or in two."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from nearwise._columns.parsing.text import BLANK_PATTERN, Text, distinct, matches
from nearwise._utils.messages import row_name
from nearwise._utils.types import Array

Where: TypeAlias = Callable[[int], str]  # a row's position -> its name in a message: "line 7"
no_rows = partial(np.empty, 0, np.intp)


@dataclass(frozen=True)
class Readings:
    """A column's values under each of two conventions, such as decimal point and decimal comma."""

    text: Text
    values: dict[str, Array]  # convention -> (n_rows,), NaN where a cell cannot be read that way
    strays: Array = field(default_factory=no_rows)  # the cells that are neither gaps nor readable
    distinct: Text = None  # the cells, once each, unless all are as programs write them
    codes: Array | None = None  # each row's position among those, or -1
    offsets: Array | None = None  # of dates: the local clock less UTC, in microseconds
    where: Where = row_name

    @property
    def n_read(self) -> int:
        """How many cells have a value under either convention."""
        return int(np.count_nonzero(~np.isnan(self.under(None))))

    def each(self, of_cells: Callable[[Text], Array], gap: Any) -> Array:
        """What a function gives for each row's cell, or ``gap`` where the cell is a plain one."""
        if self.distinct is None:
            return np.full(len(self.text), gap)
        return np.asarray(np.append(of_cells(self.distinct), gap)[self.codes])

    def mapped(self, change: Callable[[Array], Array]) -> Self:
        """With the values changed under both conventions."""
        return replace(self, values={way: change(own) for way, own in self.values.items()})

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

    def shown(self, positions: Array) -> str:
        """The first few of these cells with their places, for a message."""
        rest = f" and {len(positions) - 3} more" if len(positions) > 3 else ""
        cells = (f"{self.text[row].as_py()[:60]!r} in {self.where(row)}" for row in positions[:3])
        return ", ".join(cells) + rest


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
        codes,
    )


def rows_of(cells: pd.Series) -> Where:
    """Names a frame's rows by their labels."""
    return lambda position: row_name(cells.index[position])


def only(conventions: Collection[str]) -> str | None:
    """The convention that the evidence points to, if it points to just one."""
    return next(iter(conventions)) if len(conventions) == 1 else None
