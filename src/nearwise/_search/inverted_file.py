"""An inverted file: rows are shared among the cells of a k-means, and a query visits a few."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from nearwise._math.linalg import sums_by
from nearwise._search.exact import ExactSearch
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

_ROWS_TO_TRAIN_A_CELL = 32
_LLOYD_STEPS = 6


@stored("inverted-file")
@dataclass(eq=False)
class InvertedFile:
    centroids: Annotated[Array, "centroids: float[_, _]"]
    cell_of_row: Annotated[Array, "cell_of_row: int[_]"]

    @classmethod
    def train(cls, points: Array, rng: Rng, n_jobs: int | None) -> Self:
        """About √n cells, placed on a sample of the rows."""
        n_cells = int(np.sqrt(len(points)))
        size = min(len(points), n_cells * _ROWS_TO_TRAIN_A_CELL)
        sample = points[np.sort(rng.choice(len(points), size, replace=False))]
        centroids = np.unique(rng.choice(sample, n_cells, replace=False), axis=0)
        for _ in range(_LLOYD_STEPS):
            cell = np.unique(_nearest(centroids, sample, n_jobs), return_inverse=True)[1]
            means = sums_by(cell, sample.astype(np.float64)) / np.bincount(cell)[:, None]
            centroids = means.astype(np.result_type(points, np.float32))
        return cls(centroids, _nearest(centroids, points, n_jobs))

    def extended(self, new_points: Array, n_jobs: int | None) -> Self:
        """The same cells, with further rows in them."""
        placed = _nearest(self.centroids, new_points, n_jobs)
        return replace(self, cell_of_row=np.append(self.cell_of_row, placed))

    def take(self, kept: Array) -> Self:
        """Only these rows. A cell that is left empty goes, since its centroid may be a row."""
        used, cell_of_row = np.unique(self.cell_of_row[kept], return_inverse=True)
        return type(self)(self.centroids[used], cell_of_row.astype(np.int32))

    def check(self, points: Array) -> None:
        """Compiled code trusts these sizes, and they may come from a file."""
        if not (
            self.centroids.shape[1] == points.shape[1]
            and np.isfinite(self.centroids).all()
            and len(self.cell_of_row) == len(points)
            and 0 <= self.cell_of_row.min() <= self.cell_of_row.max() < len(self.centroids)
        ):
            raise ValueError(
                "The model's search index is damaged. Copy the file again, or fit again."
            )


def _nearest(centroids: Array, rows: Array, n_jobs: int | None) -> Array:
    search = ExactSearch(centroids, n_uses=_LLOYD_STEPS)
    return search.nearest(rows, 1, n_jobs=n_jobs)[1][:, 0].astype(np.int32)
