"""Judgements of any kind as near pairs and far pairs, with those that chains of links imply."""

from typing import NamedTuple

import numpy as np

from nearwise._supervision.pairs import Pairs, linked_sets, unchecked_pairs
from nearwise._utils.types import Array, Rng

_GIVEN = 0.3  # given pairs weigh less than implied ones: people pick pairs that look close


class Contrasts(NamedTuple):
    """Near pairs, which should be closer than far ones. Rows are (n, 2) and weights (n,).

    The first ``n_matched`` of each kind are comparisons, and only hold against each other.
    """

    near: Array
    far: Array
    near_weight: Array
    far_weight: Array
    n_matched: int

    def ends(self) -> Array:
        """The rows of each comparison, and twice over those of each pair: (n, 4)."""
        split = self.n_matched
        singles = np.vstack([self.near[split:], self.far[split:]])
        return np.vstack([np.hstack([self.near[:split], self.far[:split]]), np.tile(singles, 2)])

    def draw(self, count: int, allowed: Array, rng: Rng) -> Array:
        """(count, 4) rows, a near pair and then a far one, among the ``allowed`` rows; or none."""
        near = self.near_weight * allowed[self.near].all(axis=1)
        far = self.far_weight * allowed[self.far].all(axis=1)
        split = self.n_matched
        near[:split] *= far[:split] > 0
        near[split:] *= far[split:].any()
        if not near.any():
            return np.empty((0, 4), dtype=np.intp)
        first = _spread_draws(near, count, rng)
        second, free = first.copy(), first >= split
        if free.any():
            second[free] = split + _spread_draws(far[split:], int(free.sum()), rng)
        return np.hstack([self.near[first], self.far[second]])


def _spread_draws(weight: Array, count: int, rng: Rng) -> Array:
    """Draws in proportion to the weights, evenly spaced so that they add little noise."""
    total = np.cumsum(weight)
    spots = (np.arange(count) + rng.uniform(0.01, 0.99)) * (total[-1] / count)
    return rng.permutation(np.searchsorted(total, spots))


def follow_chains(pairs: Pairs, copies: int, rng: Rng) -> Pairs:
    """The pairs, and for each judged row ``copies`` more of each kind that chains of links imply.

    If a is like b and b is like c, then a and c are a pair too. Likeness may fade along a chain,
    so a set of linked rows is not followed if dissimilar pairs contradict it, nor if it holds most
    of the judged rows and no dissimilar pair shows it to have an edge.
    """
    sets = linked_sets(pairs.similar, pairs.n_rows)
    first, second = sets[pairs.dissimilar].T
    size = np.bincount(sets)
    inside = np.bincount(first[first == second], minlength=len(size))
    touching = np.bincount(sets[pairs.dissimilar].ravel(), minlength=len(size))
    n_judged = len(np.union1d(pairs.similar, pairs.dissimilar))
    sound = (20 * inside <= touching) & ((touching > 0) | (2 * size <= n_judged))
    sets = linked_sets(pairs.similar[sound[sets[pairs.similar[:, 0]]]], pairs.n_rows)
    rows = np.tile(np.arange(pairs.n_rows), copies)

    def implied(ends: Array, weight: Array) -> tuple[Array, Array]:
        # Each row takes a link of its set, and any row of the set at that link's other end.
        link = _one_of(sets[ends.T.ravel()], sets[rows], rng)
        own, link = rows[link >= 0], link[link >= 0]
        other = _one_of(sets, sets[ends[:, ::-1].T.ravel()[link]], rng)
        more = np.tile(weight, 2)[link] * (own != other) / max(1, copies)
        return np.vstack([ends, np.column_stack([own, other])]), np.append(weight * _GIVEN, more)

    similar, similar_weight = implied(pairs.similar, pairs.similar_weight)
    dissimilar, dissimilar_weight = implied(pairs.dissimilar, pairs.dissimilar_weight)
    return unchecked_pairs(similar, dissimilar, pairs.n_rows, similar_weight, dissimilar_weight)


def _one_of(labels: Array, wanted: Array, rng: Rng) -> Array:
    """For each wanted label, a random position in ``labels`` that holds it, or -1."""
    order = np.append(np.argsort(labels, kind="stable"), -1)
    low, high = (np.searchsorted(labels[order[:-1]], wanted, side) for side in ("left", "right"))
    return order[np.where(high > low, rng.integers(low, np.maximum(high, low + 1)), -1)]
