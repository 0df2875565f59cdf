"""The nearest cases vote, or their targets are averaged."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearwise._cases.store import CaseStore
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("vote")
@dataclass
class Vote:
    n_neighbors: Annotated[int, "n_neighbors"]
    # Cases within this share of the last one's distance tie with it, and share its vote.
    tolerance: Annotated[float | None, "tolerance"] = 1e-6
    by_person: Annotated[bool, "by_person"] = True  # whether a group has only its nearest row's

    def scores(self, cases: CaseStore, points: Array, n_jobs: int | None) -> Array:
        """(n_queries, n_targets). A query looks deeper until the ties with its last voter end."""
        points, which = np.unique(points, axis=0, return_inverse=True)
        most = cases.n_people if self.by_person else len(cases)
        k, scores = min(self.n_neighbors, most), np.empty((len(points), cases.outcomes.n_outputs))
        depth, is_done = k if self.tolerance is None else k + 4, np.zeros(len(points), bool)
        while len(waiting := np.flatnonzero(~is_done)):
            depth = min(depth, most)
            for block in slices(len(waiting), 2**21 // (depth * scores.shape[1])):
                own = waiting[block]
                if self.by_person:
                    search = cases.search(points[own], None, n_jobs)
                    distances, found = cases.nearest_people(search, len(own), depth)
                else:
                    distances, found = cases.index.nearest(points[own], depth, n_jobs=n_jobs)
                is_tied = np.isclose(distances[:, -1], distances[:, k - 1], self.tolerance or 0, 0)
                is_done[own] = ~is_tied | (depth in (k, most))
                scores[own] = self._mean(cases, distances, found, k)
            depth *= 8
        return scores[which.ravel()]

    def _mean(self, cases: CaseStore, distances: Array, found: Array, k: int) -> Array:
        """The voters' mean target, from each query's nearest cases in order."""
        votes = 1.0 * (np.arange(found.shape[1]) < k) * (found >= 0)
        if self.tolerance is not None:
            tied = np.isclose(distances, distances[:, [k - 1]], self.tolerance, 0) & (found >= 0)
            left = (votes * tied).sum(axis=1, keepdims=True)
            votes = np.where(tied, left / np.maximum(tied.sum(axis=1, keepdims=True), 1), votes)
        votes *= cases.sample_weight(found)
        sums = (votes[..., None] * cases.outcomes.coded(found)).sum(axis=1)
        return sums / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
