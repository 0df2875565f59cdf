"""Candidates: for each row, the few that share its rarest keys, at a bounded cost a row.

This is blocking without rules to write. A row's keys are its values, its rarest words and all
pairs of those: among a million people "john" and "smith" are common, and the two together are not.
"""

from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._matching.records.cells import Cells, over_pairs, sorted_once
from nearwise._matching.records.meanings import Meanings
from nearwise._matching.records.tokens import trigrams
from nearwise._supervision.pairs import pair_keys
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array

_PAIRED = 7  # words of a row
_MOST_WITH_TRIGRAMS = 20_000  # rows, unless they have little else to go by
_FEWEST_PAIRS = 600_000  # that are compared, if so many are found
_MOST_HOLDERS = 5000  # of a key that links clusters
_SPELLED = 120  # characters of a cell that give trigrams
_FACTOR, _LOW = np.uint64(0xD6E8FEB86659FD93), np.uint64(2**32 - 1)


def mixed(keys: Array) -> Array:
    """64-bit keys, scrambled."""
    keys = (keys ^ (keys >> 32)) * _FACTOR
    keys = (keys ^ (keys >> 32)) * _FACTOR
    return np.asarray(keys ^ (keys >> 32))


def copy_keys(cells: Cells, fields: Any = slice(None)) -> Array:
    """A key for each row, which those share that are copies in these fields."""
    keys = np.append(mixed(cells.value_keys), np.uint64(0))
    return mixed(keys[cells.codes[:, fields]].sum(axis=1))


