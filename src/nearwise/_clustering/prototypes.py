"""Clusters that are not round: neighbours correct a mixture, and prototypes keep the outline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.special import softmax

from nearwise._clustering.links import Links, means_by
from nearwise._clustering.mixture import Mixture, squared_distances
from nearwise._search.exact import ExactSearch
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_N_VOTERS = 10
_LEAST_VOTE = 0.02
_FEWEST_TO_VOTE = 6  # rows a cluster: with fewer, most of a row's neighbours are of other clusters
_UNLINKED_VOTE = 0.1  # of a row in no similar link, beside one that is
_MIXTURE_WEIGHT = 0.3  # beside the neighbours'
_ROUNDS = 10
_ROWS_PER_PROTOTYPE = 8
_BLOCK_ROWS = 2048

Points = Callable[[Array], Array]  # the points of some rows


def voted_scores(mixture: Mixture, points: Array, links: Links, sample: Array) -> Array:
    """Each set's log probability of each cluster, up to a constant: (n_sets, n_clusters).

    A row weighs the mixture and its nearest rows of the ``sample``, whose own clusters first
    settle under the links. So a cluster grows outwards from its linked rows, whatever its shape.
    """
    if len(sample) < _FEWEST_TO_VOTE * len(mixture.centres):
        return mixture.scores(links.totals(points), links.sizes)
    round_scores = _MIXTURE_WEIGHT * np.log(softmax(mixture.scores(points), axis=1) + 1e-3)
    voters = _voters(points, links, sample)
    part, among = links.take(sample), voters[sample]
    beliefs = part.believe(mixture.scores(part.totals(points[sample]), part.sizes))[part.sets]
    for _ in range(_ROUNDS):
        scores = part.totals(round_scores[sample] + np.log(_LEAST_VOTE + among @ beliefs))
        beliefs = part.believe(scores, 3)[part.sets]
    return links.totals(round_scores + np.log(_LEAST_VOTE + voters @ beliefs))


def _voters(points: Array, links: Links, sample: Array) -> sparse.csr_array:
    """The share of each sampled row in each row's vote: (n_rows, n_sampled)."""
    count = min(_N_VOTERS + 1, len(sample))
    nearest = ExactSearch(points[sample]).nearest(points, count)[1]
    rows, voters = np.arange(len(points))[:, None], sample[nearest]
    weight = np.where(links.sizes[links.sets[voters]] > 1, 1.0, _UNLINKED_VOTE)
    weight *= np.exp(-np.arange(count) / 3) * (voters != rows)
    weight /= weight.sum(axis=1, keepdims=True) + 1e-12
    cells = rows.repeat(count), nearest.ravel()
    return sparse.csr_array((weight.ravel(), cells), (len(points), len(sample)))


@stored("prototypes")
@dataclass(frozen=True)
class Prototypes:
    """Means of a few rows each, spread over the clusters. A row belongs with the nearest."""

    centres: Annotated[Array, "centres: float[n, _]"]
    clusters: Annotated[Array, "clusters: int[n]"]

    @classmethod
    def of(cls, points: Array, labels: Array) -> Self:
        """Cut each cluster into parts by Ward's method."""
        centres, clusters = [], []
        for cluster in np.unique(labels):
            inside = points[labels == cluster]
            parts = np.zeros(len(inside), dtype=np.intp)
            if (count := len(inside) // _ROWS_PER_PROTOTYPE) > 1:
                parts = fcluster(linkage(inside, "ward"), count, "maxclust") - 1
            centres.append(means_by(parts, inside))
            clusters.append(np.full(parts.max() + 1, cluster))
        return cls(np.vstack(centres), np.concatenate(clusters))

    def place(self, points_of: Points, n_rows: int) -> Array:
        """The cluster of each row, links aside: (n_rows,)."""
        rows, nearest = np.arange(n_rows), np.empty(n_rows, dtype=np.intp)
        origin = self.centres.mean(axis=0)
        for block in slices(n_rows, _BLOCK_ROWS):
            points = points_of(rows[block]) - origin
            nearest[block] = squared_distances(points, self.centres - origin).argmin(axis=1)
        return self.clusters[nearest]
