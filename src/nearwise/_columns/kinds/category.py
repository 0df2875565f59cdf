"""Categories: a 0/1 flag for each common level, and a rank where they are ordered or many."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.kinds.base import REMOVED, ColumnEncoder, column_kind
from nearwise._columns.parsing.column import Column
from nearwise._columns.parsing.text import FLAGS, MAX_LEVELS, fold, meaning
from nearwise._math.linalg import reciprocal
from nearwise._supervision.cross_fitting import SPARED, CrossFit
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array

_FLAGS_OF_MANY = 32
_MOST_MEANS = 16  # classes whose share in each level is a column


@column_kind
@dataclass
class CategoryEncoder(ColumnEncoder):
    """The flags, then any rank, then any means of the target."""

    kind, noun, reads_as = "category", "categories", "category"

    levels: Annotated[list[str], "levels"]  # with a flag, in an order that no order of rows changes
    is_complete: Annotated[bool, "is_complete"]  # whether a level that is not known is a surprise
    # Every level, in its declared order or the commonest first. Any other ranks as ``no_rank``.
    ranked: Annotated[list[str], "ranked"] = field(default_factory=list)
    no_rank: Annotated[float, "no_rank"] = 0.0
    means: Annotated[Array | None, "means: float[_, _]"] = None  # for each rank, and for none

    @classmethod
    def fit(cls, column: Column) -> Self:
        levels = sorted(sorted(column.labels), key=fold)
        if column.order is not None and len(column.order) > 2:
            ranks = np.array(Levels(column.order).find(column.labels))
            middle = np.median(ranks[column.codes[~column.gaps]])
            return cls([], True, list(column.order), float(middle))
        if len(levels) <= MAX_LEVELS:
            return cls(levels, True)
        counts = dict(zip(column.labels, column.counts.tolist(), strict=True))
        ranked = sorted(levels, key=lambda level: -counts[level])
        return cls(sorted(ranked[:_FLAGS_OF_MANY], key=fold), False, ranked, float(len(ranked)))

    def supervised(self, column: Column, cross_fit: CrossFit) -> tuple[Self, Array] | None:
        if cross_fit.targets.shape[1] > _MOST_MEANS:
            return None
        ranks = self._ranks(column).astype(np.intp)
        score, smoothing = cross_fit.level_signal(ranks)
        if score < 3:
            return None
        sums = cross_fit.level_sums(ranks, len(self.ranked) + 1)
        means = (sums[:, 1:] / (sums[:, :1] + smoothing)).astype(np.float32)
        crossed = cross_fit.without(SPARED).level_means(ranks, len(means), smoothing)[1]
        means[-1] = 0
        return replace(self, means=means), crossed * (ranks < len(self.ranked))[:, None]

    @property
    def learns_from_target(self) -> bool:
        return self.has_many and self.means is None

    @property
    def has_many(self) -> bool:
        return bool(self.levels and self.ranked)

    @property
    def n_flags(self) -> int:
        """Of two categories, one flag tells both."""
        return len(self.levels) - (len(self.levels) == 2)

    def names(self, name: str) -> list[str]:
        flags = [f"{name}={level}" for level in self.levels[len(self.levels) == 2 :]]
        means = range(0 if self.means is None else self.means.shape[1])
        return [
            *flags,
            *[f"{name} rank"] * bool(self.ranked),
            *(f"{name} mean {at}" for at in means),
        ]

    def levels_of(self, width: int) -> Array:
        places = np.arange(width)[:, None]
        return 1.0 * (places == self.n_flags) if self.ranked else places + 1.0

    @property
    def choices(self) -> list[str]:
        levels = enumerate(self.ranked or self.levels)
        return [level for at, level in levels if level != REMOVED.format(at)]

    def unknown(self, column: Column) -> list[str]:
        if not self.is_complete:  # among many levels, new ones are to be expected
            return []
        places = (self._levels if self.levels else self._ranked).find(column.labels)
        return [label for label, place in zip(column.labels, places, strict=True) if place < 0]

    def write(self, out: Array, column: Column) -> None:
        if unseen := self.unknown(column):
            warn(
                f"Column {column.name!r} holds {listing(unseen)}, not seen in training: read as "
                "no category."
            )
        ranks = self._ranks(column) if self.ranked else np.empty(0)
        if self.has_many:  # by rank, or the rare 250.00 would pass for the common 250.0 respelled
            place = self._flag_of_rank[ranks.astype(np.intp)]
        else:
            place = np.array([*self._levels.find(column.labels), -1])[column.codes]
        if len(self.levels) == 2:
            out[:, 0] = np.where(place < 0, 0.5, place)  # no nearer to one than to the other
        elif self.levels:
            rows = np.flatnonzero(place >= 0)
            out[rows, place[rows]] = 1
        if self.ranked:
            out[:, self.n_flags] = ranks
        if self.means is not None:
            out[:, self.n_flags + 1 :] = self.means[ranks.astype(np.intp)]

    def write_cell(self, out: Array, cell: Any) -> bool:
        label = str(cell) if isinstance(cell, str | int | np.integer | np.bool_) else ""
        place, rank = self._levels.places.get(label), self._ranked.places.get(label)
        if place is not None:
            out[0 if len(self.levels) == 2 else place] = place if len(self.levels) == 2 else 1
        if rank is not None:
            out[self.n_flags :] = (rank, *(() if self.means is None else self.means[rank]))
        return place is not None or rank is not None

    def labels_of(self, rows: Array) -> Array:
        """The level that each of these encoded rows stands for, or None."""
        if self.ranked:
            names, places = self.ranked, rows[:, self.n_flags]
        elif len(self.levels) == 2:
            names, places = self.levels, np.where(rows[:, 0] == 0.5, -1, rows[:, 0])
        else:
            names, flags = self.levels, rows[:, : self.n_flags]
            places = np.where(flags.any(axis=1), flags.argmax(axis=1), -1)
        return np.array([*names, None], dtype=object)[places.astype(np.intp)]

    def restricted(self, rows: Array, labels: list[str] | None) -> Self:
        """With no name or mean for the other levels. A declared order is nobody's cell."""
        if not self.levels:
            return self
        every, used = self.ranked or self.levels, set(self.labels_of(rows))
        names = {
            name: name if name in used else REMOVED.format(at) for at, name in enumerate(every)
        }
        levels, ranked = ([names[name] for name in own] for own in (self.levels, self.ranked))
        is_used = np.array([*(name in used for name in every), False])[:, None]
        means = None if self.means is None else np.where(is_used, self.means, 0)
        return replace(self, levels=levels, ranked=ranked, means=means)

    def scales(self, spreads: Array) -> Array:
        """How common a level is says nothing of which rows are alike."""
        scales = reciprocal(spreads)
        if self.has_many:
            scales[self.n_flags] = 0
        return scales

    def describe(self) -> list[dict[str, Any]]:
        if len(self.levels) == 2:
            return [{"one": self.levels[1], "zero": self.levels[0], "fill": 0.5}]
        tables = [(range(len(self.ranked)), self.no_rank)] if self.ranked else []
        tables += [(own[:-1], 0.0) for own in ([] if self.means is None else self.means.T.tolist())]
        return [
            *({"one": level, "fill": 0.0} for level in self.levels),
            *(
                {"type": "lookup", "values": dict(zip(self.ranked, own, strict=True)), "fill": fill}
                for own, fill in tables
            ),
        ]

    def _ranks(self, column: Column) -> Array:
        ranks = np.array([*self._ranked.find(column.labels), -1])[column.codes]
        return np.where(ranks < 0, self.no_rank, ranks)

    @cached_property
    def _flag_of_rank(self) -> Array:
        """-1 for a level with no flag, and last for no rank."""
        return np.array([*(self._levels.places.get(level, -1) for level in self.ranked), -1])

    @cached_property
    def _levels(self) -> "Levels":
        return Levels(self.levels)

    @cached_property
    def _ranked(self) -> "Levels":
        return Levels(self.ranked)


class Levels:
    """Finds labels among the levels: as they are spelled or, failing that, more loosely."""

    def __init__(self, levels: list[str]) -> None:
        self.places = {level: place for place, level in enumerate(levels)}

    def find(self, labels: list[str]) -> list[int]:
        """Each label's position among the levels, or -1."""
        return [
            self.places[label] if label in self.places else self._loosely(label) for label in labels
        ]

    def _loosely(self, label: str) -> int:
        folded, loose = self._keys
        return folded.get(fold(label), loose.get(meaning(label), -1))

    @cached_property
    def _keys(self) -> tuple[dict[str, int], dict[float | str, int]]:
        folded: dict[str, int] = {}
        loose: dict[float | str, int] = {}
        for level, place in self.places.items():
            folded[fold(level)] = -1 if fold(level) in folded else place
            loose[meaning(level)] = -1 if meaning(level) in loose else place
        # Where two levels are yes and no, any other spelling of those finds them.
        flags = [key for key in folded if key in FLAGS]
        of_digit = {FLAGS[key]: folded[key] for key in flags}
        if len(flags) == len(of_digit) == 2 and not {"2", "-1", "m"} & folded.keys():
            folded = {word: of_digit[digit] for word, digit in FLAGS.items()} | folded
        return folded, loose
