"""The default metric for search: frozen embeddings, adapted to rank the relevant rows first.

Maps are first learned without some queries. Half of those decide how long to train and how much of
the raw distance to keep, and the other half score the result beside raw cosine. The map that is
returned is then learned in the same way from every query.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.preprocessing import normalize

from nearwise._math import linalg
from nearwise._math.ranking_scores import ndcg, recall
from nearwise._metrics.auto.ranking import solve_ranking
from nearwise._metrics.base import MAX_DIRECT_COLUMNS, check_outputs, most_rows, standardising
from nearwise._search.exact import ExactSearch
from nearwise._supervision.relevance import Relevance, relevances
from nearwise._supervision.splits import N_FOLDS, deal_folds
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import BLOCK_CELLS, map_blocks, slices
from nearwise._utils.checks import draw_seeds
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Matrix, Rng

MOST_ROWS = 100_000
_LEAST_HELD, _MOST_HELD = 10, 2000
_STEPS = (8, 24, 70, 200)  # few judgements are soon learned by heart
_RAW_SHARES = (0.1, 0.3, 0.6, 0.85, 1.0)  # never 0: unseen topics need the raw distance
_UNTESTED_RAW_SHARE = 0.6
_DEPTH = 100  # choices look well past the first page, which also makes them steadier


def learn_for_search(
    encoded: Matrix,
    supervision: Supervision,
    n_components: int | None,
    rng: Rng,
    n_jobs: int | None,
) -> tuple[Array, dict[str, Any] | None]:
    """A map of shape (n_outputs, n_encoded_columns), and its scores on held-out queries.

    There are no scores if the queries are too few. With no supervision the map is the principal
    axes, which keep as much of the raw distance as any can.
    """
    check_outputs(n_components, encoded.shape[1])
    rows = supervision.sample_rows(min(MOST_ROWS, most_rows(encoded)), rng)
    if len(rows) < encoded.shape[0]:
        encoded, supervision = encoded[rows], supervision.take(rows)
    kinds = relevances(supervision)
    if supervision.kinds and not kinds:
        raise ValueError(
            'task="search" needs a query with a relevant row: two rows of one class, a similar '
            "pair or a grade above 0, and not within one group."
        )
    held = _held_out(kinds[0], rng) if kinds else np.empty(0, np.intp)
    tests = _tests(kinds[0], held, rng, n_jobs) if len(held) else None
    Z, basis = _centred(encoded, tests and tests[0], n_components or 0, rng)
    count = min(n_components or Z.shape[1], Z.shape[1])
    scatter = (Z.T @ Z).astype(np.float64)
    seed = draw_seeds(rng, 1)[0]
    n_steps, raw_share, scores = _STEPS[0], _UNTESTED_RAW_SHARE, None
    if tests:
        rest = np.setdiff1d(np.arange(len(Z)), held)
        learn = partial(_learn, Z[rest], relevances(supervision.take(rest)), count, seed)
        n_steps, raw_share, chosen = _choose(learn, Z, scatter, tests[0])
        scores = {
            "n_queries": len(tests[1].queries),
            "learned": tests[1].scores(Z @ chosen.T),
            "cosine": tests[1].scores(_unit_rows(encoded)),
        }
    learned = _learn(Z, kinds, count, seed, n_steps)
    components = np.asarray(_blend(learned, scatter, raw_share) @ basis)
    return np.pad(components, ((0, (n_components or count) - count), (0, 0))), scores


@dataclass
class _Test:
    """Held-out queries, each with an answer among the documents."""

    relevance: Relevance
    queries: Array
    documents: Array
    n_jobs: int | None

    def merit(self, points: Array) -> float:
        return float(ndcg(*self._gains(points, _DEPTH)).mean())

    def scores(self, points: Matrix) -> dict[str, float]:
        found, best = self._gains(points, 10)
        return {
            "recall@10": float(recall(found, best).mean()),
            "ndcg@10": float(ndcg(found, best).mean()),
            "top_hit": float((found[:, 0] > 0).mean()),
        }

    def _gains(self, points: Matrix, depth: int) -> tuple[Array, Array]:
        depth = min(depth, len(self.documents))
        asking, searched = points[self.queries], points[self.documents]
        if sparse.issparse(points):  # of unit length, so the largest products are the nearest
            blocks = slices(len(self.queries), BLOCK_CELLS // len(self.documents))
            products = (-(asking[block] @ searched.T).toarray() for block in blocks)
            found = np.concatenate([part.argsort()[:, :depth].copy() for part in products])
        else:
            found = ExactSearch(searched).nearest(asking, depth, n_jobs=self.n_jobs)[1]
        best = self.relevance.best_gains(self.queries, self.documents, depth)
        return self.relevance.gain(self.queries, self.documents[found]), best


def _held_out(relevance: Relevance, rng: Rng) -> Array:
    """The rows of a fifth of the groups that hold a query."""
    groups, sizes = np.unique(relevance.groups[relevance.chance > 0], return_counts=True)
    order = rng.permutation(np.flatnonzero(deal_folds(groups, N_FOLDS, rng) == N_FOLDS - 1))
    order = order[np.cumsum(sizes[order]) - sizes[order] < _MOST_HELD]
    return np.flatnonzero(np.isin(relevance.groups, groups[order]))


def _tests(
    relevance: Relevance, held: Array, rng: Rng, n_jobs: int | None
) -> tuple[_Test, _Test] | None:
    """One to choose by and one to report, so that choosing cannot flatter the report."""
    documents = np.setdiff1d(relevance.documents, held)
    queries = rng.permutation(held[relevance.chance[held] > 0])[:_MOST_HELD]
    queries = queries[relevance.best_gains(queries, documents, 1)[:, 0] > 0]
    groups = relevance.groups[queries]
    first = np.isin(groups, pd.unique(groups)[::2])
    if len(queries) < _LEAST_HELD or first.all():
        return None
    return (
        _Test(relevance, queries[first], documents, n_jobs),
        _Test(relevance, queries[~first], documents, n_jobs),
    )


def _centred(X: Matrix, test: _Test | None, least_width: int, rng: Rng) -> tuple[Array, Matrix]:
    """Z, as float32 of about unit length, and the map B with Z = (X − mean) Bᵀ.

    An embedding's columns share a unit, and are left in it. Columns are standardised only where
    that is clearly better, as it is in a table of measurements.
    """
    mean, inverse = standardising(X)

    def frame(scale: Array) -> tuple[Array, Matrix]:
        scale = scale / np.linalg.norm(scale * linalg.reciprocal(inverse))
        if X.shape[1] <= max(MAX_DIRECT_COLUMNS, least_width) and not sparse.issparse(X):
            Z = map_blocks(X, lambda rows: (rows - mean) * scale, len(mean), 1, np.float32)
            return Z, sparse.diags_array(scale)
        width = max(MAX_DIRECT_COLUMNS // 2, least_width)
        basis = linalg.principal_axes(X, mean, scale, width, rng) * scale
        shift = basis @ mean
        return map_blocks(X, lambda r: r @ basis.T - shift, len(basis), 1, np.float32), basis

    raw = frame((inverse > 0).astype(np.float64))
    low, high = np.quantile(inverse[inverse > 0], [0, 0.9])
    if test is None or high < 3 * low:
        return raw
    standardised = frame(inverse)
    return standardised if test.merit(standardised[0]) > test.merit(raw[0]) + 0.02 else raw


def _choose(
    learn: Callable[[int], Array], Z: Array, scatter: Array, test: _Test
) -> tuple[int, float, Array]:
    """The best number of steps, then the best share of raw distance, and the map that they give."""
    maps = dict(zip(_STEPS[::-1], run_threads(learn, _STEPS[::-1], test.n_jobs), strict=True))

    def blended(n_steps: int, raw_share: float) -> Array:
        return _blend(maps[n_steps], scatter, raw_share).astype(np.float32)

    @cache
    def merit(n_steps: int, raw_share: float) -> float:
        return test.merit(Z @ blended(n_steps, raw_share).T)

    n_steps = max(_STEPS, key=lambda n_steps: merit(n_steps, _RAW_SHARES[0]))
    raw_share = max(_RAW_SHARES, key=lambda raw_share: merit(n_steps, raw_share))
    return n_steps, raw_share, blended(n_steps, raw_share)


def _learn(Z: Array, kinds: list[Relevance], count: int, seed: int, n_steps: int) -> Array:
    if not kinds:
        return np.zeros((count, Z.shape[1]))
    return solve_ranking(Z, kinds, count, n_steps, np.random.default_rng(seed))


def _blend(learned: Array, scatter: Array, raw_share: float) -> Array:
    """The strongest directions of a sum of the learned squared distance and the raw one."""
    own = learned.T @ learned
    own *= np.trace(scatter) / (np.vdot(own, scatter) or 1.0)
    root = linalg.factor((1 - raw_share) * own + raw_share * np.eye(len(own)))
    axes = np.linalg.eigh(root @ scatter @ root.T)[1][:, ::-1][:, : len(learned)]
    return linalg.fix_signs(axes.T @ root)


def _unit_rows(X: Matrix) -> Matrix:
    """Rows of length 1, between which Euclidean distance ranks as cosine does."""
    return normalize(X if X.dtype == np.float32 else X.astype(np.float64))
