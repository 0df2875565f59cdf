"""Choose the class whose cases are nearest on average. A score is minus that mean distance."""

import numpy as np

from nearwise._cases.store import CaseStore
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("mean-distance")
class MeanDistance:
    def scores(self, cases: CaseStore, points: Array, n_jobs: int | None) -> Array:
        labels, weight = cases.outcomes.known, cases.sample_weight(np.arange(len(cases)))
        shares = weight / np.bincount(labels, weight)[labels]  # each case's, of its class
        scores = np.zeros((len(points), cases.outcomes.n_outputs))
        for part in slices(len(shares), 2048):
            spread = cases.outcomes.coded(part) * shares[part, None]
            for block in slices(len(points), 1024):
                scores[block] -= _distances(points[block], cases.index.points[part]) @ spread
        return scores


def _distances(A: Array, B: Array) -> Array:
    from sklearn.metrics.pairwise import euclidean_distances  # slow to import

    centre = B.mean(axis=0, dtype=np.float64)
    return euclidean_distances(A - centre, B - centre)
