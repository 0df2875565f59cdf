"""Search of large jobs, through rows rounded to 16-bit integers.

An x86 processor multiplies those twice as fast as float32, and with no further rounding. Drawing
rows into a ball brings none farther apart, and rounding moves each a known distance at most. So
the scan proves how far away every row that it passes over is, and the rest are measured exactly.

This module imports Numba.
"""

import numpy as np

from nearwise._search import loops
from nearwise._utils.blocks import slices
from nearwise._utils.compiled import aligned, frozen
from nearwise._utils.parallel import run_threads
from nearwise._utils.simd import LANES
from nearwise._utils.types import Array

_RADIUS = 32_000  # of the ball that holds the rounded rows: no score overflows
_SPARE_ROOM = 256  # for rows that nearly tie with the last neighbour


class RoundedRows:
    """``points`` (n_rows, width), float32 or float64, at two bytes a number, cell by cell."""

    def __init__(
        self,
        points: Array,
        centre: Array,
        n_jobs: int | None,
        cell_of_row: Array | None = None,
        n_cells: int = 1,
    ) -> None:
        self._points = frozen(points, np.float32 if points.dtype == np.float32 else float)
        self._centre = centre
        if cell_of_row is None or n_cells == 1:  # the scan needs a lone cell in random order
            rows, sizes = np.random.default_rng(0).permutation(len(points)), np.array([len(points)])
        else:
            rows, sizes = (
                cell_of_row.argsort(kind="stable"),
                np.bincount(cell_of_row, None, n_cells),
            )
        sample = points[rows[:: len(rows) // 1024 + 1]]
        lengths = np.hypot.reduce(sample - centre, axis=1, initial=0)
        usual = np.median(lengths[lengths > 0]) if lengths.any() else 1.0
        self._scale = _RADIUS / float(np.clip(2 * lengths.max(), usual, 16 * usual))
        # Each cell fills whole panels. The row in each of their places is -1 if there is none.
        self._edges = np.append(0, np.cumsum(-(-sizes // LANES)))
        self._order = np.append(np.insert(rows, sizes.cumsum().repeat(-sizes % LANES), -1), -1)
        self._panels = aligned((self._edges[-1], 1 + (points.shape[1] + 1) // 2, LANES), np.int32)

        def fill(block: slice) -> None:
            own = self._order[block.start * LANES : block.stop * LANES]
            packed = self._pack(points.take(own, axis=0))
            packed[own < 0] = 0
            packed[own < 0, 0] = loops.LEAST_SCORE  # which never passes a bar
            self._panels[block] = packed.reshape(-1, LANES, packed.shape[1]).mT

        run_threads(fill, slices(len(self._panels), 2**16 // self._panels[0].size), n_jobs)

    def candidates(
        self, queries: Array, wanted: int, cells: Array | None = None
    ) -> tuple[Array, Array, Array]:
        """Each query's ``wanted`` nearest rows and a few more, with their squared distances.

        The rows are sorted by position, and -1 is none. Given each query's ``cells``, only those
        are scanned. Last comes each query's reach: every row that was passed over lies beyond it.
        """
        error = np.sqrt(queries.shape[1]) + 0.01  # half a step in each column of both rows
        if cells is None:
            visitors, ends = np.arange(len(queries)), np.array([0, len(queries)])
            slack, room = 2 * error, 2 * wanted + _SPARE_ROOM
        else:
            visitors, ends = _visits(cells, len(self._edges) - 1)
            slack, room = 0.0, wanted + wanted // 32
        probes = self._pack(np.vstack([queries, queries[:1]]))
        found, bars = np.full((len(queries), room), -1, np.int32), np.empty(len(probes), np.int32)
        most = loops.scan(
            self._panels, self._edges, probes, visitors, ends, wanted, slack, found, bars
        )
        rows = np.sort(self._order.take(found[:, :most]))
        squares = np.empty(rows.shape)
        loops.measure(self._points, frozen(queries, float), rows, squares)
        reach = np.sqrt(2 * np.maximum(-1.0 - probes[:-1, 0] - bars[:-1], 0))
        return rows, squares, (reach - error) / self._scale

    def _pack(self, rows: Array) -> Array:
        """The rows as the loops take them. One outside the ball goes to its surface."""
        width = self._points.shape[1]
        if rows.shape[1] != width:  # the loops trust it
            raise ValueError(f"The index has {width} columns, not {rows.shape[1]}.")
        moved = rows.astype(np.float64)
        moved -= self._centre
        moved *= self._scale
        outside = np.einsum("ij,ij->i", moved, moved) > _RADIUS**2
        far = moved[outside].clip(-1e100, 1e100)
        moved[outside] = far * (_RADIUS / np.linalg.norm(far, axis=1, keepdims=True))
        np.rint(moved, out=moved)
        packed = np.zeros((len(rows), 1 + (width + 1) // 2), np.int32)
        packed[:, 0] = np.einsum("ij,ij->i", moved, moved) / -2
        packed.view(np.int16)[:, 2 : 2 + width] = moved
        return packed


def _visits(cells: Array, n_cells: int) -> tuple[Array, Array]:
    """The queries, listed visit by visit, and where each visit starts. A cell of -1 is none.

    There are two rounds of the cells. In the first a query visits only its nearest two, which set
    a bar that few other rows pass.
    """
    visits = np.where(cells < 0, -1, cells + n_cells * (np.arange(cells.shape[1]) >= 2)).ravel()
    return visits.argsort() // cells.shape[1], np.bincount(
        visits + 1, None, 2 * n_cells + 1
    ).cumsum()
