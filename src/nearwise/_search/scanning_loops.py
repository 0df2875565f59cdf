"""Compiled loops that score rows as 16-bit integers, and select while they multiply.

A row's score for a query is row·query − ⌊|row|²/2⌋, so greater is nearer. Rows lie in panels: the
second term for PANEL rows, then each pair of columns for those rows, a pair to an int32.
"""

import numpy as np

from nearwise._search.ranking_loops import LEAST_KEY, bar_for, count_above
from nearwise._utils import simd
from nearwise._utils.compiled import inner, jit
from nearwise._utils.simd import LANES, broadcast, load, maximum, pair_products
from nearwise._utils.types import Array

PANEL = 2 * LANES
TOGETHER = 4  # queries that meet a panel at once
RADIUS = 32_000  # of the ball that holds the rounded rows: no score overflows
MOST_TILE_ROWS = 1024
_TILE_BYTES = 24_000  # a tile of panels stays in the first cache while every query meets it
_CELL_TILE = 8  # panels
_GIVEN_UP = 2**31 - 1


@jit
def pack(rows: Array, order: Array, centre: Array, scale: float, panels: Array) -> None:
    """Fill the panels with the rows in this order. One outside the ball goes to its surface."""
    width, size = rows.shape[1], panels.shape[2]
    moved = np.zeros(2 * panels.shape[1] + LANES, np.float64)
    for slot in range(len(order)):
        for column in range(0, width, 8):
            simd.prefetch(rows, (order[min(slot + 8, len(order) - 1)], column))
        row, sums = rows[order[slot]], simd.full(0.0)
        for column in range(width):
            moved[column] = min(max((row[column] - centre[column]) * scale, -1e100), 1e100)
        for column in range(0, width, LANES):
            sums = sums + load(moved, column) * load(moved, column)
        shrink = min(1.0, RADIUS / np.sqrt(simd.total(sums)))
        panel, lane, square = np.uint64(slot // size), np.uint64(slot % size), np.int64(0)
        for pair in range(panels.shape[1] - 1):
            low = np.int64(np.rint(moved[2 * pair] * shrink))
            high = np.int64(np.rint(moved[2 * pair + 1] * shrink))
            panels[panel, pair + 1, lane] = (high << 16) | (low & 0xFFFF)
            square += low * low + high * high
        panels[panel, 0, lane] = -(square >> 1)


@inner
def _scan_tile(
    panels: Array,
    start: int,
    stop: int,
    probes: Array,
    queries: Array,
    bars: Array,
    scores: Array,
    slots: Array,
    counts: Array,
    spill: Array,
) -> None:
    """Append the rows of these panels that exceed the bars of TOGETHER queries."""
    for panel in range(start, stop):
        a0 = b0 = c0 = d0 = load(panels, (panel, 0, 0))
        a1 = b1 = c1 = d1 = load(panels, (panel, 0, LANES))
        for pair in range(1, panels.shape[1]):
            left, right = load(panels, (panel, pair, 0)), load(panels, (panel, pair, LANES))
            probe = broadcast(probes, (pair, 0))
            a0, a1 = a0 + pair_products(left, probe), a1 + pair_products(right, probe)
            probe = broadcast(probes, (pair, 1))
            b0, b1 = b0 + pair_products(left, probe), b1 + pair_products(right, probe)
            probe = broadcast(probes, (pair, 2))
            c0, c1 = c0 + pair_products(left, probe), c1 + pair_products(right, probe)
            probe = broadcast(probes, (pair, 3))
            d0, d1 = d0 + pair_products(left, probe), d1 + pair_products(right, probe)
        if not (
            simd.bits_above(maximum(a0, a1), broadcast(bars, queries[0]))
            | simd.bits_above(maximum(b0, b1), broadcast(bars, queries[1]))
            | simd.bits_above(maximum(c0, c1), broadcast(bars, queries[2]))
            | simd.bits_above(maximum(d0, d1), broadcast(bars, queries[3]))
        ):
            continue
        for at, vector in enumerate((a0, a1, b0, b1, c0, c1, d0, d1)):
            simd.store(spill, at * LANES, vector)
        for at in range(TOGETHER):
            query = queries[at]
            bar, count = broadcast(bars, query), counts[query]
            bits = simd.bits_above(load(spill, at * PANEL), bar)
            bits |= simd.bits_above(load(spill, at * PANEL + LANES), bar) << LANES
            while True:  # the first turn writes whether or not there is a row, and does not branch
                lane = simd.lowest_bit(bits | 1 << (PANEL - 1))
                scores[query, np.uint64(count)] = spill[np.uint64(at * PANEL + lane)]
                slots[query, np.uint64(count)] = panel * PANEL + lane
                count += bits != 0
                bits &= bits - 1
                if not bits:
                    break
            counts[query] = count


@jit
def scan(
    panels: Array,
    probes: Array,
    wanted: int,
    slack: float,
    order: Array,
    found: Array,
    reach: Array,
) -> int:
    """Find about ``wanted`` rows near each probe, and all that are at most ``slack`` farther.

    ``found`` gets their positions, then -1. Every other row is farther than the probe's ``reach``,
    which is -inf if ``found`` has too little room. Returns the most that any probe found.

    The rows are in random order, so those seen so far tell where the bar will end, and it is set
    near there at once. About once in a million times that is too high, and too few are found.
    """
    n_probes, room = len(probes) * TOGETHER, found.shape[1]
    scores = np.empty((n_probes, room + MOST_TILE_ROWS + LANES), np.int32)
    slots = np.empty((n_probes, room + MOST_TILE_ROWS + LANES), np.int32)
    bars, spill = np.empty(n_probes, np.int32), np.empty(TOGETHER * PANEL, np.int32)
    counts, limits = np.zeros(n_probes, np.int64), np.zeros(n_probes, np.int64)
    queries = np.empty(n_probes, np.uint64)
    for query in range(n_probes):
        bars[query], queries[query] = LEAST_KEY, query
    tile = max(1, min(MOST_TILE_ROWS // PANEL, _TILE_BYTES // (4 * PANEL * panels.shape[1])))
    start = np.int64(0)
    while start < len(panels):
        stop = start + np.minimum(min(tile, len(panels) - start), start + 1)
        expected = wanted * stop / len(panels)
        needed = min(wanted, int(expected + 4.5 * np.sqrt(expected) + 4))
        for group in range(len(probes)):
            first = group * TOGETHER
            own = probes[group], queries[first:]
            _scan_tile(panels, start, stop, *own, bars, scores, slots, counts, spill)
            for query in range(first, first + TOGETHER):
                count = counts[query]
                if count <= max(needed, limits[query] if stop < len(panels) else 0):
                    continue
                half = -np.float64(probes[group, 0, query - first])
                bar = bar_for(scores[query], count, needed)
                distance = np.sqrt(2 * max(half - bar + 1, 0.0)) + slack
                bar, kept = max(bars[query], int(half - distance * distance / 2) - 3), 0
                for at in range(count):
                    score = scores[query, at]
                    scores[query, kept], slots[query, kept] = score, slots[query, at]
                    kept += score > bar
                bars[query], counts[query] = (bar, kept) if kept <= room else (_GIVEN_UP, 0)
                limits[query] = min(room, kept + (kept >> 2) + 4)
        start = stop
    most = 0
    for query in range(len(found)):
        half = -np.float64(probes[query // TOGETHER, 0, query % TOGETHER])
        reach[query] = np.sqrt(2 * max(half - bars[query] - 1, 0.0))
        if bars[query] == _GIVEN_UP:
            reach[query] = -np.inf
        for at in range(counts[query]):
            found[query, at] = order[slots[query, at]]
        most = max(most, counts[query])
    return most


@jit
def scan_cells(
    panels: Array,
    edges: Array,
    probes: Array,
    cells: Array,
    wanted: int,
    order: Array,
    found: Array,
) -> None:
    """Fill ``found`` with the ``wanted`` best rows of each probe's ``cells``, a few more, then -1.

    ``edges`` says at which panel each cell starts, and a cell of -1 is none.
    The probes that visit a cell do so together,
    but each first visits its nearest two, which set a bar that few other rows pass.
    """
    n_probes = len(found)
    limit = wanted + (wanted >> 1) + LANES
    scores = np.empty((n_probes + 1, limit + _CELL_TILE * PANEL + LANES + 1), np.int32)
    slots = np.empty(scores.shape, np.int32)
    bars, counts = np.empty(n_probes + 1, np.int32), np.zeros(n_probes + 1, np.int64)
    for query in range(n_probes):
        bars[query] = LEAST_KEY
    bars[n_probes] = _GIVEN_UP  # it stands in where a cell's last visitors are too few
    spill, own = np.empty(TOGETHER * PANEL, np.int32), np.empty(probes.shape[1:], np.int32)
    queries, visitors = np.empty(TOGETHER, np.uint64), np.empty(cells.size, np.int64)
    for turn in range(2):
        ends = _sort_visits(cells[:, :2] if turn == 0 else cells[:, 2:], len(edges) - 1, visitors)
        for cell in range(len(edges) - 1):
            for first in range(ends[cell], ends[cell + 1], TOGETHER):
                for at in range(TOGETHER):
                    query = visitors[min(first + at, ends[cell + 1] - 1)]
                    for pair in range(len(own)):
                        own[pair, at] = probes[query // TOGETHER, pair, query % TOGETHER]
                    queries[at] = query if first + at < ends[cell + 1] else n_probes
                for start in range(edges[cell], edges[cell + 1], _CELL_TILE):
                    stop = min(start + _CELL_TILE, edges[cell + 1])
                    _scan_tile(
                        panels, start, stop, own, queries, bars, scores, slots, counts, spill
                    )
                    for each in queries:
                        if counts[each] > limit:
                            _keep_best(each, wanted, bars, scores, slots, counts)
    for query in range(n_probes):
        if counts[query] > wanted:
            _keep_best(np.uint64(query), wanted, bars, scores, slots, counts)
        for at in range(found.shape[1]):
            found[query, at] = order[slots[query, at]] if at < counts[query] else -1


@inner
def _sort_visits(cells: Array, n_cells: int, visitors: Array) -> Array:
    """List the probes cell by cell in ``visitors``. Returns where each cell's start."""
    ends = np.zeros(n_cells + 2, np.int64)
    for query in range(len(cells)):
        for cell in cells[query]:
            ends[cell + 2] += cell >= 0
    for cell in range(n_cells):
        ends[cell + 2] += ends[cell + 1]
    for query in range(len(cells)):
        for cell in cells[query]:
            if cell >= 0:
                visitors[ends[cell + 1]] = query
                ends[cell + 1] += 1
    return ends


@inner
def _keep_best(
    query: int, wanted: int, bars: Array, scores: Array, slots: Array, counts: Array
) -> None:
    """Keep ``wanted`` rows and a few more, and raise the bar to the worst of them."""
    count, kept = counts[query], np.int64(0)
    bar = bar_for(scores[query], count, wanted) + 1
    ties = wanted - count_above(scores[query], count, bar)
    for at in range(count):
        score = scores[query, at]
        scores[query, kept], slots[query, kept] = score, slots[query, at]
        ties -= score == bar
        kept += (score > bar) | ((score == bar) & (ties >= 0))
    bars[query], counts[query] = bar, kept
