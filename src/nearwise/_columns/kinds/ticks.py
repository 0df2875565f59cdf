"""Several options ticked in one cell, as a 0/1 flag for each option."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.kinds.base import ColumnEncoder, column_kind
from nearwise._columns.parsing.column import Column
from nearwise._columns.parsing.text import fold
from nearwise._columns.parsing.ticks import options_in, separators_of
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array


@column_kind
@dataclass
class TicksEncoder(ColumnEncoder):
    kind, noun, reads_as, is_indicator = "ticks", "ticked options", "category", True

    options: Annotated[list[str], "options"]
    separators: Annotated[str, "separators"]

    @classmethod
    def claims(cls, column: Column) -> bool:
        return not column.is_declared and separators_of(sorted(column.labels)) is not None

    @classmethod
    def fit(cls, column: Column) -> Self:
        marks = separators_of(sorted(column.labels)) or ","
        spellings = sorted({part for label in column.labels for part in options_in(label, marks)})
        options = {fold(spelling): spelling for spelling in reversed(spellings)}
        return cls([options[key] for key in sorted(options)], marks)

    def names(self, name: str) -> list[str]:
        return [f"{name}={option}" for option in self.options]

    def write(self, out: Array, column: Column) -> None:
        places = {fold(option): place for place, option in enumerate(self.options)}
        flags, unseen = np.zeros((len(column.labels) + 1, len(places)), bool), set()
        for code, label in enumerate(column.labels):
            for option in options_in(label, self.separators):
                if fold(option) in places:
                    flags[code, places[fold(option)]] = True
                else:
                    unseen.add(option)
        if unseen:
            warn(
                f"Column {column.name!r} holds the option {listing(sorted(unseen))}, not seen in "
                "training: read as not ticked."
            )
        out[:] = flags[np.where(column.gaps, -1, column.values).astype(np.intp)]

    def describe(self) -> list[dict[str, Any]]:
        return [{"one": one, "separators": self.separators, "fill": 0.0} for one in self.options]
