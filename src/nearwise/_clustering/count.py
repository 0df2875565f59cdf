"""How many clusters: those that foretell the links as well as any, and are best separated."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nearwise._clustering.links import Links
from nearwise._clustering.mixture import (
    Mixture,
    fit_mixture,
    mixture_of,
    row_weights,
    squared_distances,
    ward_tree,
)
from nearwise._math.linalg import sums_by
from nearwise._supervision.contrasts import follow_chains
from nearwise._supervision.pairs import Pairs, answers
from nearwise._utils.types import Array, Rng

MOST_FOUND = 300
_MOST_SCORED = 1500
_MOST_CONTRADICTED = 0.2  # of the answers, beyond the share that the best number contradicts
_OUTLIERS = 0.05  # of the rows
_ERROR_RATES = np.array([0.01, 0.05, 0.15, 0.4, 0.7])


class _Candidate(NamedTuple):
    mixture: Mixture
    losses: Array  # of each pair's answer, as foretold from where its two rows lie
    cost: float  # their sum, and a charge for each cluster and each broken link
    silhouette: float
    contradicted: float  # the share of the answers that the nearest centres go against


def find_mixture(points: Array, links: Links, pairs: Pairs, rng: Rng) -> Mixture:
    """The mixture of centred points whose number of clusters suits them and the pairs best.

    Numbers are tried in ratios of 1.3, or 2 where they seem too many, then finely near the best.
    """
    most = min(MOST_FOUND, len(links.sizes), max(2, 3 * len(points) // 4))
    tree = ward_tree(points, links)
    if most < 2 or not points.any():
        return fit_mixture(points, links, tree, 1)[0]
    narrow = points.astype(np.float32)
    distances = np.sqrt(squared_distances(narrow, narrow))
    ends, same, weight = _scored_answers(pairs, rng)
    judged, is_similar, _ = answers(pairs)
    candidates: dict[int, _Candidate] = {}

    def attempt(count: int) -> int:
        if count not in candidates:
            mixture, beliefs = fit_mixture(points, links, tree, count)
            labels = beliefs.argmax(axis=1)
            losses = _losses(points, links, beliefs, ends, same, weight)
            broken = links.weight @ links.broken(links.per_set(labels))
            # Both measures flatter small clusters, which fit their own rows and links.
            linked = len(np.unique(labels[links.judged])) / len(points)
            cost = losses.sum() + 3 * broken + 4 * linked * weight[same].sum()
            # A few outliers are far from all the rest, and that finds no groups among the rest.
            outside = 1 - np.bincount(labels).max() / len(points)
            separation = silhouette(distances, labels) * min(1, outside / _OUTLIERS)
            separation -= 0.8 * count / len(points)
            # Links can hold in any few clusters, by moving their own rows. The others stay put.
            placed = mixture.scores(points).argmax(axis=1)[judged]
            against = (np.equal(*placed.T) != is_similar).sum() / (len(is_similar) + 10)
            candidates[count] = _Candidate(mixture, losses, float(cost), separation, against)
        return _best(candidates)

    count = best = attempt(2)
    # The best number may lie far beyond a first peak, so the search only takes longer strides.
    while count < most:
        hopeful = count < max(8, 3 * best) or _excess(candidates).get(count, np.inf) <= 2
        count = min(most, max(count + 1, round(count * (1.3 if hopeful else 2))))
        best = attempt(count)
    while True:
        below = max((count for count in candidates if count < best), default=best)
        above = min((count for count in candidates if count > best), default=best)
        untried = {(below + best) // 2, (best + above) // 2} - set(candidates)
        if not untried:
            return candidates[best].mixture
        for count in untried:
            best = attempt(count)


def silhouette(distances: Array, labels: Array) -> float:
    """Rousseeuw's mean silhouette, from all the distances. A row alone in its cluster scores 0."""
    labels = np.unique(labels, return_inverse=True)[1]
    sizes, rows = np.bincount(labels), np.arange(len(labels))
    if len(sizes) < 2:
        return 0.0
    sums = sums_by(labels, distances)
    own = sums[labels, rows] / np.maximum(sizes[labels] - 1, 1)
    sums[labels, rows] = np.inf
    other = (sums / sizes[:, None]).min(axis=0)
    scores = (other - own) / np.maximum(np.maximum(own, other), 1e-30)
    return float(np.mean(scores * (sizes[labels] > 1)))


