"""Candidates: for each record, the few that are most like it, at a bounded cost a record.

A record looks up its rarest keys, until they have named a set number of records. Keys are tokens,
and also pairs of words: among a million people "john" and "smith" are common, and the two together
are not. The records that share most are then ranked by the cosine of all their trigrams.
"""

from typing import Any

import numpy as np
from scipy import sparse

from nearwise._io.upgrades.format_2.old_matcher.table import Records
from nearwise._supervision.pairs import pair_keys
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array

N_NEAREST = 10
N_SHORTLISTED = 24
_BUDGET = 400  # records that one record's keys may name
_PAIRED = 7  # of a record's rarest words
_BLOCK = 1024


class Index:
    """Which records of each source hold each key."""

    def __init__(self, records: Records) -> None:
        self.records = records
        everyone = np.arange(records.n_records)
        blocks = [everyone[block] for block in slices(len(everyone), 32 * _BLOCK)]
        paired = np.concatenate([self._paired(self._tokens(rows)[1])[1] for rows in blocks])
        paired.sort()
        self.pairs = paired[np.append(True, np.diff(paired) > 0)[: len(paired)]]
        del paired
        self.holders = {}
        for side in np.unique(records.source).tolist():
            parts = (
                self._keys(*self._tokens(rows[records.source[rows] == side])) for rows in blocks
            )
            self.holders[side] = sparse.vstack(list(parts), format="csr").T.tocsr()
        self.rows = {side: np.flatnonzero(records.source == side) for side in self.holders}
        self.lengths = np.sqrt(records.joined["grams"].totals + 1e-9) ** 0.5

    def shortlist(self, rows: Array, side: int, new: Records | None = None) -> Array:
        """For these rows, the records of a source that share most keys, or -1: (n_rows, 24).

        The rows are the index's own, or else those of ``new``.
        """
        holders = self.holders[side]
        keys = self._keys(*self._tokens(rows, new))
        counts = holders.indptr[keys.indices + 1] - holders.indptr[keys.indices]
        itself = int(new is None and len(self.holders) == 1)
        asked = _rarest(keys, np.where(counts > itself, counts, 0), _BUDGET)
        named = holders.indptr[asked.indices + 1] - holders.indptr[asked.indices]
        asked.data = np.log((holders.shape[1] + 2) / named, dtype=np.float32)
        found = asked @ holders
        names = self.rows[side][found.indices]
        return _best(found.indptr, names, found.data / self.lengths[names], N_SHORTLISTED)

    def _tokens(self, rows: Array, new: Records | None = None) -> tuple[Any, Any]:
        """Some records' tokens, by their positions here; and their words, with 2 for a leader."""
        own = self.records if new is None else new
        kinds = [own.joined[kind].members for kind in ("grams", "words", "codes", "whole")]
        parts = [members[rows] for members in (*kinds, own.leaders)]
        if new is not None:
            found = self.records.positions_of(new.keys)
            known = np.flatnonzero(found >= 0)
            shape = len(found), len(self.records.keys)
            ours = sparse.csr_array((np.ones(len(known), bool), (known, found[known])), shape)
            parts = [(part @ ours).sorted_indices() for part in parts]
        words = parts[1] + parts[2] + parts[3]
        return parts[0] + words, words.astype(np.int8) + parts[4]

    def _paired(self, words: Any) -> tuple[Array, Array]:
        """Each pair of each record's leaders and rarest other words: its row, and its key."""
        counts = self.records.counts[words.indices]
        order = _by_row(
            words.indptr, np.where(counts > 1, counts + 2**30 * (words.data < 2), 2**31)
        )
        names = np.where(counts > 1, words.indices, -1)[order]
        rarest = _padded(words.indptr, names, -1, _PAIRED).astype(np.int64)
        rarest.sort(axis=1)
        first, second = (rarest[:, at] for at in np.triu_indices(_PAIRED, 1))
        return np.nonzero(first >= 0)[0], (first * words.shape[1] + second)[first >= 0]

    def _keys(self, tokens: Any, words: Any) -> Any:
        """The records' keys that are rare enough to look up: (n_rows, n_keys)."""
        owners, paired = self._paired(words)
        order = np.argsort(paired)  # a sorted search stays in the cache
        found = np.empty(len(order), np.int32)
        found[order] = np.searchsorted(self.pairs, paired[order])
        known = found < len(self.pairs)
        known[known] = self.pairs[found[known]] == paired[known]
        cells = np.ones(known.sum(), bool), (owners[known].astype(np.int32), found[known])
        tokens.data &= self.records.counts[tokens.indices] <= 4 * _BUDGET
        tokens.eliminate_zeros()
        pairs = sparse.csr_array(cells, (words.shape[0], len(self.pairs)))
        return sparse.hstack([tokens, pairs], format="csr")


