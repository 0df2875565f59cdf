"""A metric with the cases that it searches."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from nearwise._metrics.influence import by_input_column, column_effects
from nearwise._metrics.user import MetricUser
from nearwise._search.index import Index
from nearwise._supervision.supervision import read_groups
from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.checks import check_choice, check_count, make_rng
from nearwise._utils.types import Array, Matrix, Rng, Table

_FAR_SHARE, _FAR_MARGIN = 0.99, 1.25


class CaseFinder(MetricUser):
    """Keeps the training rows, of which those at ``positions_`` are cases that can be found."""

    search: str
    rows_: Matrix  # every training row, encoded
    positions_: Array
    groups_: Array | None  # (n_rows,) group numbers
    group_names_: Array | None
    index_: Index

    @property
    def search_(self) -> str:
        """The search in use: "exact" or "approximate"."""
        return self.index_.kind

    @property
    def search_recall_(self) -> float:
        """The share of the true neighbours that the search finds, measured on training rows."""
        return self.index_.recall

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share of the learned distance: (n_columns,), summing to 1."""
        encoder = self.encoder_
        return by_input_column(self._column_effects(), encoder.columns, list(encoder.column_types))

    def kneighbors(
        self,
        X: Table = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        groups: Any = None,
        distinct_groups: bool = False,
    ) -> Any:
        """The most similar cases: distances and positions in the training table, nearest first.

        Parameters
        ----------
        X : table of shape (n_queries, n_columns), optional
            Without it, each training row is a query, and leaves out itself and its group.
        n_neighbors : int, optional
            By default the estimator's ``n_neighbors``, or else 5.
        return_distance : bool
        groups : array-like of shape (n_queries,), optional
            A query leaves out the cases of its group, named as in ``fit``.
        distinct_groups : bool
            Show each group once, by its nearest case.

        Returns
        -------
        distances, positions : arrays of shape (n_queries, n_neighbors)
            Where groups leave too few cases, the rest are inf and -1.
        """
        check_is_fitted(self, "index_")
        check_count("n_neighbors", n_neighbors, optional=True)
        most = len(self.positions_) - (X is None)
        k = n_neighbors or getattr(self, "n_neighbors", None) or min(5, most)
        if k > most:
            raise ValueError(f"n_neighbors={k} is more than the {most} cases that can be found.")
        if X is None:
            if groups is not None:
                raise ValueError("groups names the rows of X. Without X, those of fit are used.")
            whole = len(self.positions_) == self.rows_.shape[0]
            points = self.index_.points if whole else self._embed(self.rows_)
            own: Array | None = self._row_groups()
        else:
            points = self.transform(X)
            own = None if groups is None else self._known_groups(groups, len(points))
        if distinct_groups and self.groups_ is not None:
            distances, found = self._nearest_groups(points, k, own)
        else:
            distances, found = self._nearest(points, k, own)
        positions = np.where(found < 0, -1, self.positions_[found])
        return (distances, positions) if return_distance else positions

    def is_far(self, X: Table) -> Array:
        """Whether each row is far from all training cases, so that its answer is a guess.

        A row is far if its nearest case is a quarter farther than that of 99% of the training rows,
        or if a number lies outside its column's range by more than that range's width.
        """
        check_is_fitted(self, "index_")
        encoded = self._encode(X)
        far = self._nearest(self._embed(encoded), 1, None)[0][:, 0] > self.far_distance_
        low, high = self.ranges_
        measured = (high > low) & ~self.encoder_.indicator
        for block in row_blocks(encoded, encoded.shape[1]):
            strayed = np.abs(dense(encoded[block]) - (low + high) / 2) > 1.5 * (high - low)
            far[block] |= (strayed & measured).any(axis=1)
        return far

    def _keep_cases(
        self, encoded: Matrix, positions: Array, points: Array, groups: Any, rng: Rng
    ) -> None:
        """Index ``points``, which are those of the rows at ``positions``."""
        self.rows_, self.positions_ = encoded, positions
        self._keep_groups(groups)
        self.index_ = Index(points, search=self.search, rng=rng, n_jobs=self.n_jobs)
        self._measure_reach(rng)

    def _add_cases(self, encoded: Matrix, positions: Array, groups: Any) -> None:
        """Append rows, of which those at ``positions`` are cases."""
        n_old, n_new = self.rows_.shape[0], encoded.shape[0]
        read_groups(groups, n_new)
        index = self.index_.extended(self._embed(encoded[positions]), self.n_jobs)
        if sparse.issparse(self.rows_):
            rows = sparse.vstack([self.rows_, sparse.csr_array(encoded)], format="csr")
        else:
            rows = np.concatenate([self.rows_, dense(encoded, encoded.dtype)])
        names = None
        if groups is not None or self.groups_ is not None:
            names = np.full(n_old + n_new, None, dtype=object)
            names[n_old:] = groups
            if self.groups_ is not None and self.group_names_ is not None:
                named = np.flatnonzero(self.groups_ < len(self.group_names_))
                names[named] = self.group_names_[self.groups_[named]]
        self.rows_, self.index_ = rows, index
        self.positions_ = np.concatenate([self.positions_, n_old + positions])
        self._keep_groups(names)
        self._measure_reach(make_rng(n_old))

    def _check_search(self) -> None:
        check_choice("search", self.search, ("auto", "exact", "approximate"))

    def _keep_groups(self, groups: Any) -> None:
        self.groups_ = read_groups(groups, self.rows_.shape[0])
        self.group_names_ = None if groups is None else pd.factorize(np.asarray(groups))[1]

    def _measure_reach(self, rng: Rng) -> None:
        """Record how far training rows lie from each other, and each column's range."""
        n_cases = len(self.positions_)
        cases = rng.choice(n_cases, min(n_cases, 500), replace=False)
        own = self._row_groups()[self.positions_[cases]]
        gaps = self._nearest(self.index_.points[cases], min(3, n_cases), own)[0]
        # A table of repeated rows has no distance to its nearest case: the third is the yardstick.
        gaps = gaps[:, 0] if np.median(gaps[:, 0]) > 0 else gaps[:, -1]
        gaps = gaps[np.isfinite(gaps)]
        reach = float(np.quantile(gaps, _FAR_SHARE, method="higher")) if len(gaps) else np.inf
        self.far_distance_ = _FAR_MARGIN * reach + 1e-5 * float(np.ptp(self.index_.points[cases]))
        self.ranges_ = np.vstack([dense(self.rows_.min(axis=0)), dense(self.rows_.max(axis=0))])
        self.__dict__.pop("_effects", None)

    def _column_effects(self) -> Array:
        """See ``influence.column_effects``. Found when first asked for, as it takes a moment."""
        check_is_fitted(self, "index_")
        if "_effects" not in vars(self):
            self._effects = column_effects(self._embed, self._sample(), self.encoder_.source)
        return self._effects

    def _sample(self) -> Matrix:
        return self.rows_[make_rng(0).permutation(self.positions_)[:256]]

    def _row_groups(self) -> Array:
        return np.arange(self.rows_.shape[0]) if self.groups_ is None else self.groups_

    def _known_groups(self, groups: Any, n_queries: int) -> Array:
        """The numbers of these groups; -1 for one that no training row is in."""
        if self.group_names_ is None:
            raise ValueError("The model was fitted without groups. Pass groups to fit as well.")
        read_groups(groups, n_queries)
        return pd.Index(self.group_names_).get_indexer(np.asarray(groups))

    def _nearest(self, points: Array, k: int, own: Array | None) -> tuple[Array, Array]:
        """Distances and positions among the cases. ``own`` is each query's group number."""
        barred = None if own is None else (own, self._row_groups()[self.positions_])
        return self.index_.nearest(points, k, groups=barred, n_jobs=self.n_jobs)

    def _nearest_groups(self, points: Array, k: int, own: Array | None) -> tuple[Array, Array]:
        """As ``_nearest``, with one case of each group: look deeper until k groups turn up."""
        case_groups = self._row_groups()[self.positions_]
        distances, found = np.full((len(points), k), np.inf), np.full((len(points), k), -1)
        waiting, depth = np.arange(len(points)), k
        while len(waiting):
            depth = min(4 * depth, len(case_groups))
            for part in np.array_split(waiting, len(waiting) * depth // 2**21 + 1):
                gaps, cases = self._nearest(points[part], depth, None if own is None else own[part])
                met = np.where(cases < 0, -1, case_groups[cases])
                order = np.argsort(met, axis=1, kind="stable")
                first = np.diff(np.take_along_axis(met, order, axis=1), prepend=-1) != 0
                np.put_along_axis(first, order, first.copy(), axis=1)
                rank = first.cumsum(axis=1) - 1
                query, column = np.nonzero(first & (rank < k))
                distances[part[query], rank[query, column]] = gaps[query, column]
                found[part[query], rank[query, column]] = cases[query, column]
            waiting = waiting[found[waiting, -1] < 0] if depth < len(case_groups) else waiting[:0]
        return distances, found
