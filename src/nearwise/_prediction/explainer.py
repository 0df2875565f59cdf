"""Finding the cases and the columns behind some rows' scores."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from nearwise._cases.imputation import Imputed
from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._prediction import columns_behind
from nearwise._prediction.explanation import Explanation
from nearwise._prediction.rules.base import Queries, Rule
from nearwise._utils.blocks import slices
from nearwise._utils.checks import make_rng
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Matrix, Table

_MOST_CLOSENESS = 20  # cases of a row whose columns are compared with its own


@dataclass(frozen=True)
class Explainer:
    cases: CaseStore
    rule: Rule
    queries: Queries
    encoder: Encoder

    @one_blas_thread()
    def explain(
        self,
        X: Table,
        n_cases: int | None,
        imputed: Iterable[Imputed],
        effects: Array,
        by_column: Callable[[Array], Array],
    ) -> Explanation:
        """``effects`` holds each column's part in the distance. ``by_column`` shares out scores."""
        cases, target, encoded = self.cases, self.cases.outcomes, self.queries.encoded
        n_rows = encoded.shape[0]
        score, baseline, total, fared = np.empty((4, n_rows, target.n_outputs))
        n_half = np.empty(n_rows, np.intp)
        listed: dict[int, tuple[Array, Array]] = {}
        for rows, completed in (Imputed(np.arange(n_rows), encoded), *imputed):
            n_draws = completed.shape[0] // len(rows)
            for block in slices(len(rows), 2**22 // (len(cases) * n_draws)):
                own = rows[block]
                draws = completed[block.start * n_draws : block.stop * n_draws]
                score[own], weights, baseline[own] = self._pooled(draws, n_draws)
                total[own] = target.sums(weights)
                for row, start, stop in zip(own, weights.indptr, weights.indptr[1:], strict=False):
                    order = start + np.argsort(-weights.data[start:stop], kind="stable")
                    listed[row] = weights.indices[order[:n_cases]], weights.data[order[:n_cases]]
                    carried = np.maximum(weights.data[order], 0).cumsum()
                    n_half[row] = np.searchsorted(carried, carried[-1:].sum() / 2 * (1 - 1e-9)) + 1
                    fared[row] = target.take(weights.indices[order[: n_half[row]]]).mean(None)
        found = np.full((n_rows, max(len(top) for top, _ in listed.values())), -1)
        shown, distances = np.zeros(found.shape), np.full(found.shape, np.inf)
        for row, point in enumerate(self.queries.points()):
            top, weight = listed[row]
            found[row, : len(top)], shown[row, : len(top)] = top, weight
            distances[row, : len(top)] = np.linalg.norm(cases.index.points[top] - point, axis=1)
        contributions = shown[..., None] * target.coded(found)
        return Explanation(
            score,
            baseline,
            total - contributions.sum(axis=1),
            np.where(found < 0, -1, cases.positions[found]),
            shown,
            distances,
            contributions,
            target.outcomes(found),
            *self._closeness(found[:, :_MOST_CLOSENESS], effects),
            cases.records.names(cases.positions[found]),
            n_half,
            fared,
            by_column,
            self._words(X, cases.positions[found[:, :_MOST_CLOSENESS]]),
        )

    def _words(self, X: Table, positions: Array) -> dict[str, list[list[str]]]:
        return {
            name: own.words_towards(texts, self.cases.rows[:, span][positions])
            for name, own, span, texts in self.encoder.texts(X)
        }

    def _pooled(self, draws: Matrix, n_draws: int) -> tuple[Array, Matrix, Array]:
        """The scores, weights and baselines of rows, each the mean over its draws."""
        queries = self.queries._replace(encoded=draws)
        parts = self.rule.scores(self.cases, queries), *self.rule.weights(self.cases, queries)
        if n_draws == 1:
            return parts
        rows = sparse.eye_array(draws.shape[0] // n_draws)
        mean = sparse.csr_array(sparse.kron(rows, np.full((1, n_draws), 1 / n_draws)))
        return mean @ parts[0], sparse.csr_array(mean @ parts[1]), mean @ parts[2]

    def _closeness(self, found: Array, effects: Array) -> tuple[list[str], Array]:
        cases, top, (encoded, metric, n_jobs) = (
            self.cases,
            columns_behind.strongest(effects),
            self.queries,
        )
        strangers = make_rng(0).integers(len(cases), size=columns_behind.N_STRANGERS)
        donors = cases.positions[np.hstack([found, np.tile(strangers, (len(found), 1))])]
        closeness = columns_behind.closeness(
            lambda rows: metric.embed(rows, n_jobs),
            encoded,
            cases.rows,
            donors,
            self.encoder.source,
            top,
        )
        return [self.encoder.columns[at] for at in top], closeness * (found >= 0)[..., None]
