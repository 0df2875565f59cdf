"""A table's cells as flat arrays for the compiled comparison, and how common each value is."""

from copy import copy
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._matching.records.fields import Field
from nearwise._matching.records.nicknames import NICKNAMES
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import map_rows, run_threads
from nearwise._utils.types import Array

DAMAGED = "The model's records are damaged. Copy the file again, or fit again."
_CLOSE = 0.05  # of a column's spread
_UNSEEN_ENTITIES = 200  # a small table is taken for a sample, so that its values can be rare


class Rarity(NamedTuple):
    """The probability that another entity's cell has each value, and each word of each value."""

    values: Array
    words: Array


class Groups(NamedTuple):
    """Sets of rows: set i is ``rows[starts[i]:starts[i + 1]]``."""

    starts: Array
    rows: Array

    @classmethod
    def of(cls, labels: Array) -> "Groups":
        """With n rows, set i holds the rows labelled i, and set n + i holds row i alone."""
        n_rows = len(labels)
        starts = np.append(0, np.bincount(labels, minlength=n_rows).cumsum())
        alone = np.arange(n_rows)
        rows = np.sort(labels.astype(np.int64) << 32 | alone) & 2**32 - 1
        return cls(np.append(starts, n_rows + 1 + alone), np.append(rows, alone))

    def draw(self, sets: Array, rng: Any) -> Array:
        """A random row of each of these sets."""
        return np.asarray(self.rows[rng.integers(self.starts[sets], self.starts[sets + 1])])


