"""From scores to an entity for each row, by merging clusters in rounds."""

from collections.abc import Callable

import numpy as np

from nearwise._clustering.links import Links
from nearwise._supervision.pairs import linked_sets, pair_keys
from nearwise._utils.types import Array

SURE = 12.0  # log odds
_NONE = np.empty((0, 2), np.intp)
_HUB = 3  # rows of a cluster that several others may join in one round

# From the labels, some pairs of clusters, some edges, and which pair each edge joins.
Score = Callable[[Array, Array, Array, Array], Array]


def agglomerate(
    labels: Array, ends: Array, score: Score, apart: Array = _NONE, at_once: bool = True
) -> tuple[Array, Array]:
    """Merge clusters that an edge joins, best first, while their ``score`` is above 0.

    A cluster is labelled by one of its rows. The pairs of rows in ``apart`` stay so. Also gives
    each row's hold: the least score by which it joined a cluster that was no smaller.
    """
    n_rows, edges = len(labels), np.arange(len(ends))
    hold, scores = np.full(n_rows, SURE, np.float32), np.zeros(len(ends), np.float32)
    changed = np.ones(n_rows, bool)
    while True:
        sides = labels[ends[edges]]
        edges, sides = (part[sides[:, 0] != sides[:, 1]] for part in (edges, sides))
        stale = changed[sides[:, 0]] | changed[sides[:, 1]]
        keys, which = np.unique(pair_keys(sides[stale], n_rows), return_inverse=True)
        found = score(labels, np.column_stack(np.divmod(keys, n_rows)), edges[stale], which)
        found[np.isin(keys, pair_keys(labels[apart], n_rows))] = -SURE
        scores[edges[stale]] = found[which]
        if not len(likely := np.flatnonzero(scores[edges] > 0)):
            return labels, hold
        order = likely[np.argsort(-scores[edges[likely]], kind="stable")]
        sides, sizes = sides[order], np.bincount(labels, minlength=n_rows)
        best = np.full(n_rows, len(order))
        np.minimum.at(best, sides.ravel(), np.arange(len(order)).repeat(2))
        turned = (sizes[sides[:, 0]] > sizes[sides[:, 1]])[:, None]
        (small, large), own = np.where(turned, sides[:, ::-1], sides).T, np.arange(len(order))
        wishes, is_moving, is_judged = best[small] == own, *np.zeros((2, n_rows), bool)
        is_moving[small[wishes]] = is_judged[labels[apart]] = True
        follows = at_once & (sizes[large] >= _HUB) & ~is_moving[large] & ~is_judged[small]
        joins = wishes & ((best[large] == own) | follows)
        target, by = np.arange(n_rows), np.full(n_rows, SURE, np.float32)
        target[small[joins]], by[small[joins]] = large[joins], scores[edges[order[joins]]]
        first = joins & (sizes[small] == sizes[large])
        by[large[first]] = by[small[first]]
        labels, hold, changed = target[labels], np.minimum(hold, by[labels]), np.zeros(n_rows, bool)
        changed[large[joins]] = True


def by_first_row(labels: Array) -> Array:
    """Each row's cluster, labelled by its first row."""
    first = np.empty(labels.max() + 1, np.intp)
    first[labels[::-1]] = np.arange(len(labels))[::-1]
    return np.asarray(first[labels])


def average_linkage(ends: Array, chances: Array, threshold: float, links: Links) -> Array:
    """Two groups join while the mean probability of the pairs between them passes the threshold,
    unless an answer keeps them apart. So one wrong pair does not chain two entities together."""
    labels, likely = by_first_row(links.sets), chances >= threshold
    apart = links.per_set(labels)[links.apart]
    joined = np.vstack([ends[likely], np.column_stack([np.arange(len(labels)), labels])])
    component = by_first_row(linked_sets(joined, len(labels)))
    against = np.vstack([ends[~likely], apart])
    disputed = np.isin(component, component[against[np.equal(*component[against].T), 0]])
    argued = disputed[ends[:, 0]] & np.equal(*component[ends].T)
    margins = chances[argued] - threshold + 1e-9

    def mean(_labels: Array, pairs: Array, edges: Array, which: Array) -> Array:
        return np.asarray(np.bincount(which, margins[edges], len(pairs)) / np.bincount(which))

    labels = np.where(disputed, labels, component)
    return agglomerate(labels, ends[argued], mean, apart, at_once=False)[0]


def join_clusters(
    labels: Array, ends: Array, chances: Array, threshold: float, apart: Array
) -> Array:
    """Average linkage again, where an edge stands for all the pairs between its two clusters, and
    clusters with no edge for pairs that differ. So a row that is like two does not join them."""
    n_rows, across = len(labels), np.not_equal(*labels[ends].T)
    ends, chances = ends[across], chances[across]
    _, which, counts = np.unique(pair_keys(labels[ends], n_rows), False, True, True)
    expected = chances * np.bincount(labels)[labels[ends]].prod(axis=1) / counts[which]

    def mean(now: Array, pairs: Array, edges: Array, which: Array) -> Array:
        n_pairs = np.bincount(now)[pairs].prod(axis=1)
        return np.asarray(np.bincount(which, expected[edges], len(pairs)) / n_pairs - threshold)

    return agglomerate(labels, ends, mean, apart, at_once=False)[0]


def pair_off(ends: Array, log_odds: Array, links: Links, source: Array) -> Array:
    """Entities with at most one row of each source, the likeliest pairs first."""
    order = np.argsort(-log_odds, kind="stable")

    def best(labels: Array, pairs: Array, edges: Array, which: Array) -> Array:
        held, scores = np.zeros((len(source), source.max() + 1), bool), np.zeros(len(pairs))
        held[labels, source] = True
        np.maximum.at(scores, which, len(order) - edges)
        return np.where((held[pairs[:, 0]] & held[pairs[:, 1]]).any(axis=1), -1.0, scores)

    labels = by_first_row(links.sets)
    apart = links.per_set(labels)[links.apart]
    return agglomerate(labels, ends[order], best, apart, at_once=False)[0]
