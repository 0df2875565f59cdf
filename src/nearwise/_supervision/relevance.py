"""Supervision as a search sees it: which rows are queries, and which documents answer them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._supervision.comparisons import Comparisons
from nearwise._supervision.pairs import answers
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Matrix, Rng

_BANDS = 10  # of a numeric target


@dataclass
class Relevance:
    """What ``ByClass`` and ``ByJudgement`` share. No query is answered from its own group."""

    query_weight: Array  # (n_rows,) how much each row counts as a query; 0 if nothing answers it
    documents: Array  # the rows that are searched
    groups: Array  # (n_rows,)

    @property
    def n_queries(self) -> int:
        return int(np.count_nonzero(self.query_weight))

    def gain(self, queries: Array, rows: Array) -> Array:
        """(n_queries, n), for ``rows`` of shape (n,) or (n_queries, n). 0 is irrelevant."""
        raise NotImplementedError

    def answers(self, queries: Array, rng: Rng) -> Array:
        """One relevant document for each query."""
        raise NotImplementedError

    def near_misses(self, queries: Array, rng: Rng) -> Array:
        """Some documents that were judged irrelevant to these queries."""
        return np.empty(0, np.intp)

    def best_gains(self, queries: Array, documents: Array, depth: int) -> Array:
        """The gains of a perfect ranking of ``documents``: (n_queries, depth)."""
        raise NotImplementedError

    def strata(self, queries: Array) -> Array:
        """A number below n_rows for each query, shared by those that answer each other."""
        return self.twins(queries)

    def twins(self, queries: Array) -> Array:
        """A row for each query, the same for two whose scores rest on one judgement."""
        raise NotImplementedError


class ByClass(Relevance):
    """A row is answered by the other rows of its class."""

    def __init__(self, labels: Array, weight: Array, groups: Array) -> None:
        rows = np.flatnonzero(labels >= 0)
        self._labels, self._sizes = labels, np.bincount(labels[rows])
        self._starts = np.cumsum(self._sizes) - self._sizes
        spread = pd.Series(groups[rows]).groupby(labels[rows]).transform("nunique").to_numpy()
        query_weight = np.zeros(len(labels))
        query_weight[rows] = weight[rows] * (spread > 1)
        super().__init__(query_weight, rows[np.argsort(labels[rows], kind="stable")], groups)

    def gain(self, queries: Array, rows: Array) -> Array:
        return np.asarray(self._labels[queries, None] == self._labels[rows], np.float32)

    def answers(self, queries: Array, rng: Rng) -> Array:
        own = self._labels[queries]
        return self.documents[self._starts[own] + rng.integers(self._sizes[own])]

    def best_gains(self, queries: Array, documents: Array, depth: int) -> Array:
        sizes = np.bincount(self._labels[documents], minlength=len(self._sizes))
        return (np.arange(depth) < sizes[self._labels[queries], None]).astype(np.float32)

    def strata(self, queries: Array) -> Array:
        return np.unique(self._labels[queries], return_inverse=True)[1]

    def twins(self, queries: Array) -> Array:
        own = self._labels[queries]
        return np.where(self._sizes[own] == 2, self.documents[self._starts[own]], queries)


class ByJudgement(Relevance):
    """A query is answered by the documents judged so for it, and by no others: nothing chains."""

    def __init__(self, ends: Array, grade: Array, weight: Array, groups: Array) -> None:
        n_rows = len(weight)
        usable = np.not_equal(*groups[ends].T) & (weight[ends] > 0).all(axis=1)

        def table(chosen: Array, values: Array) -> Matrix:
            chosen = chosen & usable
            return sparse.csr_array((values[chosen], tuple(ends[chosen].T)), (n_rows, n_rows))

        self._gains = table(grade > 0, grade / grade.max(initial=1e-300)).astype(np.float32)
        self._misses = table(grade == 0, np.ones(len(grade)))
        asks, is_judged = (np.bincount(column, minlength=n_rows) > 0 for column in ends.T)
        documents = np.flatnonzero((is_judged | ~asks) & (weight > 0))
        super().__init__(weight * self._gains.max(axis=1).toarray().ravel(), documents, groups)

    def gain(self, queries: Array, rows: Array) -> Array:
        if rows.ndim == 1:
            return self._gains[queries][:, rows].toarray()
        return self._gains[queries[:, None], rows].toarray()

    def answers(self, queries: Array, rng: Rng) -> Array:
        return _one_of_each(self._gains, queries, rng)

    def near_misses(self, queries: Array, rng: Rng) -> Array:
        starts = self._misses.indptr
        return _one_of_each(self._misses, queries[starts[queries + 1] > starts[queries]], rng)

    def best_gains(self, queries: Array, documents: Array, depth: int) -> Array:
        among = self._gains[queries][:, documents]
        best = np.zeros((len(queries), depth), np.float32)
        for row, gains in zip(best, np.split(among.data, among.indptr[1:-1]), strict=False):
            row[: len(gains)] = np.sort(gains)[::-1][:depth]
        return best

    def twins(self, queries: Array) -> Array:
        first = self._gains.indices[self._gains.indptr[queries]]
        is_mutual = self.gain(first, queries[:, None])[:, 0] > 0
        return np.where(is_mutual, np.minimum(queries, first), queries)


def relevances(supervision: Supervision) -> list[Relevance]:
    """One for each kind of supervision that has an answered query: comparisons, pairs, then y."""
    n_rows = supervision.n_rows
    weight = np.ones(n_rows) if supervision.weight is None else supervision.weight
    groups = np.arange(n_rows) if supervision.groups is None else supervision.groups
    found: list[Relevance] = []
    if supervision.comparisons is not None:
        found.append(ByJudgement(*_graded(supervision.comparisons), weight, groups))
    if supervision.pairs is not None:
        ends, is_similar, pair_weight = answers(supervision.pairs)
        both_ways = np.concatenate([ends, ends[:, ::-1]]), np.tile(pair_weight * is_similar, 2)
        found.append(ByJudgement(*both_ways, weight, groups))
    if len(supervision.labelled()):
        found.append(ByClass(_classes(supervision), weight, groups))
    return [relevance for relevance in found if relevance.n_queries]


def _graded(comparisons: Comparisons) -> tuple[Array, Array]:
    """The grades given, or else the share of its comparisons that each pair won."""
    if (grades := comparisons.grades) is not None:
        return np.column_stack([grades.query, grades.document]), grades.grade
    ends, which = np.unique(comparisons.rows.reshape(-1, 2), axis=0, return_inverse=True)
    won = np.bincount(which.ravel()[::2], comparisons.weight, len(ends))
    return ends, won / np.bincount(which.ravel(), comparisons.weight.repeat(2), len(ends))


def _classes(supervision: Supervision) -> Array:
    """The classes, or the tenth of its range of ranks in which each row's number lies."""
    if supervision.labels is not None:
        return supervision.labels
    assert supervision.values is not None
    if supervision.values.shape[1] > 1:
        raise ValueError('task="search" takes one target column, pairs or graded judgements.')
    ranks = pd.Series(supervision.values[:, 0]).rank(pct=True)
    return np.asarray(np.ceil(ranks * _BANDS).fillna(0), np.intp) - 1


def _one_of_each(table: Matrix, rows: Array, rng: Rng) -> Array:
    return np.asarray(table.indices[rng.integers(table.indptr[rows], table.indptr[rows + 1])])
