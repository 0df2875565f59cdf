"""Compiled loops that measure a query's candidate rows exactly, and put the nearest in order.

Selecting and sorting count with vectors and do not branch: a branch on a comparison of distances
is mispredicted half of the time. Greater keys are nearer.
"""

import numpy as np

from nearwise._utils import simd
from nearwise._utils.compiled import inner, jit
from nearwise._utils.simd import LANES, full, load
from nearwise._utils.types import Array

LEAST_KEY = -(2**31)
_AHEAD = 12  # rows on their way from memory


@inner
def count_above(keys: Array, count: int, bar: int) -> np.int64:
    """How many of the first ``count`` keys exceed ``bar``. LANES of LEAST_KEY must follow them."""
    found, bars = full(np.int32(0)), full(np.int32(bar))
    for at in range(0, count, LANES):
        found = found - simd.above(load(keys, at), bars)
    return np.int64(simd.total(found))


@inner
def bar_for(keys: Array, count: int, wanted: int) -> np.int64:
    """A bar that ``wanted`` keys exceed, and few more unless they tie. It pads the keys."""
    low, high = np.int64(2**31), np.int64(LEAST_KEY)
    for at in range(count):
        low, high = min(low, keys[at] - 1), max(high, keys[at])
    simd.store(keys, count, full(np.int32(LEAST_KEY)))
    found = count
    while high - low > 1 and found > wanted + (wanted >> 5):
        middle = (low + high) >> 1
        tried = count_above(keys, count, middle)
        if tried >= wanted:
            low, found = middle, tried
        else:
            high = middle
    return low


@inner
def _measure(points: Array, query: Array, rows: Array, count: int, squares: Array) -> None:
    width = points.shape[1]
    whole, line = width - width % LANES, 64 // points.itemsize
    for at in range(-_AHEAD, count):
        if at + _AHEAD < count:
            for column in range(0, width + line - 1, line):
                simd.prefetch(points, (rows[at + _AHEAD], min(column, width - 1)))
        if at >= 0:
            row, sums = np.uint64(rows[at]), full(0.0)
            for column in range(0, whole, LANES):
                gaps = simd.to_float64(load(points, (row, column))) - load(query, column)
                sums = sums + gaps * gaps
            square = simd.total(sums)
            for column in range(whole, width):
                gap = points[row, np.uint64(column)] - query[np.uint64(column)]
                square += gap * gap
            squares[at] = square


@jit
def rank(
    points: Array, queries: Array, candidates: Array, distances: Array, positions: Array
) -> None:
    """Fill each query's distances and positions from its candidates, of which -1 is none.

    Queries are float64. Rows that tie come in their order, and too few are followed by inf and -1.
    """
    room, k = candidates.shape[1] + LANES, distances.shape[1]
    rows, keys = np.empty(room, np.int64), np.empty(room, np.int32)
    order, taken = np.empty(room, np.int64), np.empty(room, np.int64)
    squares = np.empty(room, np.float64)
    for query in range(len(queries)):
        count = np.int64(0)
        for row in candidates[query]:
            rows[count] = row
            count += row >= 0
        _measure(points, queries[query], rows, count, squares)
        for at in range(count):  # the first half of a float's bits sorts as it does
            keys[at] = -((np.float64(squares[at]).view(np.int64) >> 32) & 0x7FFFFFFF)
        bar, kept = bar_for(keys, count, k), np.int64(0)
        for at in range(count):
            keys[kept], rows[kept], squares[kept], taken[kept] = keys[at], rows[at], squares[at], 0
            kept += keys[at] > bar
        simd.store(keys, kept, full(np.int32(LEAST_KEY)))
        for at in range(kept):
            place = count_above(keys, kept, np.int64(keys[at]))
            order[place + taken[place]] = at
            taken[place] += 1
        for place in range(1, kept):  # only rows whose keys tie are out of order
            at = order[place]
            while place and (
                squares[order[place - 1]] > squares[at]
                or (squares[order[place - 1]] == squares[at] and rows[order[place - 1]] > rows[at])
            ):
                order[place] = order[place - 1]
                place -= 1
            order[place] = at
        for place in range(k):
            distances[query, place] = np.sqrt(squares[order[place]]) if place < kept else np.inf
            positions[query, place] = rows[order[place]] if place < kept else -1
