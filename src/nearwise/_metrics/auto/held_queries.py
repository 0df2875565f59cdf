"""Held-out queries: their folds, the rankings that they get, and scores with standard errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from nearwise._math import measures
from nearwise._math.measures import Score
from nearwise._math.ranking_scores import ndcg, recall
from nearwise._supervision.relevance import Relevance
from nearwise._supervision.splits import N_FOLDS, deal_folds, others
from nearwise._utils.blocks import BLOCK_CELLS, slices
from nearwise._utils.types import Array, Matrix, Rng

MEASURES = ("recall@10", "ndcg@10", "top_hit")
MERIT = len(MEASURES)  # the column of nDCG@100: looking past the first page steadies a choice
_DEPTH = 100
_ENOUGH, _MOST = 1000, 2000  # queries


@dataclass
class Fold:
    """Queries that a map is learned without, each with an answer among the documents."""

    relevance: Relevance
    held: Array  # the queries' rows, with their groups and copies
    queries: Array
    documents: Array

    def scores(self, *parts: Matrix, by_product: bool = False) -> Array:
        """Each query's ``MEASURES`` and its merit, (n_queries, 4), among points side by side.

        Documents are ranked by distance or, with ``by_product``, by their dot product.
        """
        depth = min(_DEPTH, len(self.documents))
        nearest = self._nearest(parts, depth, by_product)
        found = self.relevance.gain(self.queries, self.documents[nearest])
        best = self.relevance.best_gains(self.queries, self.documents, depth)
        page = found[:, :10], best[:, :10]
        return np.column_stack([recall(*page), ndcg(*page), found[:, 0] > 0, ndcg(found, best)])

    def _nearest(self, parts: tuple[Matrix, ...], depth: int, by_product: bool) -> Array:
        searched = [part[self.documents] for part in parts]
        lengths = 0 if by_product else sum(row_norms(rows, squared=True) for rows in searched)
        found = np.empty((len(self.queries), depth), np.intp)
        for block in slices(len(self.queries), 4 * BLOCK_CELLS // len(self.documents)):
            squares = lengths
            for part, rows in zip(parts, searched, strict=True):
                products = safe_sparse_dot(
                    -2 * part[self.queries[block]], rows.T, dense_output=True
                )
                squares = np.add(products, squares, out=products)
            best = np.argpartition(squares, depth - 1)[:, :depth]
            order = np.take_along_axis(squares, best, axis=1).argsort()
            found[block] = np.take_along_axis(best, order, axis=1)
        return found


@dataclass
class HeldQueries:
    """Folds that test every query once, or the first that test 1,000 together."""

    folds: list[Fold]
    draws: Array  # for each tested query, the set of those that count as one draw

    @classmethod
    def of(cls, relevance: Relevance, groups: Array, rng: Rng) -> Self:
        """``groups`` holds each row's set that no split may part."""
        asking = np.flatnonzero(relevance.query_weight > 0)
        n_folds = max(N_FOLDS, len(asking) // _MOST)
        # Strata are dealt in the order of their numbers, which must not be that of the rows.
        strata = rng.permutation(len(groups))[relevance.strata(asking)]
        dealt = deal_folds(groups[asking], n_folds, rng, strata)
        folds: list[Fold] = []
        for number in range(n_folds):
            held = np.flatnonzero(np.isin(groups, groups[asking[dealt == number]]))
            documents = np.setdiff1d(relevance.documents, held)
            queries = rng.permutation(asking[dealt == number])[:_MOST]
            if len(documents) and len(queries):
                queries = queries[relevance.best_gains(queries, documents, 1)[:, 0] > 0]
                folds += [Fold(relevance, held, queries, documents)] * bool(len(queries))
            if sum(len(fold.queries) for fold in folds) >= _ENOUGH:
                break
        tested = np.concatenate([np.empty(0, np.intp), *(fold.queries for fold in folds)])
        return cls(folds, groups[relevance.twins(tested)])

    def untested_rows(self, n_rows: int) -> Array:
        """The rows to find axes in, if enough are left: axes suit their own rows too well."""
        rest = others(n_rows, np.concatenate([np.empty(0, np.intp), *(f.held for f in self.folds)]))
        return rest if 2 * len(rest) > n_rows else np.arange(n_rows)

    def plain_scores(self, points: Matrix) -> Array:
        """(n_tested, 4), under a map that learned from no judgement."""
        return np.vstack([fold.scores(points) for fold in self.folds])

    def cosine_scores(self, X: Matrix) -> Array:
        """(n_tested, 4), under cosine."""
        from sklearn.preprocessing import normalize  # slow to import, and predicting needs none

        unit = normalize(X if X.dtype == np.float32 else X.astype(np.float64))
        return np.vstack([fold.scores(unit, by_product=True) for fold in self.folds])

    def mean(self, values: Array, chosen: Array | None = None) -> Score:
        """The mean of a value for each tested query, or for the ``chosen``, with its error."""
        chosen = np.ones(len(values), dtype=bool) if chosen is None else chosen
        return measures.mean(values[chosen], np.ones(chosen.sum())).score(self.draws[chosen])
