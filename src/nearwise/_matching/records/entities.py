"""From the chances of pairs to an entity for each row."""

import heapq
from collections import defaultdict

import numpy as np

from nearwise._clustering.links import Links
from nearwise._supervision.pairs import linked_sets
from nearwise._utils.types import Array


def find_entities(ends: Array, chances: Array, threshold: float, links: Links) -> Array:
    """Average linkage over the scored pairs of rows, from the sets that the answers made.

    Two groups join while the mean chance of the pairs between them reaches the threshold, unless an
    answer keeps them apart. So one wrong pair does not chain two entities together.
    """
    n_sets = len(links.sizes)
    ends = links.sets[ends]
    likely = chances >= threshold
    component = linked_sets(ends[likely], n_sets)
    inside = np.equal(*component[ends].T) & (ends[:, 0] != ends[:, 1])
    apart = links.apart[np.equal(*component[links.apart].T)]
    disputed = np.isin(component, component[np.append(ends[inside & ~likely, 0], apart[:, 0])])
    argued = inside & disputed[ends[:, 0]]
    joins = _average_linkage(ends[argued], chances[argued], apart, threshold)
    agreed = ends[likely & ~disputed[ends[:, 0]]]
    return linked_sets(np.vstack([agreed, joins]), n_sets)[links.sets]


def pair_off(ends: Array, log_odds: Array, links: Links, source: Array) -> Array:
    """Each row with at most one of the other source, the likeliest pairs first."""
    sets = links.sets[ends[np.argsort(-log_odds, kind="stable")]]
    is_free = np.bincount(links.sets, source) % links.sizes == 0  # all its rows are of one source
    barred = set(map(tuple, np.sort(links.apart, axis=1).tolist()))
    free, joins = is_free.tolist(), []
    for a, b in np.sort(sets, axis=1).tolist():
        if free[a] and free[b] and (a, b) not in barred:
            free[a] = free[b] = False
            joins.append((a, b))
    return linked_sets(np.array(joins, dtype=np.intp).reshape(-1, 2), len(free))[links.sets]


def _average_linkage(ends: Array, chances: Array, apart: Array, threshold: float) -> Array:
    """The pairs of groups that join: (n_joins, 2)."""
    between: dict[int, dict[int, tuple[float, int]]] = defaultdict(dict)
    queue: list[tuple[float, int, int]] = []

    def add(a: int, b: int, total: float, count: int) -> None:
        before = between[a].get(b, (0.0, 0))
        total, count = between[a][b] = between[b][a] = before[0] + total, before[1] + count
        if total / count >= threshold:
            heapq.heappush(queue, (-total / count, a, b))

    for a, b in apart.tolist():
        add(a, b, -np.inf, 1)
    for (a, b), chance in zip(ends.tolist(), chances.tolist(), strict=True):
        add(a, b, chance, 1)
    joins = []
    while queue:
        mean, a, b = heapq.heappop(queue)
        total, count = between.get(a, {}).get(b, (np.nan, 1))
        if total / count != -mean:
            continue  # the entry is out of date
        kept, gone = (a, b) if len(between[a]) >= len(between[b]) else (b, a)
        joins.append((kept, gone))
        for other, sums in between.pop(gone).items():
            del between[other][gone]
            if other != kept:
                add(kept, other, *sums)
    return np.array(joins, dtype=np.intp).reshape(-1, 2)
