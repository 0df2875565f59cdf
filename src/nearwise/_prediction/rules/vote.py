"""The nearest cases vote, or their targets are averaged."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from nearwise._prediction.rules.base import Cases, Queries
from nearwise._utils.schema import register
from nearwise._utils.types import Array, Matrix, Rng

_COUNTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
_TESTED = 3000


@register
@dataclass
class Vote:
    n_neighbors: int

    @classmethod
    def chosen(cls, cases: Cases, rng: Rng, n_jobs: int | None) -> Self:
        """The vote of least error when each case, with its group, is left out in turn."""
        points = cases.index.points
        rows = rng.choice(len(points), min(len(points), _TESTED), replace=False)
        groups = np.arange(len(points)) if cases.groups is None else cases.groups
        barred = groups[rows], groups
        found = cases.index.nearest(points[rows], _COUNTS[-1], groups=barred, n_jobs=n_jobs)[1]
        truth = cases.targets(rows)
        counts = [k for k in _COUNTS if k == 1 or (found[:, k - 1] >= 0).all()]
        losses = []
        for k in counts:
            scores = cases.sums(_shares(cases, found[:, :k]))
            if cases.labels is None:
                loss = ((scores - truth) ** 2 / (truth.var(axis=0) + 1e-300)).sum(axis=1)
            else:  # mistakes first; squared error settles ties
                loss = scores.argmax(axis=1) != cases.labels[rows]
                loss = loss + 0.01 * ((scores - truth) ** 2).sum(axis=1)
            losses.append(loss @ cases.trust(rows))
        return cls(counts[int(np.argmin(losses))])

    def scores(self, cases: Cases, queries: Queries, n_jobs: int | None) -> Array:
        return cases.sums(self.weights(cases, queries, n_jobs)[0])

    def weights(self, cases: Cases, queries: Queries, n_jobs: int | None) -> tuple[Matrix, Array]:
        k = min(self.n_neighbors, len(cases.index.points))
        found = cases.index.nearest(queries.points(), k, n_jobs=n_jobs)[1]
        return _shares(cases, found), np.zeros((len(found), cases.n_targets))


def _shares(cases: Cases, found: Array) -> Matrix:
    trust = cases.trust(found)
    shares = trust / trust.sum(axis=1, keepdims=True)
    starts = found.shape[1] * np.arange(len(found) + 1)
    shape = len(found), len(cases.index.points)
    return sparse.csr_array((shares.ravel(), np.maximum(found, 0).ravel(), starts), shape=shape)
