"""Kriging under each of the metric's members, averaged.

A large table is cut into cells, each solved on its own, so that cost is linear in rows. Members cut
in different places, and their average hides the seams.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._math import cholesky, kriging
from nearwise._math.kriging import KernelParameters
from nearwise._math.partition import Partition
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_MOST_KEPT = 2**21  # numbers that a view keeps ready for single rows


def cell_size(n_cases: int) -> int:
    """Cells shrink as the table grows, since a row costs the square of its cell's size."""
    return int(np.clip(2000 * (37_000 / n_cases) ** 0.45, 500, 2000))


@stored("kriged-view")
@dataclass
class KrigedView:
    """The cases under one member, cut into cells."""

    points: Annotated[Array, "points: matrix[cases, _]"]
    kernel: Annotated[KernelParameters, "kernel"]
    partition: Annotated[Partition, "partition"]
    cells: Annotated[Array, "cells: int[cases]"]  # the cases, cell by cell
    edges: Annotated[Array, "edges: int[_]"]  # where each cell starts
    means: Annotated[Array, "means: float[_, targets]"]
    coefficients: Annotated[Array, "coefficients: float[cases, targets]"]  # in the order of cells

    @property
    def is_large(self) -> bool:
        """Whether its kernels repay loading Numba."""
        return len(self.points) >= 20_000

    def span(self, cell: int) -> slice:
        return slice(self.edges[cell], self.edges[cell + 1])

    def near(self, cell: int) -> Array:
        return (
            self.points[self.cells[self.span(cell)]].astype(np.float64) / self.kernel.length_scale
        )

    def factor(self, cases: CaseStore, cell: int) -> Array:
        near, rows = self.near(cell), self.cells[self.span(cell)]
        noise = kriging.noise_of(
            self.kernel.noise, cases.sample_weight(rows), self.kernel.least_noise
        )
        gram = kriging.kernel(near, near, nu=self.kernel.nu, upper=True, compiled=self.is_large)
        return kriging.factorise(gram, noise)

    def similarities(self, points: Array, cell: int) -> Array:
        scaled = points.astype(np.float64) / self.kernel.length_scale
        return kriging.kernel(scaled, self.near(cell), nu=self.kernel.nu)

    def score_one(self, point: Array) -> Array:
        """One row's score. Its cell is kept ready for the next, as a server asks row by row."""
        point = point.astype(np.float64)
        cell = self.partition.cell_of(point)
        if (ready := self._ready.get(cell)) is None:
            near = self.near(cell)
            if len(self._ready) * near.size > _MOST_KEPT:
                self._ready.clear()
            ready = self._ready[cell] = kriging.Centres(near, self.kernel.nu), self.span(cell)
        point /= self.kernel.length_scale
        return np.asarray(
            self.means[cell] + ready[0].sum_of_one(point, self.coefficients[ready[1]])
        )

    @cached_property
    def _ready(self) -> dict[int, tuple[kriging.Centres, slice]]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}

    def solve(
        self, cases: CaseStore, cell: int, validation: Array, units: Array | None
    ) -> tuple[Array, Array]:
        """Set this cell's coefficients. Gives its validation cases and their left-out scores."""
        rows = self.cells[self.span(cell)]
        targets, factor = cases.outcomes.coded(rows), self.factor(cases, cell)
        self.means[cell] = np.average(targets, axis=0, weights=cases.sample_weight(rows))
        coefficients = cholesky.solve(factor, targets - self.means[cell])
        self.coefficients[self.span(cell)] = coefficients
        count = int(validation[rows].sum())
        groups = None if units is None else units[rows]
        errors = kriging.left_out_errors(factor, coefficients, count, groups)
        return rows[len(rows) - count :], targets[len(rows) - count :] - errors

    def reduced(self, cases: CaseStore, is_kept: Array) -> Self:
        """Of the kept cases. Only the cells that lost one are solved again."""
        stays, none = is_kept[self.cells], np.zeros(len(cases), dtype=bool)
        view = replace(
            self,
            points=self.points[is_kept],
            cells=(is_kept.cumsum() - 1)[self.cells[stays]],
            edges=np.append(0, stays.cumsum())[self.edges],
            means=self.means.copy(),
            coefficients=self.coefficients[stays],
        )
        for cell in np.flatnonzero(np.diff(view.edges) < np.diff(self.edges)):
            view.solve(cases, int(cell), none, None)
        return view


