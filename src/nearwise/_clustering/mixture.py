"""Round clusters of equal spread, fitted by expectation and maximisation under links."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from nearwise._clustering.links import Links, means_by
from nearwise._supervision.pairs import linked_sets
from nearwise._utils.types import Array

_UNJUDGED_WEIGHT = 0.3
_CLASH_COST = 3.0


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


def fit_mixture(points: Array, links: Links, start: Array) -> tuple[Mixture, Array]:
    """Refine the clusters ``start`` (n_rows,) of centred points; also each row's probabilities."""
    beliefs, weight = np.eye(start.max() + 1)[start], row_weights(links)
    sizes, totals = links.sizes, links.totals(points)
    for _ in range(max(8, 200 // len(beliefs.T))):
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


def ward_cuts(points: Array, links: Links, most: int) -> Iterator[Array]:
    """Clusters of the rows by Ward's method from the linked sets: ``most`` of them, then one fewer
    each time, down to one. A merge costs more for each dissimilar link that it would break."""
    labels = _plain_ward(points, links, most)
    count = labels.max() + 1
    sizes = np.bincount(labels).astype(np.float64)
    centres = means_by(labels, points)
    clashes = np.zeros((count, count))
    np.add.at(clashes, tuple(links.per_set(labels)[links.apart].T), links.weight)
    clashes += clashes.T

    def costs(some: Array) -> Array:
        rise = squared_distances(centres[some], centres) / (1 / sizes[some, None] + 1 / sizes)
        rise = (rise + 1e-12) * (1 + _CLASH_COST * clashes[some])
        rise[:, ~alive] = np.inf
        rise[np.arange(len(some)), some] = np.inf
        return rise

    alive = np.ones(count, dtype=bool)
    cost = costs(np.arange(count))
    for _ in range(count - 1):
        yield (np.cumsum(alive) - 1)[labels]
        kept, gone = divmod(int(cost.argmin()), count)
        centres[kept] = np.average(centres[[kept, gone]], axis=0, weights=sizes[[kept, gone]])
        sizes[kept] += sizes[gone]
        clashes[kept] = clashes[:, kept] = clashes[kept] + clashes[gone]
        labels[labels == gone], alive[gone] = kept, False
        cost[gone] = cost[:, gone] = np.inf
        cost[kept] = cost[:, kept] = costs(np.array([kept]))[0]
    yield np.zeros_like(labels)


def _plain_ward(points: Array, links: Links, count: int) -> Array:
    """``count`` clusters, or the sets if they are fewer. Each row stands at its set's mean."""
    if len(links.sizes) <= count:
        return links.sets.copy()
    means = means_by(links.sets, points)
    distances = np.sqrt(squared_distances(means, means)) + 1e-9  # so that sets are joined first
    np.fill_diagonal(distances, 0)
    if len(means) < len(points):
        distances = distances[links.sets][:, links.sets]
    n_rows, n_merges = len(points), len(points) - count
    merges = linkage(squareform(distances, checks=False), "ward")[:n_merges, :2].astype(np.intp)
    edges = np.column_stack([merges.ravel(), n_rows + np.arange(n_merges).repeat(2)])
    return linked_sets(edges, n_rows + n_merges)[:n_rows]