def _scored_answers(pairs: Pairs, rng: Rng) -> tuple[Array, Array, Array]:
    """The pairs and some that chains imply, which together weigh as much as the pairs given."""
    given = len(pairs.similar) + len(pairs.dissimilar)
    ends, same, weight = answers(follow_chains(pairs, 1, rng))
    kept = rng.permutation(np.flatnonzero(ends[:, 0] != ends[:, 1]))[:_MOST_SCORED]
    weight = weight[kept] * min(given, len(kept)) / (weight[kept].sum() or 1.0)
    return ends[kept], same[kept], weight


def _losses(
    points: Array, links: Links, beliefs: Array, ends: Array, same: Array, weight: Array
) -> Array:
    """−log of how much likelier each answer is for its two rows than for two random ones.

    The links drew their rows together, so the centres are first taken without those two rows.
    Some answers are put down to error: the share that explains them all best.
    """
    if not links.judged.any() or not len(ends):
        return np.zeros(len(ends))
    pull = row_weights(links)
    mixture, weighted = mixture_of(points, beliefs, pull), beliefs * pull
    mass = weighted.sum(axis=0)
    a, b = ends.T
    to_a, to_b = (squared_distances(points[end], mixture.centres) for end in (a, b))
    between = np.square(points[a] - points[b]).sum(axis=1, keepdims=True)
    left = np.maximum(mass - weighted[a] - weighted[b], 1e-3)
    from_a, from_b, cross = weighted[a] / left, weighted[b] / left, (to_a + to_b - between) / 2
    shift = from_a**2 * to_a + from_b**2 * to_b + 2 * from_a * from_b * cross
    to_a = to_a + 2 * (from_a * to_a + from_b * cross) + shift
    to_b = to_b + 2 * (from_b * to_b + from_a * cross) + shift
    both = [softmax(np.log(left) - to / (2 * mixture.variance), axis=1) for to in (to_a, to_b)]
    shares = np.mean(both, axis=(0, 1))
    # The cap bounds what a mixture can gain by putting nearly every judged row in one cluster.
    together, at_random = np.einsum("ij,ij->i", *both), min(shares @ shares, 0.95)
    ratio = np.where(same, together / at_random, np.maximum(1 - together, 0) / (1 - at_random))
    losses = -weight * np.log(_ERROR_RATES[:, None] + (1 - _ERROR_RATES[:, None]) * ratio)
    return losses[losses.sum(axis=1).argmin()]


def _excess(candidates: dict[int, _Candidate]) -> dict[int, float]:
    """How much worse each number explains the links than the best; 1 is what chance allows.

    Numbers that go against far more of the answers than another does are left out.
    """
    bound = min(candidate.contradicted for candidate in candidates.values()) + _MOST_CONTRADICTED
    allowed = {count: own for count, own in candidates.items() if own.contradicted <= bound}
    best = min(allowed.values(), key=lambda own: own.cost)
    return {
        count: (own.cost - best.cost) / (2 + float(np.linalg.norm(own.losses - best.losses)))
        for count, own in allowed.items()
    }


def _best(candidates: dict[int, _Candidate]) -> int:
    """Among the numbers that the links allow, the best separated. The links decide near ties.

    A few large clusters explain links between neighbours about as well as many small ones do. So a
    number above the links' choice has twice the room, if it is much better separated.
    """
    excess = _excess(candidates)
    choice = min(excess, key=excess.__getitem__)

    def merit(count: int) -> float:
        return (
            candidates[count].silhouette - 0.05 * excess[count] - 0.15 * max(0, excess[count] - 1)
        )

    return max((own for own in sorted(excess) if excess[own] <= 1 + (own > choice)), key=merit)
