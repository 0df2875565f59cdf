"""Choose the class whose cases are nearest on average. A score is minus that mean distance."""

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import euclidean_distances

from nearwise._prediction.rules.base import Cases, Queries
from nearwise._utils.blocks import slices
from nearwise._utils.schema import register
from nearwise._utils.types import Array, Matrix


@register
class MeanDistance:
    def scores(self, cases: Cases, queries: Queries, n_jobs: int | None) -> Array:
        points, shares = queries.points(), _shares(cases)
        scores = np.zeros((len(points), cases.n_targets))
        for part in slices(len(shares), 2048):
            spread = cases.targets(part) * shares[part, None]
            for block in slices(len(points), 1024):
                scores[block] -= _distances(points[block], cases.index.points[part]) @ spread
        return scores

    def weights(self, cases: Cases, queries: Queries, n_jobs: int | None) -> tuple[Matrix, Array]:
        weights = -_distances(queries.points(), cases.index.points) * _shares(cases)
        return sparse.csr_array(weights), np.zeros((len(weights), cases.n_targets))


def _shares(cases: Cases) -> Array:
    """Each case's share of its class."""
    assert cases.labels is not None
    trust = cases.trust(np.arange(len(cases.labels)))
    return trust / np.bincount(cases.labels, trust)[cases.labels]


def _distances(A: Array, B: Array) -> Array:
    centre = B.mean(axis=0, dtype=np.float64)
    return euclidean_distances(A - centre, B - centre)
