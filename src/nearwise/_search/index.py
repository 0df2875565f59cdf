"""The rows that a model searches, with the choice between exact and approximate search."""

import copy
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np

from nearwise._search.exact import ExactSearch, Groups, in_blocks, nearest_of
from nearwise._search.inverted_file import InvertedFile
from nearwise._utils.checks import check_choice
from nearwise._utils.compiled import vector_bits
from nearwise._utils.messages import progress, warn
from nearwise._utils.parallel import map_rows, thread_count
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

MAX_EXACT_ROWS = 200_000  # search="auto" is exact up to here
LEAST_RECALL = 0.95

_TUNED_COUNTS = (10, 128)  # effort for any other count is interpolated
_TEST_QUERIES = 384
# Each try: the share of true neighbours that the visited cells hold, and candidates per neighbour.
_TRIES = ((0.965, 1), (0.972, 1), (0.98, 1), (0.99, 2), (0.998, 8))
_BLOCK = 2048  # queries: enough that several visit each cell while it is in the cache
_RETUNE_GROWTH = 1.1


@stored("index")
class Index:
    """Nearest-neighbour search among ``points``, of shape (n_rows, width), which are not copied.

    Approximate search may miss a neighbour, but the distances that it gives are exact.
    """

    points: Annotated[Array, "points: matrix[_, _]"]
    cells: Annotated[InvertedFile | None, "cells"]
    effort: Annotated[Array | None, "effort: int[_, 3]"]  # neighbours, cells to visit, candidates
    measured_recall: Annotated[float, "measured_recall"]
    measured_rows: Annotated[int, "measured_rows"]

    def __init__(
        self, points: Array, *, search: str = "auto", rng: Rng, n_jobs: int | None = None
    ) -> None:
        check_search(search)
        self.points = points
        self.cells = self.effort = None
        self.measured_recall, self.measured_rows = 1.0, len(points)
        if search == "exact" or (search == "auto" and len(points) <= MAX_EXACT_ROWS):
            return
        progress(f"Building an approximate index of {len(points):,} rows")
        self.cells = InvertedFile.train(points, rng, n_jobs)
        self.tune(rng, n_jobs)
        if search == "approximate" and self.cells is None:
            warn(f"No index of these rows has a recall of {LEAST_RECALL}, so search is exact.")
        elif (
            search == "auto" and self.effort is not None and 3 * self.effort[0, 1] >= self._n_cells
        ):
            self._give_up()  # rows with no structure: a third of the cells costs as much as all

    @property
    def kind(self) -> str:
        """The search in use: "exact" or "approximate"."""
        return "approximate" if self.cells is not None and vector_bits() else "exact"

    @property
    def recall(self) -> float:
        """The share of the true neighbours found, measured on a sample of the rows."""
        return self.measured_recall if self.kind == "approximate" else 1.0

    def nearest(
        self, queries: Array, k: int, *, groups: Groups = None, n_jobs: int | None = None
    ) -> tuple[Array, Array]:
        """Distances and positions, each (n_queries, k), as ``ExactSearch.nearest`` gives them."""
        own, theirs = groups or (None, None)
        return map_rows(self._nearest, queries, n_jobs, own, theirs=theirs, k=k, n_jobs=n_jobs)

    def _nearest(
        self, queries: Array, own: Array | None, theirs: Array | None, k: int, n_jobs: int | None
    ) -> tuple[Array, Array]:
        groups = None if own is None or theirs is None else (own, theirs)
        if self.kind == "exact":
            return self._exact.nearest(queries, k, groups=groups, n_jobs=n_jobs)
        assert self.effort is not None
        tuned, efforts = self.effort[:, 0], self.effort[:, 1:].T
        beyond = max(1, k / tuned[-1])
        visits, count = (int(np.interp(np.log(k), np.log(tuned), e) * beyond) for e in efforts)
        return self._approximate(queries, k, visits, max(count, k + 4), groups, n_jobs)

    def extended(self, new_points: Array, n_jobs: int | None = None) -> Self:
        """An index of these rows too, in the same cells. Recall is measured again as it grows."""
        index = copy.copy(self)
        index.points = np.concatenate([self.points, new_points], dtype=self.points.dtype)
        if self.cells is not None:
            index.cells = self.cells.extended(new_points, n_jobs)
            if len(index.points) > _RETUNE_GROWTH * self.measured_rows:
                index.tune(np.random.default_rng(len(index.points)), n_jobs)
        return index

    def take(self, kept: Array) -> Self:
        """An index of only these rows, in the same cells."""
        index = copy.copy(self)
        index.points = self.points[kept]
        if self.cells is not None:
            index.cells = self.cells.take(kept)
        return index

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    @property
    def _n_cells(self) -> int:
        return 0 if self.cells is None else len(self.cells.centroids)

    @cached_property
    def _exact(self) -> ExactSearch:
        return ExactSearch(self.points, keep_copy=self.kind == "exact")

    def _rounded(self, n_jobs: int | None) -> Any:
        """The centroids, and the rows cell by cell."""
        from nearwise._search.rounded import RoundedRows

        if "_built" not in vars(self):
            assert self.cells is not None
            self.cells.check(self.points)
            centre = self._exact.centre
            rows = RoundedRows(self.points, centre, n_jobs, self.cells.cell_of_row, self._n_cells)
            self._built = RoundedRows(self.cells.centroids, centre, 1), rows
        return self._built

    def _give_up(self) -> None:
        self.cells = self.effort = None
        vars(self).pop("_built", None)
        vars(self).pop("_exact", None)

    def _approximate(
        self, queries: Array, k: int, visits: int, count: int, groups: Groups, n_jobs: int | None
    ) -> tuple[Array, Array]:
        centroids, rows = self._rounded(n_jobs)
        visits, count = np.clip([visits, count], 1, [self._n_cells, len(self.points)]).tolist()

        def search(block: Array, own: Groups) -> tuple[Array, Array, Array]:
            near, squares, _ = centroids.candidates(block, visits)
            cells = nearest_of(near, squares, visits, None)[1]
            found, squares, _ = rows.candidates(block, count + 8 * (own is not None), cells)
            distances, positions = nearest_of(found, squares, k, own)
            short = positions[:, -1] < 0  # its cells are small
            if own is not None:  # or full of its own group
                barred = (own[1][found] == own[0][:, None]) & (found >= 0)
                short |= barred.sum(axis=1) > 8 + count // 4
            return distances, positions, short

        step = min(_BLOCK, 2**22 // count, max(512, len(queries) // thread_count(n_jobs) + 1))
        return in_blocks(search, self._exact.nearest, queries, k, groups, step, n_jobs)

    def tune(self, rng: Rng, n_jobs: int | None) -> None:
        """Find the least effort that reaches LEAST_RECALL, or else give the cells up."""
        if self.kind == "exact":  # Numba is turned off
            return self._give_up()
        n_rows = len(self.points)
        queries = self.points[rng.choice(n_rows, min(n_rows, _TEST_QUERIES), replace=False)]
        truth = self._exact.nearest(queries, min(_TUNED_COUNTS[-1] + 1, n_rows), n_jobs=n_jobs)
        tuned = [self._least_effort(queries, truth, k, n_jobs) for k in _TUNED_COUNTS]
        self.effort = np.array([effort for effort, _ in tuned])
        self.measured_recall, self.measured_rows = min(recall for _, recall in tuned), n_rows
        if self.measured_recall < LEAST_RECALL:
            self._give_up()

    def _least_effort(
        self, queries: Array, truth: tuple[Array, Array], k: int, n_jobs: int | None
    ) -> tuple[tuple[int, int, int], float]:
        """The effort for k neighbours and its recall, which is 0 if no try is enough."""
        assert self.cells is not None
        distances, positions = (part[:, : k + 1] for part in truth)
        size = distances.shape[1]
        first = min(1, size - 1)  # each query is a row, and finding itself earns nothing
        by_distance = ExactSearch(self.cells.centroids)
        order = by_distance.nearest(queries, self._n_cells, n_jobs=n_jobs)[1]
        turns = np.take_along_axis(order.argsort(), self.cells.cell_of_row[positions], axis=1)
        for share, factor in _TRIES:
            visits = int(np.quantile(turns[:, first:], share, method="higher")) + 1
            count = factor * (k + 4)
            found = self._approximate(queries, size, visits, count, None, n_jobs)[0]
            # By distance, not by position: a row that ties with a true neighbour is as good.
            recalls = (found[:, first:] <= distances[:, -1:] * (1 + 1e-6)).mean(axis=1)
            if recalls.mean() - 3 * recalls.std() / np.sqrt(len(recalls)) >= LEAST_RECALL:
                return (k, visits, count), float(recalls.mean())
        return (k, 0, 0), 0.0


def check_search(search: str) -> None:
    check_choice("search", search, ("auto", "exact", "approximate"))
