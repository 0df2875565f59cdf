"""The approximate index: an inverted file, and FAISS's scan of it in four-bit codes.

Rows are shared among the cells of a k-means, and a query visits only the nearest cells. The whole
index is a few plain arrays, from which FAISS's object is built: its own reader never sees a file.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from nearwise._search.exact import rank_candidates, robust_frame
from nearwise._utils.blocks import slices
from nearwise._utils.messages import import_extra
from nearwise._utils.parallel import one_blas_thread, run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_ROWS_TO_TRAIN_A_CELL = 32
_LEVELS = 16
_STEP = 0.335  # in standard deviations: the best even spacing of 16 levels for a normal variable
_DROPPED_VARIANCE = 0.03  # of the variance within cells
_LEAST_WIDTH = 16
_BLOCK = 8192


@contextmanager
def _faiss() -> Iterator[Any]:
    """FAISS on one thread. Its own pool would spin against ours and BLAS's."""
    faiss = import_extra("faiss", "faiss")
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # OpenMP keeps this for each calling thread
    try:
        yield faiss
    finally:
        faiss.omp_set_num_threads(before)


@stored("inverted-file")
@dataclass(eq=False)
class InvertedFile:
    """The cell of each row, and how rows are turned into codes."""

    centre: Annotated[Array, "centre: float[columns]"]
    # To the space of the centroids and the codes
    projection: Annotated[Array, "projection: float[columns, width]"]
    centroids: Annotated[Array, "centroids: float[cells, width]"]
    cell_of_row: Annotated[Array, "cell_of_row: int[_]"]
    # The codes' spacing for rows, and for their offsets from a centroid
    steps: Annotated[Array, "steps: float[2, width]"]
    # Slower to scan, but fine enough for tight clusters
    codes_offsets: Annotated[bool, "codes_offsets"] = False
    # Scanned as 16-bit integers by ``rounded.py``, in place of either kind of code
    rounds_rows: Annotated[bool, "rounds_rows?"] = False

    @classmethod
    def train(cls, points: Array, rng: Rng, n_jobs: int | None) -> Self:
        """About √n cells, placed on a sample of the rows."""
        n_cells = int(np.sqrt(len(points)))
        size = min(len(points), n_cells * _ROWS_TO_TRAIN_A_CELL)
        sample = points[np.sort(rng.choice(len(points), size, replace=False))]
        centre, scale = robust_frame(sample)
        sample = np.clip((sample - centre) * scale, -1e6, 1e6).astype(np.float32)
        with one_blas_thread(), _faiss() as faiss:
            seed = int(rng.integers(2**31 - 1))
            means = faiss.Kmeans(
                sample.shape[1], n_cells, niter=6, seed=seed, min_points_per_centroid=1
            )
            means.train(sample)
            offsets = sample - means.centroids[_nearest_cell(sample, means.centroids)]
            turn = _even_frame(sample, float(np.median(np.square(offsets).sum(axis=1))), rng)
            shift = np.median(sample @ turn, axis=0) @ turn.T
            spreads = [_spread((sample - shift) @ turn), _spread(offsets @ turn)]
            cells = cls(
                centre + shift / scale,
                turn * scale,
                ((means.centroids - shift) @ turn).astype(np.float32),
                np.empty(0, np.int32),
                (_STEP * np.array(spreads)).astype(np.float32),
            )
        return cells.extended(points, n_jobs)

    def extended(self, new_points: Array, n_jobs: int | None) -> Self:
        """The same cells, with further rows in them."""

        def place(block: slice) -> Array:
            return _nearest_cell(self.project(new_points[block]), self.centroids)

        placed = run_threads(place, slices(len(new_points), _BLOCK), n_jobs)
        return replace(self, cell_of_row=np.concatenate([self.cell_of_row, *placed]))

    def check(self, n_rows: int) -> None:
        """Compiled code trusts these sizes, and they may come from a file."""
        n_cells, width = self.centroids.shape
        numbers = (self.centre, self.projection, self.centroids, self.steps)
        if not (
            width % 2 == 0 < width == self.projection.shape[1]
            and self.centroids.dtype == np.float32
            and self.steps.shape == (2, width)
            and all(np.isfinite(array).all() for array in numbers)
            and (self.steps > 0).all()
            and self.cell_of_row.shape == (n_rows,)
            and 0 <= self.cell_of_row.min() <= self.cell_of_row.max() < n_cells
        ):
            raise ValueError(
                "The model's search index is damaged. Copy the file again, or fit again."
            )

    def project(self, rows: Array) -> Array:
        """Rows in the space of the centroids, as float32."""
        return np.clip((rows - self.centre) @ self.projection, -1e6, 1e6).astype(np.float32, "C")


