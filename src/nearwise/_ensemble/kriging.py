"""The member that is kriging, or Gaussian process regression, under a learned map.

A large table is cut into cells, each solved on its own, so that cost is linear in rows. Members cut
in different places, and their average hides the seams.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from nearwise._ensemble.losses import Loss
from nearwise._ensemble.settings import Settings
from nearwise._ensemble.training_set import Finished, TrainingSet
from nearwise._math import cholesky, kriging, linalg
from nearwise._math.network import Network
from nearwise._math.partition import Partition
from nearwise._supervision.cross_fitting import SPARED
from nearwise._utils.blocks import map_blocks
from nearwise._utils.checks import make_rng
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_MOST_READY = 2**21  # numbers that are kept ready for the next rows
_TRIAL_ROWS = 10_000
_UNTESTED_NOISE = 0.15


@stored("kriging")
@dataclass(eq=False)
class Kriging:
    """The cases as points, cut into cells."""

    network: Annotated[Network | None, "network"]  # from features to points, unless they are points
    points: Annotated[Array, "points: matrix[cases, _]"]
    length: Annotated[float, "length"]  # of the kernel
    noise: Annotated[float, "noise"]
    nu: Annotated[float, "nu"]  # the order of Matérn's kernel
    cell_size: Annotated[int, "cell_size"]
    partition: Annotated[Partition, "partition"]
    cells: Annotated[Array, "cells: int[cases]"]  # the cases, cell by cell
    edges: Annotated[Array, "edges: int[_]"]  # where each cell starts
    means: Annotated[Array, "means: float[_, targets]"]
    coefficients: Annotated[Array, "coefficients: float[cases, targets]"]  # in the order of cells

    @classmethod
    def fit(
        cls, points: Array, loss: Loss, left_out: Array | None = None, **settings: Any
    ) -> tuple[Self, Array]:
        """The model, and the estimate for each case whose ``left_out`` is not negative.

        Such a case is estimated without all that have the same number. ``settings`` holds the
        fields from ``network`` to ``cell_size``.
        """
        left_out = np.full(len(points), -1) if left_out is None else left_out
        partition, cells = Partition.cut(points, settings["cell_size"])
        order = np.concatenate([kriging.validation_last(rows, left_out >= 0)[0] for rows in cells])
        width, edges = loss.response(slice(1)).shape[1], np.cumsum([0, *map(len, cells)])
        means, coefficients = np.empty((len(cells), width)), np.empty((len(points), width))
        settings |= {"points": points, "partition": partition, "cells": order, "edges": edges}
        model = cls(means=means, coefficients=coefficients, **settings)
        estimates = np.empty_like(coefficients)
        for cell in range(len(cells)):
            rows, own = model.solve(cell, loss, left_out)
            estimates[rows] = own
        return model, estimates[left_out >= 0]

    def predict(self, features: Array) -> Array:
        """(n_rows, n_targets)."""
        points = self.embed(features).astype(np.float64)
        if len(points) == 1:
            return self._estimate(points, self.partition.cell_of(points[0]))
        estimates = np.empty((len(points), self.means.shape[1]))
        for cell, rows in self.partition.sort(points):
            estimates[rows] = self._estimate(points[rows], cell)
        return estimates

    def embed(self, features: Array) -> Array:
        return features if self.network is None else self.network.predict(features)

    def extended(self, blocks: Iterable[Array], loss: Loss) -> Self:
        """With further cases, at these blocks of points. ``loss`` is of all."""
        dtype, most = self.points.dtype, np.finfo(self.points.dtype).max
        added = (points.clip(-most, most).astype(dtype) for points in blocks)
        return self._refitted(np.vstack([self.points, *added]), loss)

    def reduced(self, is_kept: Array, loss: Loss) -> Self:
        """Of the kept cases, whose loss that is. Only the cells that lost one are solved again."""
        stays = is_kept[self.cells]
        edges = np.append(0, stays.cumsum())[self.edges]
        if np.diff(edges).min() < min(edges[-1], self.cell_size // 4):  # a cell runs dry
            return self._refitted(self.points[is_kept], loss)
        model = replace(
            self,
            points=self.points[is_kept],
            cells=(is_kept.cumsum() - 1)[self.cells[stays]],
            edges=edges,
            means=self.means.copy(),
            coefficients=self.coefficients[stays],
        )
        for cell in np.flatnonzero(np.diff(edges) < np.diff(self.edges)).tolist():
            model.solve(cell, loss, np.full(edges[-1], -1))
        return model

    def renumbered(self, numbers: Array) -> Self:
        """With case i as case ``numbers[i]``."""
        return replace(self, points=self.points[numbers.argsort()], cells=numbers[self.cells])

    def _refitted(self, points: Array, loss: Loss) -> Self:
        kept = "network", "length", "noise", "nu", "cell_size"
        return self.fit(points, loss, **{name: getattr(self, name) for name in kept})[0]

    def _span(self, cell: int) -> slice:
        return slice(self.edges[cell], self.edges[cell + 1])

    def _near(self, cell: int) -> Array:
        return self.points[self.cells[self._span(cell)]].astype(np.float64) / self.length

    def solve(self, cell: int, loss: Loss, left_out: Array) -> tuple[Array, Array]:
        """Set this cell's coefficients. Gives its left-out cases, and their estimates."""
        rows, near = self.cells[self._span(cell)], self._near(cell)
        response, precision = loss.response(rows), loss.precision[rows]
        gram = kriging.kernel(near, near, nu=self.nu, upper=True)
        factor = kriging.factorise(gram, kriging.noise_of(self.noise, precision))
        self.means[cell] = np.average(response, axis=0, weights=precision + 1e-12)
        coefficients = cholesky.solve(factor, response - self.means[cell])
        self.coefficients[self._span(cell)] = coefficients
        first = int((left_out[rows] < 0).sum())
        errors = kriging.left_out_errors(factor, coefficients, len(rows) - first, left_out[rows])
        return rows[first:], response[first:] - errors

    def _estimate(self, points: Array, cell: int) -> Array:
        if (centres := self._ready.get(cell)) is None:
            near = self._near(cell)
            if len(self._ready) * near.size > _MOST_READY:
                self._ready.clear()
            centres = self._ready[cell] = kriging.Centres(near, self.nu)
        sums = centres.sums(points / self.length, self.coefficients[self._span(cell)])
        return np.asarray(self.means[cell] + sums)

    @cached_property
    def _ready(self) -> dict[int, kriging.Centres]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}


