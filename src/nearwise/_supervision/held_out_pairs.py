"""The distances of judged pairs under metrics that saw neither row."""

from collections.abc import Callable

import numpy as np

from nearwise._math.linalg import pair_distances
from nearwise._supervision.pairs import Pairs, answers
from nearwise._supervision.splits import N_FOLDS, judgement_folds
from nearwise._utils.types import Array, Rng

_MOST_UNJUDGED = 10_000


def held_out_distances(
    pairs: Pairs, embed: Callable[[Array, Array], Array], groups: Array | None, rng: Rng
) -> Array:
    """Each pair's distance under a metric that saw neither of its rows, or NaN: (n_pairs,).

    ``embed(train, rows)`` learns a metric from the rows ``train``, and maps ``rows``. Distances
    are in units of ``spread``, so that those of different folds can be compared.
    """
    ends, same, _ = answers(pairs)
    fold = judgement_folds(ends, pairs.n_rows, N_FOLDS, rng, groups)
    used = np.union1d(ends, rng.choice(pairs.n_rows, min(pairs.n_rows, _MOST_UNJUDGED), False))
    gauge = gauge_rows(pairs.n_rows)
    distances = np.full(len(ends), np.nan)
    for number in range(N_FOLDS):
        tested = (fold[ends] == number).all(axis=1)
        taught = (fold[ends] != number).all(axis=1)
        if tested.any() and set(same[taught]) == set(same):  # both kinds are left to learn from
            rows, position = np.unique(ends[tested], return_inverse=True)
            points = embed(used[fold[used] != number], np.concatenate([rows, gauge]))
            distances[tested] = pair_distances(points, position.reshape(-1, 2))
            distances[tested] /= spread(points[len(rows) :])
    return distances


def gauge_rows(n_rows: int) -> Array:
    """A few rows from all over the table, by which a metric's scale is measured."""
    return np.linspace(0, n_rows - 1, min(n_rows, 256)).astype(np.intp)


def spread(points: Array) -> float:
    """The mean distance of the points from their centre, or 1 if that is 0."""
    return float(np.linalg.norm(points - points.mean(axis=0), axis=1).mean()) or 1.0
