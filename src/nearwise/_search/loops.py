"""Compiled loops: one scores rows as 16-bit integers, and one measures the best of them exactly.

A row's score for a query is row·query − ⌊|row|²/2⌋, so greater is nearer. A packed row holds the
second term, and then its columns, a pair to an int32. A panel is LANES such rows, transposed.

Selecting does not branch: a branch on a comparison of distances is mispredicted half of the time.
"""

from functools import partial

import numpy as np

from nearwise._utils import simd
from nearwise._utils.compiled import inner, jit
from nearwise._utils.simd import LANES, add_products, bits_above, load
from nearwise._utils.types import Array

LEAST_SCORE, _MOST_SCORE = -(2**31), 2**31 - 1
_TOGETHER = 4  # queries that meet a panel at once
_TILE_PANELS, _TILE_BYTES = 12, 24_000  # a tile stays in the first cache while every query meets it
_AHEAD = 12  # rows on their way from memory


@inner
def _scan_tile(
    panels: Array,
    start: int,
    stop: int,
    probes: Array,
    queries: tuple[int, ...],
    bars: Array,
    scores: Array,
    slots: Array,
    counts: Array,
    spill: Array,
) -> None:
    """Append the rows of these panels that exceed the bars of four queries."""
    (p, q, r, s), depth = queries, panels.shape[1]
    for panel in range(start, stop):
        a = b = c = d = load(panels, panel * depth * LANES)
        for pair in range(1, depth):
            rows = load(panels, (panel * depth + pair) * LANES)
            a, b = add_products(a, rows, probes[p, pair]), add_products(b, rows, probes[q, pair])
            c, d = add_products(c, rows, probes[r, pair]), add_products(d, rows, probes[s, pair])
        first_two = bits_above(a, bars[p]) | bits_above(b, bars[q])
        if not first_two | bits_above(c, bars[r]) | bits_above(d, bars[s]):
            continue
        for at, sums in enumerate((a, b, c, d)):
            simd.store(spill, at * LANES, sums)
        for at, query in enumerate(queries):
            bits, count = bits_above(load(spill, at * LANES), bars[query]), counts[query]
            while True:  # the first turn writes whether or not there is a row, and does not branch
                lane = simd.lowest_bit(bits | 1 << (LANES - 1))
                scores[query, np.uint64(count)] = spill[np.uint64(at * LANES + lane)]
                slots[query, np.uint64(count)] = panel * LANES + lane
                count += bits != 0
                bits &= bits - 1
                if not bits:
                    break
            counts[query] = count


@inner
def _count_above(scores: Array, count: int, bar: int) -> int:
    """How many of the first ``count`` scores exceed ``bar``. LANES of LEAST_SCORE must follow."""
    found = 0
    for at in range(0, count, LANES):
        found += simd.count_bits(bits_above(load(scores, at), bar))
    return found


@inner
def _keep_best(
    scores: Array, slots: Array, count: int, half: int, wanted: int, slack: float, room: int
) -> tuple[int, int]:
    """Keep ``wanted`` rows, and those at most ``slack`` farther if they all fit in ``room``.

    ``half`` is half the query's squared length. Returns how many are kept, and a bar that none of
    the others exceeds.
    """
    low, high, above = _MOST_SCORE, LEAST_SCORE, count
    for at in range(count):
        low, high = min(low, scores[at] - 1), max(high, scores[at])
    for at in range(count, count + LANES):
        scores[at] = LEAST_SCORE
    while high - low > 1 and above > wanted + (wanted >> 5):  # bisect for a bar that few more pass
        middle = (low + high) >> 1
        tried = _count_above(scores, count, middle)
        if tried >= wanted:
            low, above = middle, tried
        else:
            high = middle
    distance = np.sqrt(2.0 * max(half - low + 1, 0)) + slack
    bar = max(int(half - distance * distance / 2) - 3, LEAST_SCORE)
    if _count_above(scores, count, bar) > room:
        bar = low
    ties, kept = room - _count_above(scores, count, bar + 1), 0  # room for the least that pass
    for at in range(count):
        score = scores[at]
        scores[kept], slots[kept] = score, slots[at]
        ties -= score == bar + 1
        kept += (score > bar + 1) | ((score > bar) & (ties >= 0))
    return kept, bar + (ties < 0)


