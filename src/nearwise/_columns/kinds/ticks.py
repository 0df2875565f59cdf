"""A set of options or codes in one cell: a flag for each, or for the commonest and then a score."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
from scipy import sparse

from nearwise._columns.kinds.base import REMOVED, ColumnEncoder, column_kind, ridge_scores
from nearwise._columns.parsing.column import Column
from nearwise._columns.parsing.text import fold
from nearwise._columns.parsing.ticks import MAX_OPTIONS, options_in, separators_of
from nearwise._supervision.cross_fitting import CrossFit
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array, Matrix

_MOST_RARE = 20_000


@column_kind
@dataclass
class TicksEncoder(ColumnEncoder):
    kind, noun, reads_as = "ticks", "sets of options or codes", "category"

    options: Annotated[list[str], "options"]  # with a flag
    separators: Annotated[str, "separators"]
    is_complete: Annotated[bool, "is_complete"] = True  # whether any other is a surprise
    # Those that count in the scores only.
    rare: Annotated[list[str], "rare"] = field(default_factory=list)
    # Of the options and then the rare ones, in each score of the target; and last its intercept.
    weights: Annotated[Array | None, "weights: float[_, _]"] = None

    @classmethod
    def claims(cls, column: Column) -> bool:
        return not column.are_levels and separators_of(sorted(column.labels)) is not None

    @classmethod
    def fit(cls, column: Column) -> Self:
        marks = separators_of(sorted(column.labels)) or ","
        options, n_repeated = _counted(column, marks)
        if len(options) <= MAX_OPTIONS:
            return cls(sorted(options, key=_key), marks)
        commonest = options[: min(MAX_OPTIONS, n_repeated)]
        return cls(sorted(commonest, key=_key), marks, is_complete=False)

    @property
    def learns_from_target(self) -> bool:
        return not self.is_complete and self.weights is None

    def supervised(self, column: Column, cross_fit: CrossFit) -> tuple[Self, Array] | None:
        options, n_repeated = _counted(column, self.separators)
        rare = options[len(self.options) : min(_MOST_RARE, n_repeated)]
        new = replace(self, rare=rare)
        sets = new.sets_of(column.labels)
        scale = np.float32(np.sqrt(sets.shape[0] / max(1, sets.nnz)))  # to about unit length
        if (found := ridge_scores(sets * scale, column.codes, cross_fit)) is None:
            return None
        weights, origin, crossed = found
        return replace(new, weights=np.vstack([weights * scale, -origin])), crossed

    def names(self, name: str) -> list[str]:
        scores = range(0 if self.weights is None else self.weights.shape[1])
        return [f"{name}={one}" for one in self.options] + [f"{name} score {at}" for at in scores]

    @property
    def n_flags(self) -> int:
        return len(self.options)

    def unknown(self, column: Column) -> list[str]:
        return [label for label in column.labels if self._unseen(label)] if self.is_complete else []

    def write(self, out: Array, column: Column) -> None:
        if unseen := {option for label in self.unknown(column) for option in self._unseen(label)}:
            warn(
                f"Column {column.name!r} holds the option {listing(sorted(unseen))}, not seen in "
                "training: read as not ticked."
            )
        sets, codes, width = self.sets_of([*column.labels, ""]), column.codes, len(self.options)
        out[:, :width] = (sets[:, :width] if self.rare else sets).toarray()[codes]
        if self.weights is not None:
            scores = sets @ self.weights[:-1] + self.weights[-1]
            out[:, width:] = scores[codes] * (codes >= 0)[:, None]

    @property
    def is_worded(self) -> bool:
        return bool(self.rare)

    def restricted(self, rows: Array, labels: list[str] | None) -> Self:
        width = len(self.options)
        used = np.ones(len(self._places), bool)
        if labels is not None:
            used = self.sets_of(labels).sum(axis=0) > 0
        used[:width] = rows[:, :width].any(axis=0)
        every = enumerate(self.options + self.rare)
        names = [name if used[at] else REMOVED.format(at) for at, name in every]
        weights = None if self.weights is None else self.weights * np.append(used, True)[:, None]
        return replace(self, options=names[:width], rare=names[width:], weights=weights)

    def describe(self) -> list[dict[str, Any]] | None:
        flags = [{"one": one, "separators": self.separators, "fill": 0.0} for one in self.options]
        return flags if self.weights is None else None

    @cached_property
    def _places(self) -> dict[str, int]:
        return {_key(option): at for at, option in enumerate(self.options + self.rare)}

    def _unseen(self, label: str) -> list[str]:
        return [one for one in options_in(label, self.separators) if _key(one) not in self._places]

    def sets_of(self, labels: list[str]) -> Matrix:
        """Which of the known options each label holds: sparse, (n_labels, n_options + n_rare)."""
        keys = (map(_key, options_in(label, self.separators)) for label in labels)
        sets = [sorted({self._places[key] for key in own if key in self._places}) for own in keys]
        places, starts = [at for own in sets for at in own], np.cumsum([0, *map(len, sets)])
        shape = len(labels), len(self._places)
        return sparse.csr_array((np.ones(len(places), np.float32), places, starts), shape)


def _counted(column: Column, marks: str) -> tuple[list[str], int]:
    """Every option, the commonest first, and how many of them are in two rows or more."""
    counts, spellings = Counter[str](), dict[str, str]()
    for label, count in zip(column.labels, column.counts.tolist(), strict=True):
        for option in options_in(label, marks):
            counts[key := _key(option)] += count
            spellings[key] = min(spellings.get(key, option), option)
    keys = sorted(counts, key=lambda key: (-counts[key], key))
    return [spellings[key] for key in keys], sum(count > 1 for count in counts.values())


@lru_cache(2**16)
def _key(option: str) -> str:
    """Whatever its case and spacing. The codes 428 and 428.0 stay apart."""
    return option if option.endswith(".0") else fold(option)
