"""Some cases, each left out in turn, by which a fit chooses how to find cohorts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from nearwise._ensemble.losses import Loss
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array

_MOST_CASES, _MOST_PAIRS = 8000, 2**22
_COUNTS = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 80, 120, 200, 300, 500])


class Probes(NamedTuple):
    """A sample of the cases. The first few of them are the probes."""

    cases: Array
    points: Array
    loss: Loss
    units: Array  # a probe finds no case of its own

    @classmethod
    def of(cls, order: Array, points: Array, loss: Loss, units: Array) -> Self:
        """``order`` is a random one of the cases."""
        cases = order[:_MOST_CASES]
        return cls(cases, points[cases], loss.take(cases), units[cases])

    def nearest(self, count: int, further: Array, stretches: Iterable[float]) -> Iterator[Array]:
        """The probes' nearest cases, in no order, with ``further`` coordinates at each stretch."""
        own, more = (self._squares(points, _MOST_PAIRS // 4) for points in (self.points, further))
        count = max(1, min(count, len(self.cases) // 4))
        for stretch in stretches:
            yield np.argpartition(own + np.float32(stretch**2) * more, count)[:, :count]

    def best_count(
        self, n_people: int, allowed: range, *, for_shares: bool = False, slack: float = 0.0
    ) -> int:
        """How many nearest cases foretell a probe best. Over a third of them would not be near.

        ``for_shares`` judges classes by log loss, to which a share of 0 is a grave mistake, and
        allows for the cases outside the sample. The fewest within ``slack`` of the least loss do.
        """
        most = min(allowed[-1], n_people / 3, len(self.cases) - 2)
        if len(counts := _COUNTS[(allowed[0] <= _COUNTS) & (most >= _COUNTS)]) < 2:
            return max(1, min(allowed[0], n_people - 1))
        squares = self._squares(self.points, _MOST_PAIRS)
        codes, weight, losses = self.loss.codes, self.loss.weight, np.zeros(len(counts))
        labels = getattr(self.loss, "labels", None) if for_shares else None
        for block in slices(len(squares), 2**20 // (counts[-1] * codes.shape[1])):
            found = np.argpartition(squares[block], counts[-1])[:, : counts[-1]]
            order = np.take_along_axis(squares[block], found, axis=1).argsort()
            found = np.take_along_axis(found, order, axis=1)
            known, own = codes[found], codes[block, None]
            if labels is not None:
                known = (labels[found] == labels[block, None])[..., None]
            weights = weight[found][..., None] + 1e-12
            means = ((known * weights).cumsum(axis=1) / weights.cumsum(axis=1))[:, counts - 1]
            errors = np.square(means - own) if labels is None else -np.log(means + 1e-12)
            losses += weight[block] @ errors.sum(axis=2)
        growth = max(1, n_people / len(self.cases)) ** 0.7 if for_shares else 1
        return min(round(counts[losses <= (1 + slack) * losses.min()][0] * growth), allowed[-1])

    def _squares(self, points: Array, most: int) -> Array:
        """From each probe to each case, less a constant for the probe. Huge within a unit."""
        unit = np.ptp(self.points, axis=0).max() or 1.0  # so that float32 holds any metric's
        points = ((points - points.mean(axis=0)) / unit).astype(np.float32)
        probes, lengths = points[: most // len(points)], np.vecdot(points, points)
        squares = (-2 * probes) @ points.T + lengths
        squares[self.units[: len(probes), None] == self.units] = 1e30
        return np.asarray(squares)
