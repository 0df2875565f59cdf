"""Categories, as 0/1 flags."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.kinds.base import ColumnEncoder, column_kind
from nearwise._columns.parsing.column import Column
from nearwise._columns.parsing.text import fold, meaning
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array

MAX_LEVELS = 128  # of one column; rarer ones share the row of zeros


@column_kind
@dataclass
class CategoryEncoder(ColumnEncoder):
    kind, noun, reads_as, is_indicator = "category", "categories", "category", True

    levels: Annotated[list[str], "levels"]  # in an order that no order of the rows changes
    is_complete: Annotated[bool, "is_complete"]  # whether they are all that training had

    @classmethod
    def fit(cls, column: Column) -> Self:
        levels = sorted(sorted(column.labels), key=fold)
        if len(levels) <= MAX_LEVELS:
            return cls(levels, True)
        codes = column.values[~column.gaps].astype(np.intp)
        counts = dict(zip(column.labels, np.bincount(codes).tolist(), strict=True))
        warn(
            f"Column {column.name!r} has {len(levels):,} categories. The {MAX_LEVELS} commonest "
            "are told apart, and the rest count as one."
        )
        commonest = sorted(levels, key=lambda level: -counts[level])[:MAX_LEVELS]
        return cls(sorted(commonest, key=fold), False)

    def names(self, name: str) -> list[str]:
        """Of two categories, one flag tells both."""
        return [f"{name}={level}" for level in self.levels[len(self.levels) == 2 :]]

    def write(self, out: Array, column: Column) -> None:
        places = _places(column.labels, self.levels)
        unseen = [label for label, place in zip(column.labels, places, strict=True) if place < 0]
        if unseen and self.is_complete:
            warn(
                f"Column {column.name!r} holds {listing(unseen)}, not seen in training: read as "
                "no category."
            )
        place = np.array([*places, -1])[np.where(column.gaps, -1, column.values).astype(np.intp)]
        if len(self.levels) == 2:
            out[:, 0] = np.where(place < 0, 0.5, place)  # no nearer to one than to the other
        else:
            rows = np.flatnonzero(place >= 0)
            out[rows, place[rows]] = 1

    def describe(self) -> list[dict[str, Any]]:
        if len(self.levels) == 2:
            return [{"one": self.levels[1], "zero": self.levels[0], "fill": 0.5}]
        return [{"one": level, "fill": 0.0} for level in self.levels]


def _places(labels: list[str], levels: list[str]) -> list[int]:
    """Each label's position among the levels, or -1."""
    places = {level: place for place, level in enumerate(levels)}
    if all(label in places for label in labels):
        return [places[label] for label in labels]
    folded: dict[str, int] = {}
    loose: dict[float | str, int] = {}
    for level, place in places.items():
        folded[fold(level)] = -1 if fold(level) in folded else place
        loose[meaning(level)] = -1 if meaning(level) in loose else place
    return [
        places.get(label, folded.get(fold(label), loose.get(meaning(label), -1)))
        for label in labels
    ]
