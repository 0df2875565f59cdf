"""Round clusters of equal spread, fitted by expectation and maximisation under links."""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from nearwise._clustering.links import Links, means_by
from nearwise._utils.types import Array

_UNJUDGED_WEIGHT = 0.3


class Mixture(NamedTuple):
    """Gaussian clusters that share one variance in every direction."""

    centres: Array  # (n_clusters, width)
    variance: float
    log_shares: Array  # (n_clusters,), up to a constant

    def scores(self, totals: Array, sizes: Array | float = 1.0) -> Array:
        """Logits for sets of ``sizes`` rows that sum to ``totals``."""
        halves = np.einsum("ij,ij->i", self.centres, self.centres) / 2
        closeness = totals @ self.centres.T - np.multiply.outer(sizes, halves)
        return closeness / self.variance + self.log_shares


def squared_distances(points: Array, others: Array) -> Array:
    """Between centred rows, by one matrix product: (n_points, n_others)."""
    squares = points @ (-2 * others.T)
    squares += np.einsum("ij,ij->i", points, points)[:, None]
    squares += np.einsum("ij,ij->i", others, others)
    return np.maximum(squares, 0, out=squares)


def row_weights(links: Links) -> Array:
    """How much each row moves the centres: less if no link vouches for it. (n_rows, 1)."""
    return np.where(links.judged, 1.0, _UNJUDGED_WEIGHT)[:, None]


def mixture_of(points: Array, beliefs: Array, weight: Array) -> Mixture:
    """The mixture that suits the rows' (n_rows, n_clusters) probabilities best."""
    weighted, counts = beliefs * weight, beliefs.sum(axis=0)
    centres = weighted.T @ points / (weighted.sum(axis=0) + 1e-9)[:, None]
    variance = _variance(points, centres, weighted)
    return Mixture(centres, variance, np.log(counts + 0.25 * counts.mean()))


def fit_mixture(points: Array, links: Links, tree: Array, count: int) -> tuple[Mixture, Array]:
    """Refine ``count`` clusters of centred points' ``ward_tree``; also each row's probabilities."""
    beliefs, weight = np.eye(count)[fcluster(tree, count, "maxclust") - 1], row_weights(links)
    sizes, totals = links.sizes, links.totals(points)
    for _ in range(max(8, 200 // count)):
        mixture, before = mixture_of(points, beliefs, weight), beliefs
        beliefs = links.believe(mixture.scores(totals, sizes), 3)[links.sets]
        if np.abs(beliefs - before).sum() < 0.004 * len(points):
            break
    return mixture, beliefs


def _variance(points: Array, centres: Array, weighted: Array) -> float:
    """The spread within clusters along the lines between centres: no other direction matters."""
    mass = weighted.sum(axis=0)
    lines = centres - mass @ centres / mass.sum()
    if len(lines) > lines.shape[1]:
        lines = np.linalg.qr(lines, mode="r")
    total = weighted.sum(axis=1) @ np.square(points @ lines.T).sum(axis=1)
    within = total - mass @ np.square(centres @ lines.T).sum(axis=1)
    return float(max(within, 1e-6 * total) / (mass.sum() * np.square(lines).sum() or 1.0)) or 1.0


def ward_tree(points: Array, links: Links) -> Array:
    """SciPy's linkage of the rows by Ward's method, where each row stands at its set's mean.

    Sets that a dissimilar link keeps apart count as farther from each other than any others.
    """
    means = means_by(links.sets, points)
    distances = np.sqrt(squared_distances(means, means)) + 1e-9  # so that sets are joined first
    np.fill_diagonal(distances, 0)
    first, second = links.apart.T
    distances[first, second] = distances[second, first] = 2 * distances.max()
    tree = linkage(squareform(distances[links.sets][:, links.sets], checks=False), "ward")
    tree[:, 2] = np.arange(len(tree))  # no two merges tie, so it can be cut into any number
    return np.asarray(tree)
