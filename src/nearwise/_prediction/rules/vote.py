"""The nearest cases vote, or their targets are averaged."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_COUNTS = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
_TESTED = 3000


@stored("vote")
@dataclass
class Vote(Rule):
    n_neighbors: Annotated[int, "n_neighbors"]
    # Cases within this share of the last one's distance tie with it, and share its vote.
    tolerance: Annotated[float | None, "tolerance"] = 1e-6

    @classmethod
    def chosen(cls, cases: CaseStore, units: Array | None, rng: Rng, n_jobs: int | None) -> Self:
        """The vote of least error when each case, with its unit, is left out in turn."""
        points, target = cases.index.points, cases.outcomes
        rows = rng.choice(len(points), min(len(points), _TESTED), replace=False)
        units = np.arange(len(points)) if units is None else units
        depth = _COUNTS[-1] + 1
        distances, found = cases.index.nearest(
            points[rows], depth, groups=(units[rows], units), n_jobs=n_jobs
        )
        truth, losses = target.coded(rows), []
        counts = [k for k in _COUNTS if k == 1 or (found[:, k - 1] >= 0).all()]
        for k in counts:
            scores = target.sums(cls(k).votes(cases, distances, found))
            if target.labels is None:
                loss = ((scores - truth) ** 2 / (truth.var(axis=0) + 1e-300)).sum(axis=1)
            else:  # mistakes first; squared error settles ties
                loss = scores.argmax(axis=1) != target.labels[rows]
                loss = loss + 0.01 * ((scores - truth) ** 2).sum(axis=1)
            # Where the ties run past the search, the order of the rows chose these, and any k does.
            loss[distances[:, -1] <= distances[:, 0] * (1 + 1e-6)] = 0
            losses.append(loss @ cases.sample_weight(rows))
        return cls(counts[int(np.argmin(losses))])

    def scores(self, cases: CaseStore, queries: Queries) -> Array:
        points, which = np.unique(queries.points(), axis=0, return_inverse=True)
        blocks = (points[block] for block in slices(len(points), 2048))
        sums = [
            cases.outcomes.sums(self._weights(cases, block, queries.n_jobs)) for block in blocks
        ]
        return np.concatenate(sums)[which.ravel()]

    def weights(self, cases: CaseStore, queries: Queries) -> tuple[Matrix, Array]:
        weights = self._weights(cases, queries.points(), queries.n_jobs)
        return weights, np.zeros((weights.shape[0], cases.outcomes.n_outputs))

    def votes(self, cases: CaseStore, distances: Array, found: Array) -> Matrix:
        """The weights, (n_queries, n_cases), from each query's nearest cases in order."""
        k = min(self.n_neighbors, len(cases))
        votes = 1.0 * (np.arange(found.shape[1]) < k) * (found >= 0)
        if self.tolerance is not None:
            tied = np.isclose(distances, distances[:, [k - 1]], self.tolerance, 0) & (found >= 0)
            left = (votes * tied).sum(axis=1, keepdims=True)
            votes = np.where(tied, left / np.maximum(tied.sum(axis=1, keepdims=True), 1), votes)
        votes *= cases.sample_weight(found)
        votes /= np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
        cast = votes > 0
        entries = votes[cast], found[cast], np.append(0, cast.sum(axis=1).cumsum())
        return sparse.csr_array(entries, shape=(len(found), len(cases)))

    def _weights(self, cases: CaseStore, points: Array, n_jobs: int | None) -> Matrix:
        """Look deeper for each query until the ties with its last voter end."""
        k, waiting, parts, order = min(self.n_neighbors, len(cases)), np.arange(len(points)), [], []
        depth = k if self.tolerance is None else k + 4
        while len(waiting):
            depth, unfinished = min(depth, len(cases)), []
            for block in slices(len(waiting), 2**21 // depth):
                distances, found = cases.index.nearest(points[waiting[block]], depth, n_jobs=n_jobs)
                done = ~np.isclose(distances[:, -1], distances[:, k - 1], self.tolerance or 0, 0)
                done |= depth in (k, len(cases))
                parts.append(self.votes(cases, distances[done], found[done]))
                order.append(waiting[block][done])
                unfinished.append(waiting[block][~done])
            waiting, depth = np.concatenate(unfinished), 8 * depth
        return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(order))]
