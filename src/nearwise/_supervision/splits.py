"""The one splitter: every split of rows, inside a fit or for a score, is made here."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._supervision.pairs import linked_sets
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

N_FOLDS = 5
_MOST_TESTED = 5000
_MOST_JOINED = 20_000


def deal_folds(groups: Array, n_folds: int, rng: Rng, strata: Array | None = None) -> Array:
    """Each row's fold, (n_rows,). Groups stay whole, and every stratum is dealt out evenly.

    A group that spans strata is dealt with its rarest.
    """
    own = np.unique(groups, return_inverse=True)[1]
    order = rng.permutation(own.max() + 1)
    if strata is not None:
        rarity = _rarity(strata)
        rarest = np.full(len(order), rarity.max())
        np.minimum.at(rarest, own, rarity)
        order = order[np.argsort(rarest[order], kind="stable")]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return np.asarray(folds[own])


def hashed_folds(supervision: Supervision, n_folds: int, keys: Array) -> Array:
    """Each row's fold, for rows that all have a target. Units stay whole.

    Each class is cut in the order of the rows' random ``keys``, so one row less moves few others.
    Dates play no part: a member without a span of time may lack a season.
    """
    rows, labels = np.arange(supervision.n_rows), supervision.labels
    units = rows if supervision.units is None else pd.factorize(supervision.units)[0]
    rarity = 0 * rows if labels is None else _rarity(labels)
    strata = pd.Series(rarity).groupby(units).min()  # a unit goes with its rarest class
    ranked = pd.Series(keys).groupby(units).first().groupby(strata)
    ranks, sizes = ranked.rank("first").to_numpy(int) - 1, np.bincount(strata)
    # Each class starts where the last left off, so that classes of few rows spread over the folds.
    starts = np.append(0, np.minimum(sizes, n_folds).cumsum())[strata]
    dealt = (ranks * n_folds // np.maximum(sizes, n_folds)[strata] + starts) % n_folds
    return np.asarray(dealt[units])


def bagging_folds(supervision: Supervision, n_folds: int, keys: Array) -> list[Array]:
    """The rows of each of ``hashed_folds``, less any fold that learning cannot spare."""
    return _spare_folds(supervision, hashed_folds(supervision, n_folds, keys), n_folds)


def fold_of_rows(supervision: Supervision, n_folds: int, rng: Rng) -> Array:
    """Each row's fold, or -1 if it has no target: (n_rows,). With dates, a span of time."""
    rows, folds = supervision.labelled(), np.full(supervision.n_rows, -1)
    units = rows if supervision.units is None else supervision.units[rows]
    if supervision.dates is None:
        strata = None if supervision.labels is None else supervision.labels[rows]
        folds[rows] = deal_folds(units, n_folds, rng, strata)
    else:
        folds[rows] = spans_of(supervision.dates[rows], n_folds, units)
    return folds


def spans_of(dates: Array, count: int, units: Array | None = None) -> Array:
    """Each row's span of time, of up to ``count`` with about as many rows in each: (n_rows,).

    Rows of one date share a span, and a unit goes with its earliest row.
    """
    starts = pd.Series(dates) if units is None else pd.Series(dates).groupby(units).transform("min")
    return np.asarray((starts.rank(method="min") - 1) * count // len(dates), dtype=np.intp)


class Split(NamedTuple):
    """Rows to learn from, and labelled rows to test on."""

    train: Array
    test: Array


def held_out_splits(supervision: Supervision, count: int, rng: Rng) -> list[Split]:
    """Up to ``count`` splits whose tests are disjoint, and share no group or copy with training.

    Each tests a fifth of the labelled rows or less, and a table too small for that gives none.
    With dates, each tests a span of time on what came before it, the latest span first.
    """
    units = np.arange(supervision.n_rows) if supervision.units is None else supervision.units
    rows = supervision.labelled()
    if (dates := supervision.dates) is None:
        n_folds = max(N_FOLDS, len(rows) // _MOST_TESTED)
        folds = _spare_folds(supervision, fold_of_rows(supervision, n_folds, rng), count)
        return [Split(np.flatnonzero(~np.isin(units, units[fold])), fold) for fold in folds]
    ranked, splits = np.sort(dates[rows]), []
    # Less than two fifths of the rows would teach too little to stand for the whole.
    cuts = np.unique(ranked[len(rows) * np.arange(2, N_FOLDS) // N_FOLDS])
    cuts = cuts[cuts > ranked[0]] if cuts[-1] > ranked[0] else ranked[ranked > ranked[0]][:1]
    for start, end in reversed(list(zip(cuts, [*cuts[1:], np.inf], strict=False))):
        test = rows[(dates[rows] >= start) & (dates[rows] < end)]
        train = np.flatnonzero((dates < start) & ~np.isin(units, units[test]))
        if _can_learn(supervision, np.intersect1d(train, rows, True)):
            splits.append(Split(train, test))
    return splits[:count]


def _rarity(labels: Array) -> Array:
    """The rank of each row's class, from the rarest."""
    return np.bincount(labels).argsort(kind="stable").argsort()[labels]


def _spare_folds(supervision: Supervision, dealt: Array, count: int) -> list[Array]:
    """The rows of those of the first folds without which the rest can still be learned from."""
    rows = supervision.labelled()
    folds = (dealt[rows] == fold for fold in range(count))
    return [rows[fold] for fold in folds if fold.any() and _can_learn(supervision, rows[~fold])]


def _can_learn(supervision: Supervision, rows: Array) -> bool:
    known = np.asarray(supervision.values if supervision.labels is None else supervision.labels)
    return len(rows) >= 8 and bool(np.ptp(known[rows], axis=0).any())


def others(n_rows: int, rows: Array) -> Array:
    """The positions that are not among ``rows``."""
    kept = np.ones(n_rows, dtype=bool)
    kept[rows] = False
    return np.flatnonzero(kept)


def judgement_folds(
    ends: Array, n_rows: int, n_folds: int, rng: Rng, groups: Array | None
) -> Array:
    """Each row's fold. ``ends`` (n_judgements, width) holds the rows of each judgement.

    A judgement can be tested only if all its rows are in one fold, which random folds would allow
    for few. So rows are first joined along the judgements, in blocks of at most half a fold.
    """
    unit = np.arange(n_rows) if groups is None else groups
    judged, nodes = np.unique(unit[ends], return_inverse=True)
    nodes = nodes.reshape(ends.shape)
    most = max(ends.shape[1], len(judged) // (2 * n_folds))
    leader, size = list(range(len(judged))), [1] * len(judged)

    def find(node: int) -> int:
        while leader[node] != node:
            node = leader[node]
        return node

    for judgement in rng.permutation(nodes)[:_MOST_JOINED].tolist():
        blocks = sorted({find(node) for node in judgement}, key=size.__getitem__)
        *others, first = blocks
        if sum(size[block] for block in blocks) <= most:
            for other in others:
                leader[other] = first
                size[first] += size[other]
    block = linked_sets(np.column_stack([range(len(judged)), leader]).astype(np.intp), len(judged))
    sizes = np.bincount(block)
    order = rng.permutation(len(sizes))
    middle = np.empty(len(sizes))
    middle[order] = np.cumsum(sizes[order]) - sizes[order] / 2
    fold = rng.integers(n_folds, size=unit.max() + 1)
    fold[judged] = (middle * n_folds // max(1, len(judged)))[block]
    return fold[unit]
