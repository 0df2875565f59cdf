"""From points and links to one cluster for every row."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import softmax

from nearwise._clustering.count import find_mixture
from nearwise._clustering.links import Links, means_by
from nearwise._clustering.mixture import fit_mixture, ward_tree
from nearwise._clustering.prototypes import Points, Prototypes, voted_scores
from nearwise._math.linalg import pair_distances
from nearwise._supervision.held_out_pairs import spread
from nearwise._supervision.pairs import Pairs, linked_sets
from nearwise._utils.types import Array, Rng

SAMPLE_ROWS = 2000  # Ward's method and the silhouette need all the distances among these


def find_clusters(
    points_of: Points, pairs: Pairs, n_clusters: int | None, rng: Rng
) -> tuple[Array, Array, Prototypes]:
    """Each row's cluster, the clusters' centres, and the prototypes that place a row in no link.

    The clusters are found on a sample of the rows, and every row is then placed by blocks.
    """
    n_rows = pairs.n_rows
    if n_rows == 1:  # Ward's method needs two
        labels = np.zeros(1, dtype=np.intp)
        return labels, points_of(labels), Prototypes.of(points_of(labels), labels)
    judged = np.union1d(pairs.similar, pairs.dissimilar)
    sample = _sample(pairs, max(SAMPLE_ROWS, 3 * (n_clusters or 0)), rng)
    # The rows held at once: every row of a link, and the sample.
    held = np.union1d(judged, sample)
    located, pairs, sample = points_of(held), pairs[held], np.searchsorted(held, sample)
    points = (located - located[sample].mean(axis=0)) / spread(located[sample])
    links = Links.read(pairs, points)
    if n_clusters is None:
        mixture = find_mixture(points[sample], links.take(sample), pairs[sample], rng)
    else:
        if len(links.sizes) < n_clusters:
            links = Links.of(_cut_longest(pairs, points, n_clusters), pairs)
        part = links.take(sample)
        mixture = fit_mixture(points[sample], part, ward_tree(points[sample], part), n_clusters)[0]
    scores = voted_scores(mixture, points, links, sample)
    found = np.unique(_place_sets(scores, links, n_clusters), return_inverse=True)[1][links.sets]
    shown = np.union1d(sample, np.flatnonzero(~np.isin(found, found[sample])))
    prototypes = Prototypes.of(located[shown], found[shown])
    # A row in no link is placed as a new one would be, unless that would empty a cluster.
    labels = prototypes.place(points_of, n_rows)
    placed = np.where(links.judged, found, labels[held])
    labels[held] = placed if np.isin(found, placed).all() else found
    order = np.argsort(np.unique(labels, return_index=True)[1])  # of the clusters' first rows
    number = np.argsort(order)
    prototypes = Prototypes(prototypes.centres, number[prototypes.clusters])
    return number[labels], means_by(number[labels[held]], located), prototypes


def _sample(pairs: Pairs, most: int, rng: Rng) -> Array:
    """Whole links for up to two thirds of the sample, then any rows."""
    if pairs.n_rows <= most:
        return np.arange(pairs.n_rows)
    ends = rng.permutation(np.concatenate([pairs.similar, pairs.dissimilar])).ravel()
    linked = ends[np.sort(np.unique(ends, return_index=True)[1])][: 2 * most // 3]
    others = rng.choice(pairs.n_rows, most, replace=False)
    return np.union1d(linked, others[~np.isin(others, linked)][: most - len(linked)])


def _cut_longest(pairs: Pairs, points: Array, count: int) -> Array:
    """``count`` sets, where the similar links allow fewer: the longest links give way."""
    ends = np.unique(pairs.similar, axis=0)
    lengths = pair_distances(points, ends) + 1e-12  # to the graph, a length of 0 is no link
    graph = sparse.csr_array((lengths, ends.T.astype(np.int32)), (len(points),) * 2)
    tree = minimum_spanning_tree(graph).tocoo()
    kept = np.argsort(tree.data, kind="stable")[: len(points) - count]
    return linked_sets(np.column_stack(tree.coords)[kept], len(points))


def _place_sets(scores: Array, links: Links, n_clusters: int | None) -> Array:
    """Each set's cluster. If their number is free, more are opened until every link holds."""
    clusters = links.repair(links.believe(scores).argmax(axis=1), scores)
    if n_clusters is None:
        return links.separate(clusters)
    misfit = -softmax(scores, axis=1)[np.arange(len(scores)), clusters]
    misfit[links.apart[links.broken(clusters)]] = np.inf
    for empty in np.setdiff1d(np.arange(n_clusters), clusters):
        movable = np.bincount(clusters)[clusters] > 1
        clusters[np.where(movable, misfit, -np.inf).argmax()] = empty
    return clusters
