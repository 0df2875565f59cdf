"""Folds of rows for testing pairs, in which no test row reaches training."""

from collections.abc import Callable

import numpy as np

from nearwise._math.linalg import pair_distances
from nearwise._supervision.pairs import Pairs, answers, linked_sets
from nearwise._utils.types import Array, Rng

N_FOLDS = 5
_MOST_JOINED = 20_000
_MOST_UNJUDGED = 10_000


def held_out_distances(
    pairs: Pairs, embed: Callable[[Array, Array], Array], groups: Array | None, rng: Rng
) -> Array:
    """Each pair's distance under a metric that saw neither of its rows, or NaN: (n_pairs,).

    ``embed(train, rows)`` learns a metric from the rows ``train``, and maps ``rows``. Distances
    are in units of ``typical_distance``, so that those of different folds can be compared.
    """
    ends = answers(pairs)[0]
    fold = fold_rows(ends, pairs.n_rows, N_FOLDS, rng, groups)
    used = np.union1d(ends, rng.choice(pairs.n_rows, min(pairs.n_rows, _MOST_UNJUDGED), False))
    gauge = gauge_rows(pairs.n_rows)
    distances = np.full(len(ends), np.nan)
    for number in range(N_FOLDS):
        tested = (fold[ends] == number).all(axis=1)
        if tested.any() and (fold[pairs.similar] != number).all(axis=1).any():
            rows, position = np.unique(ends[tested], return_inverse=True)
            points = embed(used[fold[used] != number], np.concatenate([rows, gauge]))
            distances[tested] = pair_distances(points, position.reshape(-1, 2))
            distances[tested] /= typical_distance(points[len(rows) :])
    return distances


def gauge_rows(n_rows: int) -> Array:
    """A few rows from all over the table, by which a metric's scale is measured."""
    return np.linspace(0, n_rows - 1, min(n_rows, 256)).astype(np.intp)


def typical_distance(points: Array) -> float:
    """The mean distance of the points from their centre, or 1 if that is 0."""
    return float(np.linalg.norm(points - points.mean(axis=0), axis=1).mean()) or 1.0


def fold_rows(ends: Array, n_rows: int, n_folds: int, rng: Rng, groups: Array | None) -> Array:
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
