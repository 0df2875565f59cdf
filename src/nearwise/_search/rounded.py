"""Exact search of large jobs, through rows rounded to 16-bit integers.

An x86 processor multiplies those twice as fast as float32, and with no further rounding. Drawing
rows into a ball brings none farther apart, and rounding moves each a known distance at most. So
the scan proves how far away every row that it passes over is, and the rest are measured exactly.

This module imports Numba.
"""

import numpy as np

from nearwise._search import ranking_loops, scanning_loops
from nearwise._search.scanning_loops import PANEL, RADIUS, TOGETHER
from nearwise._utils.blocks import slices
from nearwise._utils.compiled import aligned, frozen
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array

_BLOCK = 128  # queries
_SPARE_ROOM = 256  # for rows that nearly tie with the last neighbour


class RoundedRows:
    """``points`` (n_rows, width), float32 or float64, at two bytes a number.

    They lie in random order, as ``nearest`` needs, unless ``order`` is given.
    """

    def __init__(
        self, points: Array, centre: Array, n_jobs: int | None, order: Array | None = None
    ) -> None:
        self._points = frozen(points, np.float32 if points.dtype == np.float32 else float)
        self._centre = centre
        self._order = np.random.default_rng(0).permutation(len(points)) if order is None else order
        lengths = np.hypot.reduce(
            points[self._order[:: len(points) // 1024 + 1]] - centre, axis=1, initial=0
        )
        usual = np.median(lengths[lengths > 0]) if lengths.any() else 1.0
        self._scale = RADIUS / float(np.clip(2 * lengths.max(), usual, 16 * usual))
        self._panels = self._pack(self._points, self._order, PANEL, n_jobs)

    def nearest(
        self,
        queries: Array,
        k: int,
        groups: tuple[Array, Array] | None,
        largest_group: int,
        n_jobs: int | None,
    ) -> tuple[Array, Array, Array]:
        """Distances and positions as ``ExactSearch.nearest`` gives them, and which are unproven."""
        queries = frozen(queries, self._points.dtype if queries.dtype == np.float32 else float)
        wanted = k + largest_group
        error = np.sqrt(queries.shape[1]) + 0.01  # half a step in each column of both rows
        distances, positions = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        reach = np.empty(len(queries))

        def search(block: slice) -> None:
            own = queries[block]
            probes = self._pack(own, np.arange(len(own)), TOGETHER, 1)
            probes[-1, :, (len(own) - 1) % TOGETHER + 1 :] = probes[-1, :, :1]
            found = np.full((len(own), 2 * wanted + _SPARE_ROOM), -1, np.int64)
            most = scanning_loops.scan(
                self._panels, probes, wanted, 2 * error, self._order, found, reach[block]
            )
            found = np.ascontiguousarray(found[:, :most])
            if groups is not None:
                found[groups[1][found] == groups[0][block, None]] = -1
            own = frozen(own, float)
            ranking_loops.rank(self._points, own, found, distances[block], positions[block])

        run_threads(search, slices(len(queries), _BLOCK), n_jobs)
        return distances, positions, ~(distances[:, -1] * self._scale + error <= reach)

    def _pack(self, rows: Array, order: Array, size: int, n_jobs: int | None) -> Array:
        if not rows.shape[1] == len(self._centre) == self._points.shape[1]:  # the loops trust it
            raise ValueError(f"The index has {self._points.shape[1]} columns, not {rows.shape[1]}.")
        panels = aligned((-(-len(order) // size), 1 + (rows.shape[1] + 1) // 2, size), np.int32)
        panels[-1, 0] = ranking_loops.LEAST_KEY  # a place with no row never passes a bar

        def fill(block: slice) -> None:
            own = order[block.start * size : block.stop * size]
            scanning_loops.pack(rows, own, self._centre, self._scale, panels[block])

        if len(panels) <= 512:
            fill(slice(0, len(panels)))
        else:
            run_threads(fill, slices(len(panels), 512), n_jobs)
        return panels


class RoundedCells(RoundedRows):
    """The rows of an inverted file, cell by cell, for a search of a few cells."""

    def __init__(
        self, points: Array, centre: Array, centroids: Array, cell_of_row: Array, n_jobs: int | None
    ) -> None:
        sizes = np.bincount(cell_of_row, minlength=len(centroids))
        self._edges = np.append(0, np.cumsum(-(-sizes // PANEL)))
        rows = np.argsort(cell_of_row, kind="stable")
        shifts = PANEL * self._edges[:-1] - (sizes.cumsum() - sizes)
        order = np.full(PANEL * self._edges[-1], -1)
        order[np.arange(len(rows)) + shifts.repeat(sizes)] = rows
        empty = order < 0
        order[empty] = rows[np.linspace(0, len(rows) - 1, empty.sum()).astype(int)]
        super().__init__(points, centre, n_jobs, order)
        panel, lane = np.divmod(np.flatnonzero(empty), PANEL)
        self._panels[panel, :, lane] = 0
        self._panels[panel, 0, lane] = ranking_loops.LEAST_KEY
        self._centroids = RoundedRows(centroids, centre, 1)

    def candidates(self, queries: Array, n_cells: int, count: int) -> Array:
        """About ``count`` rows that look nearest in each query's nearest cells, then -1."""
        cells = self._centroids.nearest(queries, n_cells, None, 0, 1)[1]
        queries = frozen(queries, self._points.dtype if queries.dtype == np.float32 else float)
        probes = self._pack(queries, np.arange(len(queries)), TOGETHER, 1)
        found = np.empty((len(queries), count + count // 32), np.int64)
        scanning_loops.scan_cells(
            self._panels, self._edges, probes, cells, count, self._order, found
        )
        return found

    def rank(self, queries: Array, candidates: Array, k: int) -> tuple[Array, Array]:
        """The k nearest of each query's candidates, measured exactly."""
        distances, positions = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
        ranking_loops.rank(self._points, frozen(queries, float), candidates, distances, positions)
        return distances, positions
