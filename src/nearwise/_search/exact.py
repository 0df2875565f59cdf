"""Exact nearest-neighbour search, by blocks, in memory that does not grow as queries × rows.

A float32 matrix product scores every row, and only the best score of each run of rows is kept.
The k nearest rows must lie in the k best runs, which are then measured exactly. A query for which
float32 rounding could have hidden a nearer row is searched again in float64.

A large job goes first to the compiled loops of ``rounded.py``, which leave only the queries whose
answer they cannot prove.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearwise._utils.blocks import slices
from nearwise._utils.compiled import vector_bits
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array

_TILE_SCORES = 768 * 256  # a tile of scores stays in the processor's second cache
_TILE_CELLS = 2**19  # and a tile of rows, where it must be prepared, is small too
_SPARE_RUNS = 2
_COMPILED_ROWS, _COMPILED_PAIRS = 50_000, 2**26  # either repays loading Numba
_MOST_COMPILED_NEIGHBORS = 1024

Groups = tuple[Array, Array] | None  # the group numbers of the queries and of the rows


class ExactSearch:
    """The rows of ``points``, prepared for exact Euclidean search.

    Without ``keep_copy`` they are prepared anew for each block of queries, which saves memory.
    ``n_uses`` says how many searches of one size the whole job has.
    """

    def __init__(
        self, points: Array, *, keep_copy: bool = True, dtype: type = np.float32, n_uses: int = 1
    ) -> None:
        self.points, self._dtype, self._keeps_copy, self._n_uses = points, dtype, keep_copy, n_uses
        self.centre, self._scale = _robust_frame(points[:: max(1, len(points) // 1024)])
        self._kept_rounded: Any = None

    def nearest(
        self, queries: Array, k: int, *, groups: Groups = None, n_jobs: int | None = None
    ) -> tuple[Array, Array]:
        """Distances and positions, each (n_queries, k), nearest first.

        ``groups`` holds the group numbers of the queries and of the rows: a query never finds a
        row of its own group. Where fewer than k rows remain, the rest are inf and -1.
        """
        n_rows = len(self.points)
        largest = 0 if groups is None else int(np.bincount(groups[1]).max())
        if not (
            (n_rows >= _COMPILED_ROWS or n_rows * len(queries) * self._n_uses >= _COMPILED_PAIRS)
            and k + largest <= min(_MOST_COMPILED_NEIGHBORS, n_rows // 8)
            and self._dtype == np.float32
            and vector_bits() >= 256
        ):
            return self._by_products(queries, k, groups=groups, n_jobs=n_jobs)
        from nearwise._search.rounded import RoundedRows

        rounded = self._kept_rounded or RoundedRows(self.points, self.centre, n_jobs)
        self._kept_rounded = rounded if self._keeps_copy else None

        def search(block: Array, own: Groups) -> tuple[Array, Array, Array]:
            candidates, squares, reach = rounded.candidates(block, k + largest)
            distances, positions = nearest_of(candidates, squares, k, own)
            return distances, positions, ~(distances[:, -1] <= reach)

        step = int(np.clip(2**22 // n_rows, 256, 1024))
        return in_blocks(search, self._by_products, queries, k, groups, step, n_jobs)

    @cached_property
    def _copy(self) -> Array:
        n_rows, width = self.points.shape
        prepared: Array = np.empty((n_rows, width + 1), self._dtype)
        for tile in slices(n_rows, _TILE_CELLS // 8 // width):
            prepared[tile] = self._prepare(tile)
        return prepared

    def _by_products(
        self, queries: Array, k: int, *, groups: Groups, n_jobs: int | None
    ) -> tuple[Array, Array]:
        n_rows, width = self.points.shape
        largest = 0 if groups is None else int(np.bincount(groups[1]).max())
        # Looking past a small group costs less than masking it in every score.
        masked = largest > n_rows // 1000
        count = k + _SPARE_RUNS + (0 if masked else largest)
        run = int(np.clip(np.sqrt(2 * n_rows / (count * (width + 8))), 1, 64))
        step = int(np.clip(2**23 // (n_rows // run + 1), 16, 256))
        search = partial(self._search, k=k, run=run, count=count, masked=masked)
        return in_blocks(search, self._in_float64, queries, k, groups, step, n_jobs)

    def _in_float64(self, queries: Array, k: int, **options: Any) -> tuple[Array, Array]:
        finer = ExactSearch(self.points, keep_copy=False, dtype=np.float64)
        return finer.nearest(queries, k, **options)

    def _near_origin(self, rows: Array) -> Array:
        return np.clip((rows - self.centre) * self._scale, -1e15, 1e15)

    def _prepare(self, tile: slice) -> Array:
        """These rows near the origin, each followed by its squared length."""
        rows: Array = self._near_origin(self.points[tile]).astype(self._dtype, copy=False)
        return np.column_stack([rows, np.einsum("ij,ij->i", rows, rows)])

    def _search(
        self, queries: Array, groups: Groups, k: int, run: int, count: int, masked: bool
    ) -> tuple[Array, Array, Array]:
        n_rows, width = self.points.shape
        centred = self._near_origin(queries)
        tile_rows = min(_TILE_SCORES // len(queries), max(768, _TILE_CELLS // width), n_rows)
        stride = -(-tile_rows // run)
        best = self._best_of_runs(centred, run, stride, groups if masked else None)
        runs, passed_over = _least(best, count)
        firsts = runs // stride * (stride * run) + runs % stride
        candidates = (firsts[:, :, None] + stride * np.arange(run)).reshape(len(queries), -1)
        candidates.sort()  # so that rows which tie come in their order
        candidates[candidates >= n_rows] = -1
        distances, positions = rank_candidates(self.points, queries, candidates, k, groups)
        norms, last = np.linalg.norm(centred, axis=1), distances[:, -1] * self._scale
        rounding = 2 * np.finfo(self._dtype).eps * (2 * norms + last) ** 2
        with np.errstate(invalid="ignore"):
            unproven = passed_over + norms**2 - rounding < last**2
        # Rows that tie to five digits are the same distance for every purpose.
        unproven &= (last > 0) & (rounding > 2e-5 * last**2)
        return distances, positions, unproven & (self._dtype == np.float32)

    def _best_of_runs(self, centred: Array, run: int, stride: int, groups: Groups) -> Array:
        """The least of |row|² − 2 row·query over each run of rows: (n_runs, n_queries).

        A run's rows lie ``stride`` apart in their tile, so the minimum is of whole slabs of memory.
        """
        n_rows, dtype, step = len(self.points), self._dtype, run * stride
        probes: Array = np.vstack([-2 * centred.T, np.ones(len(centred))]).astype(dtype)
        best: Array = np.empty((-(-n_rows // step), stride, len(centred)), dtype)
        scores: Array = np.empty((step, len(centred)), dtype)
        slabs = scores.reshape(run, stride, -1)
        for tile, least in zip(slices(n_rows, step), best, strict=True):
            size = tile.stop - tile.start
            rows = self._copy[tile] if self._keeps_copy else self._prepare(tile)
            np.matmul(rows, probes, out=scores[:size])
            if size < step:
                scores[size:] = np.inf
            if groups is not None:
                np.putmask(scores[:size], groups[1][tile, None] == groups[0], np.inf)
            np.minimum.reduce(slabs, out=least)
        return best.reshape(-1, len(centred))


def _least(scores: Array, count: int) -> tuple[Array, Array]:
    """Where each column's ``count`` least scores are, (n_columns, count), and its next least.

    A long column is first cut to the bundles with the least minima, as the rows were to runs.
    """
    length, n_columns = scores.shape
    if length <= count:
        return np.broadcast_to(np.arange(length), (n_columns, length)), np.full(n_columns, np.inf)
    columns = np.arange(n_columns)[:, None]
    fan = int(np.sqrt(length / count / 2))
    if fan < 3:
        order = np.argpartition(np.ascontiguousarray(scores.T), count)
        return order[:, :count], scores[order[:, count], columns[:, 0]]
    stride = length // fan
    minima = scores[: fan * stride].reshape(fan, stride, -1).min(axis=0)
    bundles = np.argpartition(np.ascontiguousarray(minima.T), count)[:, : count + 1]
    places = (bundles[:, None] + stride * np.arange(fan)[:, None]).reshape(n_columns, -1)
    places = np.hstack([places, np.tile(np.arange(fan * stride, length), (n_columns, 1))])
    kept = scores.take(places * n_columns + columns)
    order = np.argpartition(kept, count)
    return places[columns, order[:, :count]], kept[columns[:, 0], order[:, count]]


def _robust_frame(sample: Array) -> tuple[Array, float]:
    """A centre and a scale that bring most rows near the unit ball, where float32 can hold them."""
    sample = sample.astype(np.float64)
    centre = np.median(sample, axis=0)
    reach = np.abs(sample - centre).max(axis=1)
    return centre, 1 / float(np.median(reach[reach > 0])) if reach.any() else 1.0


def in_blocks(
    search: Callable[[Array, Groups], tuple[Array, Array, Array]],
    surer: Callable[..., tuple[Array, Array]],
    queries: Array,
    k: int,
    groups: Groups,
    step: int,
    n_jobs: int | None,
) -> tuple[Array, Array]:
    """Distances and positions by ``search``, or by ``surer`` for the queries that it doubts."""
    distances, positions = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
    doubtful = np.empty(len(queries), dtype=bool)

    def fill(block: slice) -> None:
        own = groups and (groups[0][block], groups[1])
        distances[block], positions[block], doubtful[block] = search(queries[block], own)

    run_threads(fill, slices(len(queries), step), n_jobs)
    if doubtful.any():
        own = groups and (groups[0][doubtful], groups[1])
        found = surer(queries[doubtful], k, groups=own, n_jobs=n_jobs)
        distances[doubtful], positions[doubtful] = found
    return distances, positions


def rank_candidates(
    points: Array, queries: Array, candidates: Array, k: int, groups: Groups = None
) -> tuple[Array, Array]:
    """The k nearest of each query's candidate rows, measured exactly. A candidate of -1 is none."""
    squares, dtype = np.empty(candidates.shape), np.result_type(points, queries, np.float32)
    for block in slices(len(queries), 2**17 // (candidates.shape[1] * points.shape[1])):
        gaps = points.take(candidates[block], axis=0).astype(dtype, copy=False)
        gaps -= queries[block, None]
        squares[block] = np.einsum("ijk,ijk->ij", gaps, gaps)
    return nearest_of(candidates, squares, k, groups)


def nearest_of(candidates: Array, squares: Array, k: int, groups: Groups) -> tuple[Array, Array]:
    """As ``rank_candidates``, given their squared distances. Those that tie keep their order."""
    if (lacking := k - candidates.shape[1]) > 0:
        padding = (0, 0), (0, lacking)
        candidates, squares = (
            np.pad(candidates, padding, constant_values=-1),
            np.pad(squares, padding),
        )
    if groups is not None:
        candidates = np.where(groups[1][candidates] == groups[0][:, None], -1, candidates)
    squares[candidates < 0] = np.inf
    order = squares.argsort()[:, : k + 1]
    starts = np.arange(0, squares.size, squares.shape[1])[:, None]
    least = squares.take(starts + order)
    # A stable sort is several times slower, so it is only for the queries that need it.
    tied = (least[:, 1:] == least[:, :-1]).any(axis=1)
    order[tied] = squares[tied].argsort(kind="stable")[:, : k + 1]
    return np.sqrt(least[:, :k]), candidates.take(starts + order[:, :k])
