"""The nearest cases vote, or their targets are averaged."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_COUNTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
_TESTED = 3000


@stored("vote")
@dataclass
class Vote(Rule):
    n_neighbors: Annotated[int, "n_neighbors"]

    @classmethod
    def chosen(cls, cases: CaseStore, rng: Rng, n_jobs: int | None) -> Self:
        """The vote of least error when each case, with its group, is left out in turn."""
        points = cases.index.points
        rows = rng.choice(len(points), min(len(points), _TESTED), replace=False)
        groups = np.arange(len(points)) if cases.case_groups is None else cases.case_groups
        barred = groups[rows], groups
        found = cases.index.nearest(points[rows], _COUNTS[-1], groups=barred, n_jobs=n_jobs)[1]
        truth = cases.outcomes.coded(rows)
        counts = [k for k in _COUNTS if k == 1 or (found[:, k - 1] >= 0).all()]
        losses = []
        for k in counts:
            scores = cases.outcomes.sums(_shares(cases, found[:, :k]))
            if cases.outcomes.labels is None:
                loss = ((scores - truth) ** 2 / (truth.var(axis=0) + 1e-300)).sum(axis=1)
            else:  # mistakes first; squared error settles ties
                loss = scores.argmax(axis=1) != cases.outcomes.labels[rows]
                loss = loss + 0.01 * ((scores - truth) ** 2).sum(axis=1)
            losses.append(loss @ cases.sample_weight(rows))
        return cls(counts[int(np.argmin(losses))])

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        return cases.outcomes.sums(self.weights(cases, queries)[0])

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        k = min(self.n_neighbors, len(cases.index.points))
        found = cases.index.nearest(queries.points(), k, n_jobs=queries.n_jobs)[1]
        return _shares(cases, found), np.zeros((len(found), cases.outcomes.n_outputs))


def _shares(cases: CaseStore, found: Array) -> Matrix:
    weight = cases.sample_weight(found)
    shares = weight / weight.sum(axis=1, keepdims=True)
    starts = found.shape[1] * np.arange(len(found) + 1)
    shape = len(found), len(cases.index.points)
    return sparse.csr_array((shares.ravel(), np.maximum(found, 0).ravel(), starts), shape=shape)
