"""The one splitter: every split of rows, inside a fit or for a score, is made here."""

import numpy as np

from nearwise._supervision.pairs import linked_sets
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

N_FOLDS = 5
MAX_VALIDATION_ROWS = 5000
_MOST_JOINED = 20_000


def deal_folds(groups: Array, n_folds: int, rng: Rng, strata: Array | None = None) -> Array:
    """Each row's fold, (n_rows,). Groups stay whole, and every stratum is dealt out evenly.

    A group that spans strata is dealt with its rarest.
    """
    own = np.unique(groups, return_inverse=True)[1]
    order = rng.permutation(own.max() + 1)
    if strata is not None:
        rarity = np.bincount(strata).argsort(kind="stable").argsort()[strata]
        rarest = np.full(len(order), rarity.max())
        np.minimum.at(rarest, own, rarity)
        order = order[np.argsort(rarest[order], kind="stable")]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % n_folds
    return np.asarray(folds[own])


def validation_folds(supervision: Supervision, count: int, rng: Rng) -> list[Array]:
    """Up to ``count`` disjoint sets of labelled rows, each a fifth of them and of whole groups.

    What remains of each can still be learned from. A table too small for that gives no folds.
    """
    rows = supervision.labelled()
    groups = rows if supervision.groups is None else supervision.groups[rows]
    strata = None if supervision.labels is None else supervision.labels[rows]
    dealt = deal_folds(groups, max(N_FOLDS, len(rows) // MAX_VALIDATION_ROWS), rng, strata)
    folds = (dealt == fold for fold in range(count))
    return [rows[fold] for fold in folds if fold.any() and _can_learn(supervision, rows[~fold])]


def _can_learn(supervision: Supervision, rows: Array) -> bool:
    if len(rows) < 8:
        return False
    if supervision.labels is not None:
        return bool(np.ptp(supervision.labels[rows]))
    assert supervision.values is not None
    return bool(np.ptp(supervision.values[rows], axis=0).any())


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
    leader, size, joins = list(range(len(judged))), [1] * len(judged), []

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
                joins.append((first, other))
    block = linked_sets(np.array(joins, dtype=np.intp).reshape(-1, 2), len(judged))
    sizes = np.bincount(block)
    order = rng.permutation(len(sizes))
    middle = np.empty(len(sizes))
    middle[order] = np.cumsum(sizes[order]) - sizes[order] / 2
    fold = rng.integers(n_folds, size=unit.max() + 1)
    fold[judged] = (middle * n_folds // max(1, len(judged)))[block]
    return fold[unit]
