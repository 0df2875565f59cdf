"""Pairs read as links: the sets of rows that must stay together, and the sets that must not."""

import heapq
from collections import defaultdict
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from nearwise._math.linalg import pair_distances, sums_by
from nearwise._supervision.pairs import Pairs, linked_sets, pair_keys
from nearwise._utils.types import Array

_STRENGTH = 6.0  # −log of the odds against a dissimilar link of mean weight being broken
_REPAIR_MOVES = 5000


class Links(NamedTuple):
    """Every row is in one set, perhaps alone."""

    sets: Array  # (n_rows,) set numbers from 0
    apart: Array  # (n_edges, 2) sets that dissimilar pairs keep apart, each pair of sets once
    weight: Array  # (n_edges,) the number of those pairs, by weight

    @classmethod
    def read(cls, pairs: Pairs, points: Array) -> Self:
        """Join the rows of similar pairs. Where a chain contradicts a dissimilar pair, the lighter
        judgements give way or, among equals, those that the distances between ``points`` doubt."""
        sets = linked_sets(pairs.similar, pairs.n_rows)
        first, second = sets[pairs.dissimilar].T
        if (first == second).any():
            sets = _split_contradicted(pairs, points, np.isin(sets, first[first == second]))
        return cls.of(sets, pairs)

    @classmethod
    def of(cls, sets: Array, pairs: Pairs) -> Self:
        """These sets, kept apart by the dissimilar pairs."""
        weight = pairs.dissimilar_weight
        return cls._of(sets, sets[pairs.dissimilar], weight / (weight.mean() if len(weight) else 1))

    @classmethod
    def _of(cls, sets: Array, ends: Array, weight: Array) -> Self:
        across = (ends[:, 0] != ends[:, 1]) & (ends >= 0).all(axis=1)
        keys, edge = np.unique(pair_keys(ends[across], len(sets)), return_inverse=True)
        apart = np.column_stack(np.divmod(keys, len(sets)))
        return cls(sets, apart, np.bincount(edge, weight[across], len(keys)))

    def take(self, rows: Array) -> Self:
        """The links among the sets of these rows, renumbered."""
        kept, sets = np.unique(self.sets[rows], return_inverse=True)
        number = np.full(len(self.sets), -1)
        number[kept] = np.arange(len(kept))
        return self._of(sets, number[self.apart], self.weight)

    @property
    def sizes(self) -> Array:
        """The number of rows in each set."""
        return np.bincount(self.sets)

    @property
    def judged(self) -> Array:
        """Whether each row is in any link."""
        linked = self.sizes > 1
        linked[self.apart] = True
        return linked[self.sets]

    def totals(self, values: Array) -> Array:
        """The sums of (n_rows, width) values over each set."""
        return sums_by(self.sets, values)

    def per_set(self, values: Array) -> Array:
        """One value for each set, from (n_rows,) values that are equal within each."""
        result = np.empty(self.sets.max() + 1, values.dtype)
        result[self.sets] = values
        return result

    def broken(self, clusters: Array) -> Array:
        """Whether each edge of ``apart`` lies within one cluster, given each set's cluster."""
        return np.asarray(np.equal(*clusters[self.apart].T))

    def believe(self, scores: Array, rounds: int = 6) -> Array:
        """Each set's probability of each cluster, by belief propagation along the dissimilar links.

        ``scores`` (n_sets, n_clusters) are the logits without those links.
        """
        if not len(self.apart):
            return np.asarray(softmax(scores, axis=1))
        linked, ends = np.unique(self.apart.T.ravel(), return_inverse=True)
        own = scores[linked] - scores[linked].max(axis=1, keepdims=True)
        slack = np.tile(np.exp(-np.minimum(_STRENGTH * self.weight, 30)), 2)[:, None]
        gather = sparse.csr_array((np.ones(len(ends)), (ends, np.arange(len(ends)))))
        received, belief = np.zeros((len(ends), scores.shape[1])), own
        for _ in range(rounds):
            sent = np.log(slack + (1 - slack) * (1 - softmax(belief[ends] - received, axis=1)))
            # Damped, for loops
            received += 0.7 * (np.roll(sent, len(self.apart), axis=0) - received)
            belief = own + gather @ received
        scores = scores.copy()
        scores[linked] = belief
        return np.asarray(softmax(scores, axis=1))

    def repair(self, clusters: Array, scores: Array) -> Array:
        """Move sets between clusters to break the least weight of dissimilar links.

        A local search, in which a link that stays broken grows heavier until something else moves.
        """
        clusters, weight = clusters.copy(), self.weight.copy()
        ends, others = self.apart.T.ravel(), self.apart[:, ::-1].T.ravel()
        order = np.argsort(ends, kind="stable")
        starts = np.searchsorted(ends[order], np.arange(len(clusters) + 1))
        best, least, moves, idle = clusters.copy(), np.inf, 0, 0

        def best_move(node: int) -> tuple[float, float, int, int]:
            edges = order[starts[node] : starts[node + 1]]
            cost = np.bincount(clusters[others[edges]], weight[edges % len(weight)], len(scores.T))
            to = int(np.lexsort((-scores[node], cost))[0])
            now = clusters[node]
            return np.sign(cost[to] - cost[now]), scores[node, now] - scores[node, to], node, to

        while True:
            broken = np.flatnonzero(self.broken(clusters))
            if (total := self.weight[broken].sum()) < least:
                best, least, idle = clusters.copy(), total, 0
            if not len(broken) or (idle and moves > _REPAIR_MOVES) or idle > 50:
                return best
            moves, idle = moves + len(broken), idle + 1
            for edge in broken:
                if np.equal(*clusters[self.apart[edge]]):
                    change, _, node, to = min(map(best_move, self.apart[edge]))
                    if change < 0:
                        clusters[node] = to
                    else:
                        weight[edge] += self.weight[edge]

    def separate(self, clusters: Array) -> Array:
        """Split clusters until every link holds: the smaller set of each broken link leaves."""
        clusters, sizes = clusters.copy(), self.sizes
        while len(ends := self.apart[self.broken(clusters)]):
            leaving = np.where(sizes[ends[:, 0]] < sizes[ends[:, 1]], *ends.T)
            clusters[leaving] += clusters.max() + 1
            clusters = np.unique(clusters, return_inverse=True)[1]
        return clusters


