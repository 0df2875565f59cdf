"""Conformal intervals, scaled by the errors on similar held-out cases."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._search.exact import ExactSearch
from nearwise._utils.blocks import slices
from nearwise._utils.messages import warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("intervals")
@dataclass
class Intervals:
    points: Annotated[Array, "points: matrix[n, _]"]
    errors: Annotated[Array, "errors: float[n, targets]"]  # absolute
    weight: Annotated[Array, "weight: float[n]"]
    ratios: Annotated[Array, "ratios: float[n, targets]"]  # each error over that of its neighbours
    n_near: Annotated[int, "n_near"] = 25
    prior: Annotated[float, "prior"] = 10.0  # the overall mean error counts as so many neighbours

    @classmethod
    def fit(
        cls, points: Array, errors: Array, weight: Array, groups: Array, n_jobs: int | None
    ) -> Self:
        intervals = cls(points, errors, weight, errors)
        if len(points):
            intervals.ratios = errors / intervals._typical(points, (groups, groups), n_jobs)
        return intervals

    def half_widths(self, points: Array, coverage: float, n_jobs: int | None) -> Array:
        """(n_rows, n_targets); infinite where too few cases were held out to promise coverage."""
        count = len(self.errors)
        if coverage * (count + 1) > count + 1e-9:
            warn(
                f"{count} held-out case(s) are too few for {100 * coverage:g}% intervals, so they "
                "are unbounded. Ask for less coverage, or fit on more rows."
            )
            return np.full((len(points), self.errors.shape[1]), np.inf)
        level = min(1.0, coverage * (count + 1) / count)
        factor = np.quantile(self.ratios, level, axis=0, weights=self.weight, method="inverted_cdf")
        blocks = slices(len(points), 2**16)
        return factor * np.concatenate([self._typical(points[b], None, n_jobs) for b in blocks])

    def _typical(
        self, points: Array, groups: tuple[Array, Array] | None, n_jobs: int | None
    ) -> Array:
        k = min(self.n_near, len(self.points))
        found = ExactSearch(self.points).nearest(points, k, groups=groups, n_jobs=n_jobs)[1]
        real = (found >= 0)[..., None]
        total = (self.errors[found] * real).sum(axis=1) + self.prior * self.errors.mean(axis=0)
        return np.maximum(total / (real.sum(axis=1) + self.prior), 1e-300)