class Mapped(NamedTuple):
    """The rows under a map, and the held-out loss of kriging at each level of noise."""

    network: Network
    points: Array
    nu: float
    losses: Array
    rows: TrainingSet
    is_held: Array

    def finish(self, stage: int) -> Finished:
        rows, noise = self.rows, kriging.NOISES[stage] if self.is_held.any() else _UNTESTED_NOISE
        model, estimates = Kriging.fit(
            self.points,
            rows.loss,
            np.where(self.is_held, rows.folds, -1),
            network=self.network,
            length=1.0,
            noise=noise,
            nu=self.nu,
            cell_size=rows.settings.cell_size,
        )
        return Finished(model, rows.loss.response_link, estimates)


def learn_kriging(
    learn_map: Callable[[TrainingSet, Rng], Network],
    rows: TrainingSet,
    is_held: Array,
    seed: int,
    *,
    nu: float = 0.5,
    length: float = 2.0,
) -> Mapped:
    """Learn a map without the held-out rows. ``length`` is the kernel's, in typical distances."""
    network = learn_map(rows.take(~is_held), make_rng(seed))
    sample = network.predict(rows.piecewise.expand(rows.scaled[:2000]))
    axes = main_axes(sample, rows.settings.metric_width(rows.loss.n_outputs))
    network = network.then(axes / (length * kriging.typical_distance(sample @ axes)))

    def embed(scaled: Array) -> Array:
        return network.predict(rows.piecewise.expand(scaled))

    # Half precision moves a case by a thousandth of the kernel's length, and halves the model.
    points = map_blocks(rows.scaled, embed, axes.shape[1], len(rows.columns))
    points = points.clip(-6e4, 6e4).astype(np.float16)
    tested = is_held if rows.blocks is None else is_held & (rows.blocks == SPARED)
    losses, trial = np.zeros(1), slice(_TRIAL_ROWS)
    if is_held.any():
        tested = tested if tested[trial].sum() >= 10 else is_held
        known = rows.loss.codes[trial], tested[trial], rows.loss.precision[trial]
        groups = None if rows.groups is None else rows.groups[trial]
        losses = kriging.noise_losses(points[trial], *known, groups, nu=nu)
    return Mapped(network, points, nu, losses, replace(rows, scaled=rows.scaled[:, :0]), is_held)


def kriging_under(points: Array, loss: Loss, units: Array | None) -> Kriging:
    """Kriging under a finished metric, with the length and noise of least left-out error."""
    rows, trials = np.arange(0, len(points), max(1, len(points) // 50_000)), []
    known = loss.codes[rows], np.ones(len(rows), bool), loss.precision[rows]
    for length in (np.array([2, 0.5]) * kriging.typical_distance(points)).tolist():
        groups = None if units is None else units[rows]
        losses = kriging.noise_losses(points[rows] / length, *known, groups)
        trials.append((losses.min(), length, kriging.NOISES[losses.argmin()]))
    _, length, noise = min(trials)
    cell_size = Settings(len(points)).cell_size
    chosen = {"length": length, "noise": noise, "nu": 0.5, "cell_size": cell_size}
    return Kriging.fit(points, loss, network=None, **chosen)[0]


def main_axes(points: Array, most: int) -> Array:
    """At most ``most`` principal axes, as columns, less those along which rows barely differ."""
    centred = points - points.mean(axis=0, dtype=np.float64)
    values, axes = np.linalg.eigh(centred.T @ centred)
    count = np.clip((np.cumsum(values) > 1e-5 * values.sum()).sum(), 1, most)
    return linalg.fix_signs(axes[:, : -count - 1 : -1].T).T
