"""Categories as 0/1 columns."""

import numpy as np

from nearwise._columns.parsing.column import Column
from nearwise._columns.parsing.text import fold, meaning
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array

MAX_LEVELS = 128  # of one column; rarer ones share the row of zeros
MAX_CATEGORIES = 200_000  # of all columns together


def choose_levels(column: Column, name: str) -> list[str]:
    """The categories that get a column: the commonest, in an order that no row order changes."""
    levels = sorted(sorted(column.labels), key=fold)
    if len(levels) <= MAX_LEVELS:
        return levels
    codes = column.values[~np.isnan(column.values)].astype(np.intp)
    counts = dict(zip(column.labels, np.bincount(codes).tolist(), strict=True))
    warn(
        f"Column {name!r} has {len(levels):,} categories. The {MAX_LEVELS} commonest are told "
        "apart, and the rest count as one."
    )
    return sorted(sorted(levels, key=lambda level: -counts[level])[:MAX_LEVELS], key=fold)


def flagged_levels(levels: list[str]) -> list[str]:
    """Of two categories, one flag tells both."""
    return levels[1:] if len(levels) == 2 else levels


def write_flags(out: Array, column: Column, levels: list[str], name: str) -> Array:
    """Set the flags in ``out``, (n_rows, n_flags) of zeros, and return which rows are gaps."""
    places = _places(column.labels, levels)
    unseen = [label for label, place in zip(column.labels, places, strict=True) if place < 0]
    if unseen and len(levels) < MAX_LEVELS:
        warn(f"Column {name!r} holds {listing(unseen)}, not seen in training: read as no category.")
    gaps = np.isnan(column.values)
    place = np.array([*places, -1])[np.where(gaps, -1, column.values).astype(np.intp)]
    if len(levels) == 2:
        out[:, 0] = np.where(place < 0, 0.5, place)  # no nearer to one than to the other
    else:
        rows = np.flatnonzero(place >= 0)
        out[rows, place[rows]] = 1
    return gaps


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