def find_candidates(records: Records) -> Array:
    """Pairs worth comparing, each once: (n_pairs, 2). With two sources, they lie across them."""
    index, rows = Index(records), np.arange(records.n_records)
    nearest = np.concatenate([_nearest(index, rows[own]) for own in slices(len(rows), _BLOCK)])
    owners, places = np.nonzero(nearest >= 0)
    keys = pair_keys(np.column_stack([owners, nearest[owners, places]]), records.n_records)
    return np.column_stack(np.divmod(np.unique(keys), records.n_records)).astype(np.int32)


def most_alike(records: Records, rows: Array, shortlist: Array) -> Array:
    """Of each row's shortlist, those with the nearest trigrams, or -1: (n_rows, 10)."""
    grams = records.joined["grams"]
    listed = (shortlist >= 0) & (shortlist != rows[:, None])
    own, theirs = rows[np.nonzero(listed)[0]], shortlist[listed]
    shared = grams.shared(own, grams, theirs, records.weights)
    starts = np.append(0, listed.sum(axis=1).cumsum())
    return _best(starts, theirs, shared / np.sqrt(grams.totals[theirs] + 1e-9), N_NEAREST)


def _nearest(index: Index, rows: Array) -> Array:
    shortlist = np.empty((len(rows), N_SHORTLISTED), np.int32)
    for side in index.holders:
        asking = index.records.source[rows] == max(index.holders) - side
        shortlist[asking] = index.shortlist(rows[asking], side)
    return most_alike(index.records, rows, shortlist)


def _owners(starts: Array) -> Array:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def _by_row(starts: Array, counts: Array) -> Array:
    """The order that sorts each row's entries by their counts."""
    return np.argsort((_owners(starts) << 32) + counts, kind="stable")


def _rarest(keys: Any, counts: Array, budget: int) -> Any:
    """Each row's rarest keys, while their counts are within the budget. A count of 0 is no key."""
    order = _by_row(keys.indptr, counts)
    spent = np.append(0, counts[order].cumsum())
    kept = np.empty(len(order), bool)
    kept[order] = spent[1:] - spent[keys.indptr[_owners(keys.indptr)]] <= budget
    keys.data = kept & (counts > 0)
    keys.eliminate_zeros()
    return keys


def _padded(starts: Array, values: Array, fill: float, width: int) -> Array:
    """Each row's first entries, (n_rows, width)."""
    sizes = np.diff(starts)
    table = np.full((len(sizes), width), fill, values.dtype)
    if sizes.max(initial=0) > width:
        values = values[np.arange(len(values)) - np.repeat(starts[:-1], sizes) < width]
    table[np.arange(width) < sizes[:, None]] = values
    return table


def _best(starts: Array, names: Array, scores: Array, count: int) -> Array:
    """The names of each row's highest scores, or -1: (n_rows, count)."""
    sizes = np.diff(starts)
    table = _padded(starts, -scores, np.inf, max(count, sizes.max(initial=0)))
    places = np.argpartition(table, count - 1, axis=1)[:, :count]
    at = np.where(places < sizes[:, None], starts[:-1, None] + places, -1)
    return np.append(names, -1).astype(np.int32)[at]
