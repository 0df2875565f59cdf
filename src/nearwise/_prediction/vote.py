"""The nearest cases vote, or their targets are averaged."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy import sparse

from nearwise._cases.store import CaseStore
from nearwise._ensemble.losses import Loss
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_COUNTS = np.array([1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 80, 120, 200, 300, 500])
COHORT_SIZES = range(20, 201)
_N_PROBES = 1500


@stored("vote")
@dataclass
class Vote:
    n_neighbors: Annotated[int, "n_neighbors"]
    # Cases within this share of the last one's distance tie with it, and share its vote.
    tolerance: Annotated[float | None, "tolerance"] = 1e-6
    by_person: Annotated[bool, "by_person"] = True  # whether a group has only its nearest row's

    def scores(self, cases: CaseStore, points: Array, n_jobs: int | None) -> Array:
        """(n_queries, n_targets)."""
        points, which = np.unique(points, axis=0, return_inverse=True)
        blocks = (points[block] for block in slices(len(points), 2048))
        sums = [cases.outcomes.sums(self._weights(cases, block, n_jobs)) for block in blocks]
        return np.concatenate(sums)[which.ravel()]

    def _votes(self, cases: CaseStore, distances: Array, found: Array, k: int) -> Matrix:
        """The weights, (n_queries, n_cases), from each query's nearest cases in order."""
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
        most = cases.n_people if self.by_person else len(cases)
        k, waiting, parts, order = min(self.n_neighbors, most), np.arange(len(points)), [], []
        depth = k if self.tolerance is None else k + 4
        while len(waiting):
            depth, unfinished = min(depth, most), []
            for block in slices(len(waiting), 2**21 // depth):
                own = points[waiting[block]]
                if self.by_person:
                    search = cases.search(own, None, n_jobs)
                    distances, found = cases.nearest_people(search, len(own), depth)
                else:
                    distances, found = cases.index.nearest(own, depth, n_jobs=n_jobs)
                done = ~np.isclose(distances[:, -1], distances[:, k - 1], self.tolerance or 0, 0)
                done |= depth in (k, most)
                parts.append(self._votes(cases, distances[done], found[done], k))
                order.append(waiting[block][done])
                unfinished.append(waiting[block][~done])
            waiting, depth = np.concatenate(unfinished), 8 * depth
        return sparse.vstack(parts, format="csr")[np.argsort(np.concatenate(order))]


def best_count(
    cases: CaseStore, loss: Loss, units: Array, allowed: range, rng: Rng, n_jobs: int | None
) -> int:
    """How many nearest cases foretell a case best, when it is left out with its unit.

    More than a third of them would not be near.
    """
    probes = rng.permutation(len(cases))[
        : min(_N_PROBES, 2**22 // (allowed[-1] * loss.codes.shape[1]) + 50)
    ]
    counts = _COUNTS[(allowed[0] <= _COUNTS) & (min(allowed[-1], cases.n_people / 3) >= _COUNTS)]
    if len(counts) < 2:
        return max(1, min(allowed[0], cases.n_people - 1))
    points, barred = cases.index.points[probes], (units[probes], units)
    found = cases.index.nearest(points, counts[-1], groups=barred, n_jobs=n_jobs)[1]
    weights = (loss.weight[found] * (found >= 0))[..., None] + 1e-12
    sums, totals = (
        own.cumsum(axis=1)[:, counts - 1] for own in (loss.codes[found] * weights, weights)
    )
    errors = sums / totals - loss.codes[probes, None]
    return int(counts[(loss.weight[probes] @ np.square(errors).sum(axis=2)).argmin()])