@jit
def scan(
    panels: Array,
    edges: Array,
    probes: Array,
    visitors: Array,
    ends: Array,
    wanted: int,
    slack: float,
    found: Array,
    bars: Array,
) -> int:
    """Find about ``wanted`` rows near each probe, and as a rule all that are ``slack`` farther.

    Cells start at the panels ``edges``, and are visited in turn, perhaps several times round.
    Visit i is by the probes ``visitors[ends[i] : ends[i + 1]]``. ``found`` gets the rows' places in
    the panels, and no other row that a probe met scores above its entry of ``bars``. The last
    probe stands in where a visit's probes are too few, and finds nothing. Returns the most found.

    A lone cell's rows are in random order, so those seen so far tell where the bar will end, and it
    is set near there at once. Once in a million times that is too high, and too few are found.
    """
    room, n_cells, idle = found.shape[1], len(edges) - 1, len(found)
    scores = np.empty((len(probes), 2 * room + (_TILE_PANELS + 2) * LANES), np.int32)
    slots, spill = np.empty(scores.shape, np.int32), np.empty(_TOGETHER * LANES, np.int32)
    counts, limits = np.empty(len(probes), np.int64), np.empty(len(probes), np.int64)
    for query in range(len(probes)):
        bars[query] = _MOST_SCORE if query == idle else LEAST_SCORE
        counts[query] = limits[query] = 0
    tile = max(1, min(_TILE_PANELS, _TILE_BYTES // (4 * LANES * panels.shape[1])))

    def tighten(query: int | np.integer, needed: int) -> None:
        half = -np.int64(probes[query, 0])
        kept, bar = _keep_best(
            scores[query], slots[query], counts[query], half, needed, slack, room
        )
        counts[query], bars[query] = kept, max(bars[query], bar)
        limits[query] = kept + (kept >> 1) + 4

    for visit in range(len(ends) - 1):
        start, end, last = edges[visit % n_cells], edges[visit % n_cells + 1], ends[visit + 1]
        while start < end and ends[visit] < last:
            stop = min(start + tile, 2 * start + 1, end)
            expected = wanted * stop / end if n_cells == 1 else wanted
            needed = min(wanted, int(expected + 4.5 * np.sqrt(expected) + 4))
            for at in range(ends[visit], last, _TOGETHER):
                queries = (
                    np.uint64(visitors[at]),
                    np.uint64(visitors[at + 1] if at + 1 < last else idle),
                    np.uint64(visitors[at + 2] if at + 2 < last else idle),
                    np.uint64(visitors[at + 3] if at + 3 < last else idle),
                )
                _scan_tile(panels, start, stop, probes, queries, bars, scores, slots, counts, spill)
                for each in queries:
                    if counts[each] > max(needed, limits[each]):
                        tighten(np.int64(each), needed)
            start = stop
    most = 1
    for query in range(len(found)):
        if counts[query] > wanted:
            tighten(query, wanted)
        for at in range(counts[query]):
            found[query, at] = slots[query, at]
        most = max(most, counts[query])
    return most


@partial(jit, fastmath={"reassoc", "contract"})  # so that the sum is of vectors
def measure(points: Array, queries: Array, candidates: Array, squares: Array) -> None:
    """Fill ``squares`` with each float64 query's squared distance to its candidates, but for -1."""
    (n_queries, count), width, line = candidates.shape, points.shape[1], 64 // points.itemsize
    for query in range(n_queries):
        for at in range(count):
            ahead = candidates.flat[min(query * count + at + _AHEAD, candidates.size - 1)]
            for column in range(0, width + line - 1, line):
                simd.prefetch(points, ahead * width + min(column, width - 1))
            row, square = candidates[query, at], 0.0
            for column in range(width if row >= 0 else 0):
                gap = points[row, column] - queries[query, column]
                square += gap * gap
            squares[query, at] = square
