"""The first guess: entities from the match weights, and the weights again from those entities.

Clusters are compared as wholes, field by field. A cluster knows more than any of its rows: one has
the date of birth, and another the maiden name.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearwise._matching.records.cells import Cells, Groups, Rarity
from nearwise._matching.records.entities import SURE, agglomerate, by_first_row
from nearwise._matching.records.meanings import Meanings
from nearwise._matching.records.search import RecordIndex, copy_keys
from nearwise._matching.records.weights import Weights
from nearwise._supervision.pairs import linked_sets, pair_keys
from nearwise._utils.checks import make_rng
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_N_ROUNDS, _LARGE = 3, 200_000  # rows, from which a round less will do
_WORTH_MERGING = -7.0  # log odds of a pair of rows, from which their clusters are compared
_MOST_KEPT = 150_000  # candidates that are not worth merging: answers may speak for them yet


@stored("first guess")
@dataclass(frozen=True)
class Guess:
    """Each row's cluster, labelled by one of its rows, and the log odds that it belongs there."""

    weights: Annotated[Weights, "weights"]
    labels: Annotated[Array, "labels: int[rows]"]
    hold: Annotated[Array, "hold: float[rows]"]
    larger: Annotated[Array, "larger: float[_]"]  # the share of entities with over 0, 1, ... rows

    @classmethod
    def of(
        cls, cells: Cells, meanings: Meanings, sides: Array, n_jobs: int | None
    ) -> tuple[Self, Array]:
        """Also the candidates. It works in an order of its own, so the table's does not matter."""
        order = np.argsort(copy_keys(cells), kind="stable")
        cells, rng = cells.take(order), make_rng(0)
        index = RecordIndex(cells, meanings, sides[order], n_jobs)
        candidates, labels = index.candidates(), np.arange(len(order))
        counted = namesakes = _namesakes(cells, meanings)
        # An entity of hundreds of rows has keys too common to search by, but it has one name.
        many = np.flatnonzero(np.bincount(namesakes)[namesakes] > index.count)
        named = np.column_stack([many, Groups.of(namesakes).draw(namesakes[many], rng)])
        candidates = np.vstack([candidates, named[np.not_equal(*index.sides[named].T)]])
        is_open, more = np.ones(len(candidates), bool), candidates[:0]
        scores, hold = np.empty(len(candidates), np.float32), np.full(len(order), SURE)
        for _ in range(_N_ROUNDS - (len(order) > _LARGE)):
            rarity = cells.rarity(counted, n_jobs)
            weights = Weights.fit(
                cells, rarity, meanings, candidates, labels, namesakes, rng, n_jobs
            )
            comparer = Comparer(cells, rarity, cls(weights, labels, hold, _larger(labels)), n_jobs)
            scores[is_open] = comparer.of_rows(candidates[is_open])
            is_open, ends = scores > _WORTH_MERGING - 3, candidates[scores > _WORTH_MERGING]
            sure = candidates[scores > SURE]
            sure = sure[np.equal(*cells.codes[sure, meanings.given].T)]  # or relatives would chain
            labels = by_first_row(linked_sets(sure, len(order)))
            labels, hold = agglomerate(labels, np.vstack([ends, more]), comparer.between)
            found = index.between(labels)
            more = np.vstack([more, found[comparer.between(labels, found) > _WORTH_MERGING]])
            labels, again = agglomerate(labels, more, comparer.between)
            counted, hold = labels, np.minimum(hold, again)
        kept = scores > min(_WORTH_MERGING, np.sort(np.append(scores, -np.inf))[-_MOST_KEPT:][0])
        candidates = np.vstack([candidates[kept], more])
        candidates = candidates[np.unique(pair_keys(candidates, len(order)), return_index=True)[1]]
        place = np.argsort(order)
        guess = cls(weights, by_first_row(labels[place]), hold[place], _larger(labels))
        return guess, order[candidates]


@dataclass
class Comparer:
    """Scores pairs of a guess's clusters, by their labels. Row i alone is cluster n_rows + i."""

    cells: Cells
    rarity: Rarity
    guess: Guess
    n_jobs: int | None

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.guess.labels)

    def compare(self, pairs: Array) -> tuple[Array, Array]:
        odds = self.guess.weights.odds
        return self.cells.compare(self.rarity, odds, self.groups, pairs, self.n_jobs)

    def of_rows(self, ends: Array) -> Array:
        """The log odds of pairs of rows, by their own cells alone."""
        return self.guess.weights.log_odds(*self.compare(self.cells.n_rows + ends))

    def of_clusters(self, pairs: Array) -> Array:
        """Where few rows are alone, one that is likely belongs somewhere. And where few entities
        are large, two large clusters that look alike are likely one."""
        (one, two), larger = np.diff(self.groups.starts)[pairs].T - 1, self.guess.larger
        first, second, both = (larger.take(n, mode="clip") for n in (one, two, one + two))
        lone = min(8, 1 / (1.01 - larger[1]))
        by_size = np.where((one == 0) ^ (two == 0), lone, np.maximum(both / first / second, 1))
        return np.asarray(self.guess.weights.log_odds(*self.compare(pairs)) + np.log(by_size))

    def between(self, labels: Array, pairs: Array, *_: Array) -> Array:
        """The same, under other labels."""
        return replace(self, guess=replace(self.guess, labels=labels)).of_clusters(pairs)

    def log_odds(self, ends: Array, n_fitted: int) -> Array:
        """That pairs of rows are one entity. Clusters of the first ``n_fitted`` rows stay apart."""
        scores, sides, n_rows = self.of_rows(ends), self.guess.labels[ends], self.cells.n_rows
        inside, is_new = sides[:, 0] == sides[:, 1], ends.max(axis=1) >= n_fitted
        scores[inside] = np.maximum(scores[inside], self.guess.hold[ends[inside]].min(axis=1))
        near = ~inside & ((scores > 2 * _WORTH_MERGING) | is_new)
        keys, which = np.unique(pair_keys(sides[near], n_rows), return_inverse=True)
        scores[near] = self.of_clusters(np.column_stack(np.divmod(keys, n_rows)))[which]
        return np.where(inside | is_new, scores, np.minimum(scores, -0.1))


def _larger(labels: Array) -> Array:
    counts = np.bincount(np.bincount(labels), minlength=3)[:0:-1].cumsum()[::-1]
    return np.asarray(np.append(counts + 1, 1) / (counts[0] + 1))


def _namesakes(cells: Cells, meanings: Meanings) -> Array:
    """Rows that count as one before any is matched: those of one name of several words."""
    n_words = np.append(np.diff(cells.first), 0)[cells.codes[:, meanings.names]].sum(axis=1)
    keys = np.where(
        n_words > 1, copy_keys(cells, meanings.names), np.arange(cells.n_rows, dtype=np.uint64)
    )
    return np.asarray(np.unique(keys, return_inverse=True)[1])