class CellScanner:
    """FAISS's index of ``points``, at half a byte for each number."""

    block = 512  # queries

    def __init__(self, cells: InvertedFile, points: Array, n_jobs: int | None) -> None:
        cells.check(len(points))
        self._cells, self._points = cells, points
        n_cells, width = cells.centroids.shape
        step = cells.steps[int(cells.codes_offsets)]
        codes = np.empty((len(points), width // 2), np.uint8)

        def encode(block: slice) -> None:
            rows = cells.project(points[block])
            if cells.codes_offsets:
                rows -= cells.centroids[cells.cell_of_row[block]]
            levels = np.clip(rows / step + _LEVELS / 2, 0, _LEVELS - 1).astype(np.uint8)
            codes[block] = levels[:, ::2] | levels[:, 1::2] << 4

        run_threads(encode, slices(len(points), _BLOCK // 4), n_jobs)
        order = np.argsort(cells.cell_of_row, kind="stable").astype(np.int64)
        ends = np.cumsum(np.bincount(cells.cell_of_row, minlength=n_cells))
        with _faiss() as faiss:
            self._centroids = faiss.IndexFlatL2(width)
            self._centroids.add(cells.centroids)
            plain = faiss.IndexIVFPQ(self._centroids, width, n_cells, width, 4)
            values = np.outer(step, np.arange(_LEVELS) - (_LEVELS - 1) / 2)
            faiss.copy_array_to_vector(values.astype(np.float32).ravel(), plain.pq.centroids)
            plain.by_residual, plain.is_trained = bool(cells.codes_offsets), True
            for cell, rows in enumerate(np.split(order, ends[:-1])):
                own = codes[rows]
                plain.invlists.add_entries(cell, len(own), *map(faiss.swig_ptr, (rows, own)))
            plain.ntotal = len(points)
            if cells.codes_offsets:
                plain.precompute_table()
            self._index = faiss.IndexIVFPQFastScan(plain)
            self._index.orig_invlists = None  # it points into the index that is dropped here

    def candidates(self, queries: Array, n_cells: int, count: int) -> Array:
        """The rows that look nearest in the nearest cells, then -1: (n_queries, count)."""
        rows, centroids = self._cells.project(queries), self._cells.centroids
        # FAISS would choose the cells itself, in three times as long.
        squares = rows @ (-2 * centroids.T)
        squares += np.square(centroids).sum(axis=1)
        cells = np.argpartition(squares, n_cells - 1)[:, :n_cells].astype(np.int64, order="C")
        squares = np.take_along_axis(squares, cells, 1) + np.square(rows).sum(axis=1)[:, None]
        rough = np.empty((len(rows), count), np.float32)
        found = np.empty((len(rows), count), np.int64)
        with _faiss() as faiss:
            visit = faiss.SearchParametersIVF(nprobe=n_cells)
            arrays = map(faiss.swig_ptr, (cells, squares, rough, found))
            self._index.search_preassigned_c(
                len(rows), faiss.swig_ptr(rows), count, *arrays, False, visit
            )
        return found

    def rank(self, queries: Array, candidates: Array, k: int) -> tuple[Array, Array]:
        return rank_candidates(self._points, queries, candidates, k)


def _nearest_cell(rows: Array, centroids: Array) -> Array:
    probes = np.vstack([centroids.T, -0.5 * np.square(centroids).sum(axis=1)])
    rows = np.column_stack([rows, np.ones(len(rows), np.float32)])
    nearest = np.empty(len(rows), np.int32)
    for block in slices(len(rows), 2**17 // len(centroids)):
        nearest[block] = (rows[block] @ probes).argmax(axis=1)
    return nearest


def _even_frame(sample: Array, within_cells: float, rng: Rng) -> Array:
    """A map that keeps distance, but for the faintest directions, and spreads it over its outputs.

    Every output gets four bits, so mixing spends them where the variance is.
    """
    centred = sample - sample.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(sample))
    dropped = np.searchsorted(np.cumsum(variances[:-1]), _DROPPED_VARIANCE * within_cells)
    kept = axes[:, dropped:]
    width = max(_LEAST_WIDTH, -(-kept.shape[1] // 4) * 4)
    return kept @ np.linalg.qr(rng.standard_normal((width, kept.shape[1])))[0].T


def _spread(values: Array) -> Array:
    """Each column's standard deviation, as a normal variable's, unmoved by outliers."""
    return np.maximum(np.quantile(np.abs(values[:: len(values) // 4096 + 1]), 0.98, 0) / 2.33, 1e-9)