@stored("kriging")
@dataclass
class Kriging(Rule):
    views: Annotated[list[KrigedView], "views"]

    @classmethod
    def fit(
        cls,
        cases: CaseStore,
        views: list[Array],
        kernels: list[KernelParameters],
        validation: list[Array],
        units: Array | None,
        n_jobs: int | None,
    ) -> tuple[Self, Array, Array]:
        """The rule, some cases, and their scores by the members that did not see them.

        ``validation`` has a mask of the cases for each view.
        """

        def cut(at: int) -> KrigedView:
            points = views[at]
            partition, cells = Partition.cut(points, cell_size(len(points)))
            order = np.concatenate(
                [kriging.validation_last(rows, validation[at])[0] for rows in cells]
            )
            edges = np.cumsum([0, *map(len, cells)])
            empty = [
                np.empty((count, cases.outcomes.n_outputs)) for count in (len(cells), len(points))
            ]
            return KrigedView(points, kernels[at], partition, order, edges, *empty)

        rule = cls(run_threads(cut, range(len(views)), n_jobs))
        tasks = [(at, cell) for at, v in enumerate(rule.views) for cell in range(len(v.means))]
        solved = run_threads(
            lambda task: rule.views[task[0]].solve(cases, task[1], validation[task[0]], units),
            tasks,
            n_jobs,
        )
        tested = np.flatnonzero(np.any(validation, axis=0))
        scores, shares = (
            np.zeros((len(tested), cases.outcomes.n_outputs)),
            np.zeros((len(tested), 1)),
        )
        for (at, _), (rows, left_out) in zip(tasks, solved, strict=True):
            places = np.searchsorted(tested, rows)
            scores[places] += kernels[at].weight * left_out
            shares[places] += kernels[at].weight
        return rule, tested, scores / shares

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        points = queries.views()
        if len(points[0]) == 1:
            parts = zip(self.views, points, strict=True)
            return np.array([sum(v.kernel.weight * v.score_one(own[0]) for v, own in parts)])
        compiled = len(points[0]) >= (1000 if self.views[0].is_large else 10_000)

        def score(task: tuple[int, int, Array]) -> Array:
            at, cell, rows = task
            view = self.views[at]
            centres = kriging.Centres(view.near(cell), view.kernel.nu, compiled)
            scaled = points[at][rows].astype(np.float64) / view.kernel.length_scale
            return view.means[cell] + centres.sums(scaled, view.coefficients[view.span(cell)])

        tasks = [
            (at, cell, rows[block])
            for at, cell, rows in self._visits(points)
            for block in slices(len(rows), 1024)
        ]
        scores = np.zeros((len(points[0]), cases.outcomes.n_outputs))
        for (at, _, rows), part in zip(
            tasks, run_threads(score, tasks, queries.n_jobs), strict=True
        ):
            scores[rows] += self.views[at].kernel.weight * part
        return scores

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        points = queries.views()

        def weigh(task: tuple[int, int, Array]) -> Array:
            at, cell, rows = task
            view = self.views[at]
            similar = view.similarities(points[at][rows], cell)
            return cholesky.solve(view.factor(cases, cell), similar.T).T

        shape = len(points[0]), len(cases.index.points)
        weights, baseline = sparse.csr_array(shape), np.zeros((shape[0], cases.outcomes.n_outputs))
        visits = self._visits(points)
        for at, view in enumerate(self.views):
            tasks = [task for task in visits if task[0] == at]
            share, entries = view.kernel.weight, []
            for (_, cell, rows), part in zip(
                tasks, run_threads(weigh, tasks, queries.n_jobs), strict=True
            ):
                baseline[rows] += share * np.outer(1 - part.sum(axis=1), view.means[cell])
                places = np.meshgrid(rows, view.cells[view.span(cell)], indexing="ij")
                entries.append([share * part.ravel(), *(place.ravel() for place in places)])
            values, *where = (np.concatenate(column) for column in zip(*entries, strict=True))
            weights += sparse.csr_array((values, tuple(where)), shape=shape)
        return weights, baseline

    def extended(self, cases: CaseStore, added: Queries) -> Self:
        both = zip(self.views, added.views(), strict=True)
        views = [np.vstack([view.points, points]) for view, points in both]
        none = [np.zeros(len(cases), dtype=bool)] * len(views)
        return self.fit(
            cases, views, [view.kernel for view in self.views], none, None, added.n_jobs
        )[0]

    def reduced(self, cases: CaseStore, is_kept: Array, n_jobs: int | None) -> Self:
        left = (np.add.reduceat(is_kept[v.cells], v.edges[:-1], dtype=int) for v in self.views)
        if min(sizes.min() for sizes in left) >= min(len(cases), cell_size(len(cases)) // 4):
            return replace(
                self, views=run_threads(lambda v: v.reduced(cases, is_kept), self.views, n_jobs)
            )
        views = [view.points[is_kept] for view in self.views]  # a cell runs dry: cut them anew
        none = [np.zeros(len(cases), dtype=bool)] * len(views)
        return self.fit(cases, views, [view.kernel for view in self.views], none, None, n_jobs)[0]

    def _visits(self, points: list[Array]) -> list[tuple[int, int, Array]]:
        """Each view and cell that some queries fall in, with those queries."""
        return [
            (at, cell, rows)
            for at, view in enumerate(self.views)
            for cell, rows in view.partition.sort(points[at])
        ]


def chosen_kernels(cases: CaseStore, points: Array, units: Array | None) -> list[KernelParameters]:
    """The length and noise of least left-out error, for a metric that does not bring its own."""
    rows = np.arange(0, len(points), max(1, len(points) // 50_000))
    targets = cases.outcomes.coded(rows)
    if cases.outcomes.labels is None:
        targets = (targets - targets.mean(axis=0)) / (targets.std(axis=0) + 1e-300)
    weight, groups = (
        cases.sample_weight(rows),
        None if units is None else units[rows],
    )
    trials = []
    for length in np.array([2, 0.5]) * kriging.typical_distance(points):
        everyone = np.ones(len(rows), dtype=bool)
        tested, errors = kriging.noise_trials(
            points[rows] / length, targets, everyone, weight, groups
        )
        losses = (errors**2).sum(axis=2) @ weight[tested] / weight[tested].sum()
        trials += [(loss, length, n) for loss, n in zip(losses, kriging.NOISES, strict=True)]
    _, length, noise = min(trials)
    return [KernelParameters(1.0, float(length), noise)]