class Cells:
    """The fields' values are numbered together. Cells ``like`` others take their spreads."""

    def __init__(self, fields: list[Field], like: "Cells | None" = None) -> None:
        self.fields, self.n_rows = fields, len(fields[0].codes)
        self.edges = np.cumsum([0, *(len(field.texts) for field in fields)])
        texts = np.concatenate([field.texts for field in fields])
        self.text, self.starts, self.first, words, self.keys = split_words(texts)
        if len(self.keys) != len(texts):  # compiled code trusts this, and it may be from a file
            raise ValueError(DAMAGED)
        self.spellings, self.words = words, formal(words)
        self.numbers = np.concatenate([field.numbers for field in fields])
        codes = np.column_stack(
            [field.codes + at for field, at in zip(fields, self.edges, strict=False)]
        )
        self.codes = np.where((np.diff(self.first) > 0)[codes], codes, -1).astype(np.int32)
        self.spreads: Array = like.spreads if like else np.array([own.spread for own in fields])

    def take(self, rows: Array) -> "Cells":
        """These rows, with the same values."""
        taken = copy(self)
        taken.codes, taken.n_rows = self.codes[rows], len(rows)
        taken.fields = [replace(field, codes=field.codes[rows]) for field in self.fields]
        return taken

    @cached_property
    def value_keys(self) -> Array:
        """A key for each value that tells its field too."""
        fields = np.repeat(np.arange(len(self.fields), dtype=np.uint64), np.diff(self.edges))
        return np.asarray(self.keys + fields)

    @cached_property
    def word_keys(self) -> Array:
        """The same for each word of each value."""
        return np.asarray(
            self.spellings + np.repeat(self.value_keys - self.keys, np.diff(self.first))
        )

    @cached_property
    def word_numbers(self) -> Array:
        return np.asarray(pd.factorize(self.word_keys)[0])

    def rarity(self, labels: Array, n_jobs: int | None) -> Rarity:
        """Each entity counts once, however many rows it has, and one of a pair is left out."""
        counted = run_threads(partial(self._count, labels), range(len(self.fields)), n_jobs)
        holders, totals = map(np.concatenate, zip(*counted, strict=True))
        sizes, own = np.diff(self.first), self.word_numbers
        held = np.bincount(own, np.repeat(holders, sizes))[own]
        words = np.minimum(np.maximum(held - 0.5, 0.5) / np.repeat(totals, sizes), 0.999)
        values = np.maximum(holders - 0.5, 0.5) / totals
        # "John Smith" is common even if the table has only one.
        logs = np.diff(np.append(0, np.log(words).cumsum())[self.first])
        values = np.maximum(values, np.exp(logs) * (sizes > 1) * np.isnan(self.numbers))
        return Rarity(values.astype(np.float32), words.astype(np.float32))

    def rarity_in(self, old: "Cells", rarity: Rarity) -> Rarity:
        """As another table has it. What that table lacks is as rare as its rarer values are."""
        each = zip(old.lookup, (self.value_keys, self.word_keys), rarity, strict=True)
        unseen, found = np.float32(0.5 / (old.n_rows + _UNSEEN_ENTITIES)), []
        for (known, places), keys, shares in each:
            at = known.get_indexer(keys)
            found.append(np.where(at < 0, unseen, shares[places[at]]))
        return Rarity(*found)

    @cached_property
    def lookup(self) -> list[tuple[pd.Index, Array]]:
        """The distinct keys of values and of words, and where each stands."""
        each = (np.unique(keys, return_index=True) for keys in (self.value_keys, self.word_keys))
        return [(pd.Index(keys), places) for keys, places in each]

    def compare(
        self, rarity: Rarity, odds: Array, groups: Groups, pairs: Array, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Levels and likelihood ratios of pairs of groups, as ``kernels.compare_groups`` has it."""
        arrays = self.codes, self.text, self.starts, self.first, self.words, self.keys
        cells = *arrays, self.numbers, _CLOSE * self.spreads
        given = cells, tuple(rarity), odds, bool((odds < 1).any()), tuple(groups)
        return over_pairs(partial(_compare, given), pairs, n_jobs)

    def _count(self, labels: Array, at: int) -> tuple[Array, Array]:
        """For each of a field's values: how many entities hold it, and out of how many."""
        known, n_values = self.codes[:, at] >= 0, len(self.fields[at].texts)
        held = sorted_once(
            self.fields[at].codes[known].astype(np.int64) * self.n_rows + labels[known]
        )
        holders = np.bincount(held // self.n_rows, None, n_values)
        unseen = _UNSEEN_ENTITIES * (holders == 1).sum() / max(1, holders.sum())
        return holders, np.full(n_values, np.count_nonzero(np.bincount(labels[known])) + unseen + 1)


def sorted_once(keys: Array) -> Array:
    """As ``np.unique``, whose hashing is several times slower than a sort."""
    keys = np.sort(keys)
    return np.asarray(keys[np.r_[True, keys[1:] != keys[:-1]][: len(keys)]])


def split_words(texts: Any) -> tuple[Array, ...]:
    """See ``kernels.split_words``."""
    from nearwise._matching.records import kernels

    return tuple(kernels.split_words(np.frombuffer("\n".join([*texts, ""]).encode(), np.uint8)))


def formal(words: Array) -> Array:
    """These keys, with each nickname's replaced by that of its name."""
    names, keys = _nicknames()
    return np.where((found := names.get_indexer(words)) < 0, words, keys[found])


@cache
def _nicknames() -> tuple[pd.Index, Array]:
    *_, first, keys, _ = split_words([" ".join(group) for group in NICKNAMES])
    return pd.Index(keys), np.repeat(keys[first[:-1]], np.diff(first))


def over_pairs(function: Any, ends: Array, n_jobs: int | None, step: int = 2**15) -> Any:
    """``function(ends)`` by blocks, on threads or on the workers of joblib's backend."""
    return map_rows(partial(_by_blocks, function, step, n_jobs), ends, n_jobs)


def _by_blocks(function: Any, step: int, n_jobs: int | None, ends: Array) -> Any:
    blocks = slices(max(1, len(ends)), min(step, max(4096, len(ends) // 4 + 1)))
    parts = run_threads(lambda block: function(ends[block]), blocks, n_jobs)
    if isinstance(parts[0], tuple):
        return tuple(np.concatenate(part) for part in zip(*parts, strict=True))
    return np.concatenate(parts)


def _compare(given: Any, pairs: Array) -> tuple[Array, Array]:
    from nearwise._matching.records import kernels

    shape = len(pairs), len(given[2])
    out = np.full(shape, kernels.GAP, np.int8), np.empty(shape, np.float32)
    kernels.compare_groups(*given, np.array(pairs, np.int64, order="C"), out)
    return out