class RecordIndex:
    """Which rows hold each key. ``sides`` has a number for each row: rows of one are not paired."""

    def __init__(self, cells: Cells, meanings: Meanings, sides: Array, n_jobs: int | None) -> None:
        self.sides, self.n_jobs, n_rows = sides.astype(np.int32), n_jobs, cells.n_rows
        self.window, self.count = np.clip(
            [2e7 // n_rows, 5e6 // n_rows], [24, 5], [400, 12]
        ).astype(int)
        uses = np.bincount(cells.codes[cells.codes >= 0], minlength=len(cells.keys))
        numbers, words = pd.factorize(cells.words)
        self.words = pd.Index(words)
        self.uses = np.append(np.bincount(numbers, np.repeat(uses, np.diff(cells.first))), 0)
        variety = np.diff(cells.edges) + n_rows * meanings.names
        self.paired = np.argsort(-variety, kind="stable")[: _PAIRED + 1]
        few = n_rows <= _MOST_WITH_TRIGRAMS or len(cells.fields) < 3
        self.has_trigrams = few or meanings.has_titles
        packed = self._keys(cells, 2)
        keys = (packed >> 32).astype(np.uint32)
        self.holders = packed.astype(np.uint32).view(np.int32)
        self.starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True]).astype(np.int32)
        self.keys = keys[self.starts[:-1]]
        shape = len(self.keys), n_rows
        held = sparse.csr_array((np.ones(len(keys), bool), self.holders, self.starts), shape)
        self.shared = held[np.diff(self.starts) > 1]
        self.own = self.shared.T.tocsr()
        self.lengths = np.bincount(self.holders, minlength=n_rows).astype(np.float32) ** 0.3 + 1e-3

    def candidates(self) -> Array:
        """Pairs worth comparing, each once: (n_pairs, 2)."""
        rows = np.arange(len(self.sides))
        return self._search(self.own, self.shared, rows, self.sides, self.lengths)

    def between(self, labels: Array) -> Array:
        """More pairs, between clusters so large that their rows have found only one another."""
        sizes = np.bincount(labels, minlength=len(labels))
        if not len(large := np.flatnonzero(sizes >= self.count)):
            return np.empty((0, 2), np.int32)
        rows = np.flatnonzero(sizes[labels] >= self.count)
        keys = sorted_once(self.own[rows].indices)
        held = self.shared[keys[np.diff(self.shared.indptr)[keys] <= _MOST_HOLDERS]]
        held = sparse.csr_array(
            (held.data, labels[held.indices].astype(np.int32), held.indptr), held.shape
        )
        held.sum_duplicates()
        alone = np.arange(len(labels), dtype=np.int32)
        lengths = (sizes**0.3 + 1e-3).astype(np.float32)
        return self._search(held.T.tocsr(), held, large, alone, lengths)

    def nearest(self, new: Cells, sides: Array) -> Array:
        """Pairs of a new row and a candidate of it here: (n_pairs, 2)."""
        packed = self._keys(new, 1)
        places = np.searchsorted(self.keys, (packed >> 32).astype(np.uint32))
        known = self.keys[np.minimum(places, len(self.keys) - 1)] == packed >> 32
        cells = np.ones(known.sum(), bool), ((packed & _LOW)[known].astype(int), places[known])
        asked = sparse.csr_array(cells, (new.n_rows, len(self.keys)))
        index = self.starts, self.holders, self.sides, self.lengths
        ask = partial(_ask, asked, index, np.full(new.n_rows, -1), sides, self.window, self.count)
        found = over_pairs(ask, np.arange(new.n_rows), self.n_jobs)[0]
        return np.column_stack([np.nonzero(found >= 0)[0], found[found >= 0]])

    def _search(self, own: Any, held: Any, rows: Array, sides: Array, lengths: Array) -> Array:
        index = (
            held.indptr.astype(np.int32),
            held.indices.astype(np.int32, copy=False),
            sides,
            lengths,
        )
        ask = partial(_ask, own, index, np.arange(len(sides)), sides, self.window, self.count)
        found, scores = over_pairs(ask, rows, self.n_jobs)
        if (spared := found.size - max(_FEWEST_PAIRS, 2 * len(rows))) > 0:  # but not a row's best
            shares = scores / lengths[rows, None]
            found[:, 1:][shares[:, 1:] < np.partition(shares.ravel(), spared)[spared]] = -1
        ends = np.column_stack([rows[np.nonzero(found >= 0)[0]], found[found >= 0]])
        keys = sorted_once(pair_keys(ends, len(sides)))
        return np.column_stack(np.divmod(keys, len(sides))).astype(np.int32)

    def _keys(self, cells: Cells, fewest: int) -> Array:
        """Each row's keys once, sorted: 32 bits of the key, and then the row's number."""
        # A word's rank is its number of uses, and then its key. One that is used once is no key.
        uses = self.uses[self.words.get_indexer(cells.words)].astype(np.uint64)
        ranks = np.where(uses < fewest, ~np.uint64(0), uses << 32 | mixed(cells.words) >> 32)
        filled, slots = np.diff(cells.first) > 0, []
        for _ in range(-(-_PAIRED // len(self.paired)) + 1):
            rarest = np.zeros(len(filled) + 1, np.uint64)
            rarest[:-1][filled] = np.minimum.reduceat(ranks, cells.first[:-1][filled])
            ranks[ranks == np.repeat(rarest[:-1], np.diff(cells.first))] = ~np.uint64(0)
            slots.append(np.where(~rarest > 0, rarest & _LOW, 0))
        wholes = np.append(mixed(cells.keys) | 1, np.uint64(0))
        # A date's words are all common.
        slots[0][:-1] = np.where(np.isnan(cells.numbers), slots[0][:-1], wholes[:-1])
        words = [slot[cells.codes[:, at]] for slot in slots[:-1] for at in self.paired]
        single = [slots[-1][cells.codes[:, at]] for at in self.paired]
        single += [*words, *(wholes[codes] for codes in cells.codes.T), copy_keys(cells)]
        rows = np.arange(cells.n_rows, dtype=np.uint64)

        def pack(parts: tuple[Array, ...]) -> Array:
            held = np.logical_and.reduce([part > 0 for part in parts])
            return np.asarray((sum(parts) * _FACTOR & ~_LOW | rows)[held])

        packed = run_threads(pack, [*zip(single), *combinations(words, 2)], self.n_jobs)
        for field in cells.fields if self.has_trigrams else ():
            owners, keys = trigrams([text[:_SPELLED] for text in field.texts[field.codes]])
            packed.append(mixed(keys) & ~_LOW | owners.astype(np.uint64))
        every = np.concatenate(packed)
        every.partition(half := len(every) // 2)
        return np.concatenate(run_threads(sorted_once, [every[:half], every[half:]], self.n_jobs))


def _ask(
    keys: Any, index: Any, own: Array, sides: Array, window: int, count: int, rows: Array
) -> Any:
    from nearwise._matching.records import kernels

    asked = keys[rows]
    asked = asked.indptr.astype(np.int32), asked.indices.astype(np.int32, copy=False)
    return kernels.most_shared(asked, index, own[rows], sides[rows].astype(np.int32), window, count)