def means_by(labels: Array, values: Array) -> Array:
    """The means of (n_rows, width) values over the rows of each label from 0."""
    return sums_by(labels, values) / np.bincount(labels)[:, None]


def _split_contradicted(pairs: Pairs, points: Array, doubted: Array) -> Array:
    """Sets in which doubted rows are joined greedily, while their links weigh more than 0 net."""
    ends = np.concatenate([pairs.similar, pairs.dissimilar])
    inside = doubted[ends].all(axis=1) & (ends[:, 0] != ends[:, 1])
    weight = np.concatenate([pairs.similar_weight, -pairs.dissimilar_weight])[inside]
    distances = pair_distances(points, ends[inside])
    weight = weight - 0.1 * np.abs(weight) * (distances / (distances.max() or 1.0) - 0.5)
    net: dict[int, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for (a, b), value in zip(ends[inside].tolist(), weight.tolist(), strict=True):
        net[a][b] = net[b][a] = net[a][b] + value
    queue = [(-value, a, b) for a in net for b, value in net[a].items() if a < b and value > 0]
    heapq.heapify(queue)
    joined = pairs.similar[~doubted[pairs.similar[:, 0]]].tolist()
    while queue:
        value, a, b = heapq.heappop(queue)
        if a not in net or net[a].get(b) != -value:
            continue  # the entry is out of date
        kept, gone = (a, b) if len(net[a]) >= len(net[b]) else (b, a)
        joined.append([kept, gone])
        for other, value in net.pop(gone).items():
            del net[other][gone]
            if other != kept:
                total = net[kept][other] = net[other][kept] = net[kept][other] + value
                if total > 0:
                    heapq.heappush(queue, (-total, kept, other))
    return linked_sets(np.array(joined, dtype=np.intp).reshape(-1, 2), pairs.n_rows)
