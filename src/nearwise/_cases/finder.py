"""A metric with the cases that it searches."""

import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Annotated, Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from nearwise._cases import withdrawal
from nearwise._cases.cohort import Cohort
from nearwise._cases.conditions import decoded
from nearwise._cases.imputation import Imputer
from nearwise._cases.novelty import Novelty, threshold
from nearwise._cases.profiles import Profile, compare_columns, profiles
from nearwise._cases.records import MOST_COLUMNS, Records, kept_columns
from nearwise._cases.similar import Found, find_cases, warn_of_too_few
from nearwise._cases.store import CaseStore, named_groups
from nearwise._columns.inputs import as_table
from nearwise._columns.names import with_columns
from nearwise._metrics.influence import by_input_column, column_effects
from nearwise._metrics.table_estimator import Roles, roles_of
from nearwise._metrics.user import MetricUser
from nearwise._search.index import Index
from nearwise._utils.checks import check_count, check_number, make_rng
from nearwise._utils.messages import quietly
from nearwise._utils.state import whole_update
from nearwise._utils.types import Array, Matrix, Rng, Table


class CaseFinder(MetricUser):
    """Keeps the training rows in a case store."""

    search: str
    cases_: Annotated[CaseStore, "cases"]
    novelty_: Annotated[Novelty, "novelty"]
    imputer_: Annotated[Imputer, "imputer?"]

    @property
    def positions_(self) -> Array:
        """The rows of the training table that are cases: (n_cases,)."""
        return self.cases_.positions

    @property
    def search_(self) -> str:
        """The search in use: "exact" or "approximate"."""
        return self.cases_.index.kind

    @property
    def search_recall_(self) -> float:
        """The share of the true neighbours that the search finds, measured on training rows."""
        return self.cases_.index.recall

    @property
    def feature_importances_(self) -> Array:
        """Each input column's share of the learned distance: (n_columns,), summing to 1."""
        encoder = self.encoder_
        return by_input_column(self._column_effects, encoder.columns, list(encoder.column_types))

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
            Where groups leave too few cases, the rest are inf and -1. So are a removed row's.
        """
        check_is_fitted(self, "cases_")
        check_count("n_neighbors", n_neighbors, optional=True)
        cases = self.cases_
        most = len(cases) - (X is None)
        k = n_neighbors or getattr(self, "n_neighbors", None) or min(5, most)
        if k > most:
            raise ValueError(f"n_neighbors={k} is more than the {most} cases that can be found.")
        if X is None:
            if groups is not None:
                raise ValueError("groups names the rows of X. Without X, those of fit are used.")
            points, own = self._row_points(), cast(Array | None, cases.row_groups)
        else:
            points = self._locate(X)
            own = None if groups is None else cases.find_groups(groups, len(points))
        if distinct_groups:
            search = cases.search(points, own, self.n_jobs)
            distances, found = cases.nearest_people(search, len(points), k)
        else:
            distances, found = cases.nearest(points, k, own, self.n_jobs)
        if X is None:
            distances[cases.records.erased], found[cases.records.erased] = np.inf, -1
        positions = np.where(found < 0, -1, cases.positions[found])
        return (distances, positions) if return_distance else positions

    def similar_cases(
        self,
        X: Table,
        n_neighbors: int = 5,
        *,
        ids: Any = None,
        groups: Any = None,
        same: Any = None,
        before: Any = None,
        among: Any = None,
        emphasize: Any = None,
        show: Any = (),
        include_own: bool = False,
        repeat_groups: bool = False,
    ) -> pd.DataFrame:
        """The most similar cases by their IDs, with their outcomes.

        Parameters
        ----------
        X : table of shape (n_queries, n_columns)
        n_neighbors : int, default=5
        ids : array-like of shape (n_queries,), optional
            The queries' IDs. By default their positions. If ``fit`` was given IDs too, a query does
            not find its own.
        groups : array-like of shape (n_queries,), optional
            A query leaves out the cases of its group, named as in ``fit``.
        same : list of str, optional
            Find only cases that have the query's value in these columns. A gap matches nothing.
        before : str or array-like of shape (n_queries,), optional
            Find only cases that are earlier than the query: by this column, or by these dates of
            the queries and the ``dates`` of ``fit``.
        among : array-like or dict, optional
            Find only these cases: IDs, a mask of the training rows, or ``{column: values}``.
        emphasize : list of str or dict, optional
            Columns that must count, whatever was learned: ``{column: share}`` of the mean squared
            distance. Those of a list share one half.
        show : list of str, optional
            Columns to add for each neighbour: those of a small X, and those of ``fit``'s ``show``.
        include_own : bool, default=False
            Keep the cases of the query's own ID and group.
        repeat_groups : bool, default=False
            Let a group appear more than once for a query.

        Returns
        -------
        DataFrame
            A line for each query and case, nearest first: query_id, rank, neighbor_id, distance,
            outcome (outcome_0 and so on for several targets), and the columns to show.
        """
        check_is_fitted(self, "cases_")
        check_count("n_neighbors", n_neighbors)
        chosen = {"same": same, "before": before, "among": among, "emphasize": emphasize}
        chosen |= {"include_own": include_own, "repeat_groups": repeat_groups}
        found = self._find(X, n_neighbors, ids=ids, groups=groups, **chosen)
        warn_of_too_few(found, n_neighbors)
        return found.to_frame(show, roles_of(self).id)

    def case_table(self) -> pd.DataFrame:
        """The cases as the model keeps them.

        Returns
        -------
        DataFrame
            A line for each case, under its position in the training table: id, any group, the
            outcome as ``similar_cases`` names it, and the columns that can be shown. Of an array or
            a large table those are its numbers and categories, as the model took them.
        """
        check_is_fitted(self, "cases_")
        cases, records, rows = self.cases_, self.cases_.records, self.cases_.positions
        front = {"id": records.names(rows)}
        front |= {} if cases.groups is None else {"group": cases.group_of_rows()[rows]}
        front |= {} if cases.target is None else cases.target.columns(np.arange(len(rows)))
        cells = {name: records.cells(name, rows) for name in records.columns}
        for name in self.encoder_.columns if len(self.encoder_.columns) <= MOST_COLUMNS else ():
            has_rows = name not in cells and cases.rows.shape[1] == len(self.encoder_.names)
            if has_rows and (own := decoded(cases, self.encoder_, name)) is not None:
                cells[name] = own.to_numpy()
        return with_columns(pd.DataFrame(front), {}, cells).set_axis(rows)

    def case_points(self) -> Array:
        """Where the cases stand, in the order of ``case_table``.

        Returns
        -------
        array of shape (n_cases, n_outputs)
        """
        check_is_fitted(self, "cases_")
        return self.cases_.index.points.copy()

    @whole_update
    def remove_cases(
        self, ids: Any = None, *, groups: Any = None, by_position: bool = False
    ) -> Self:
        """Withdraw rows: the model keeps nothing of their IDs, cells, places or outcomes.

        The other cases keep their positions. The learned metric and the calibration have seen
        these rows, until the next ``fit``.

        Parameters
        ----------
        ids : array-like, optional
            Every row with one of these IDs goes. If ``fit`` was given none, these are positions.
        groups : array-like, optional
            Every row of these groups goes, such as all of a patient's visits.
        by_position : bool, default=False
            Where ``fit`` had no ``ids`` but X had a column of IDs that look like positions, ``ids``
            are refused unless this says that positions are meant.

        Returns
        -------
        self

        Examples
        --------
        >>> import nearwise as nw
        >>> finder = nw.MetricNeighbors().fit([[0.0], [1.0], [5.0]], ids=["a", "b", "c"])
        >>> finder.remove_cases(["b"]).similar_cases([[1.0]], 2)["neighbor_id"].tolist()
        ['a', 'c']
        """
        check_is_fitted(self, "cases_")
        self._withdraw(withdrawal.named_rows(self.cases_, ids, groups, by_position))
        return self

    def far_score(self, X: Table) -> Array:
        """How far each row is from the cases, as the share of ordinary new rows that lie nearer.

        So 0.5 is typical, and one ordinary row in a hundred scores above 0.99. The score is 1 for a
        row with a number outside its column's range by more than that range's width, for one that
        lacks most of what the model goes by, and for one with a column that no case had.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)

        Returns
        -------
        array of shape (n_rows,)
        """
        distances, usual = self._remoteness(X), self.novelty_.distances
        return np.where(
            np.isinf(distances), 1, np.searchsorted(usual, distances) / max(len(usual), 1)
        )

    def is_far(self, X: Table, false_alarm_rate: float | None = None) -> Array:
        """Whether each row is so far from all the cases that its answer is a guess.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
        false_alarm_rate : float, optional
            The share of ordinary rows that may be called far. By default 0.01. See ``far_score``.

        Returns
        -------
        bool array of shape (n_rows,)
        """
        distances, limit = self._remoteness(X), self.novelty_.far_distance
        if false_alarm_rate is not None:
            check_number("false_alarm_rate", false_alarm_rate, 0, 1, strict=True)
            limit = threshold(self.novelty_.distances, false_alarm_rate)
        return np.asarray(np.isinf(distances) | (distances > limit))

    def _find(self, X: Table, count: int, **chosen: Any) -> Found:
        return find_cases(self, X, self._locate(X), count, **chosen)

    def _cohort(
        self, X: Table, found: Found, show: Any, summary: pd.DataFrame, sentences: Any
    ) -> Cohort:
        """``sentences`` is a function of the summary."""
        table = copy.copy(as_table(X)[0])  # it is read later, and the caller may change it

        def columns() -> pd.DataFrame:
            with quietly():
                return compare_columns(self._profiles, self.encoder_, table, found)

        return Cohort(found.to_frame(show, roles_of(self).id), summary, columns, sentences)

    @cached_property
    def _profiles(self) -> list[Profile]:
        return profiles(self.cases_, self.encoder_)

    def _row_points(self) -> Array:
        """Each training row's place. One that is no case stands where a new row would."""
        cases = self.cases_
        if len(cases) == cases.rows.shape[0]:
            return cases.index.points
        points = self._embed(cases.rows)
        points[cases.positions] = cases.index.points
        return points

    def _remoteness(self, X: Table) -> Array:
        """Each row's distance to its nearest case, or inf if that would understate it."""
        encoded, gaps = self._read(X)
        distances = self.cases_.nearest(self._embed(encoded), 1, None, self.n_jobs)[0][:, 0]
        distances[self.novelty_.strays(encoded, self.encoder_.indicator)] = np.inf
        if hasattr(self, "imputer_"):
            for index in np.flatnonzero(~self.imputer_.knows_values):
                distances[~gaps.get(int(index), np.zeros(len(distances), bool))] = np.inf
            if unknown := self.imputer_.unknown(gaps):
                lost = self._column_effects[list(unknown)] @ np.array(list(unknown.values()))
                distances[lost > self._column_effects.sum() / 2] = np.inf
            if len(gaps) == len(self.encoder_.columns) > 1:
                distances[np.all(list(gaps.values()), axis=0)] = np.inf
        return distances

    def _new_store(
        self, encoded: Matrix, positions: Array, points: Array, groups: Any, rng: Rng, **fields: Any
    ) -> CaseStore:
        """A store whose cases are the rows at ``positions``, which have these points."""
        n_rows = encoded.shape[0]
        index = Index(points, search=self.search, rng=rng, n_jobs=self.n_jobs)
        fields |= named_groups(groups, n_rows)
        return CaseStore(encoded, Records(n_rows), positions=positions, index=index, **fields)

    def _records(self, X: Table, n_rows: int, ids: Any, show: Any, dates: Any = None) -> Records:
        """What a fit keeps to name and show its rows. Read first: a mistake costs no fit."""
        if isinstance(name := getattr(ids, "name", None), str):
            self.roles_ = Roles(id=name)
        kept = kept_columns(X, self.encoder_.columns, self.encoder_.worded)
        return Records.of(n_rows, ids, kept, show, dates=dates, X=X)

    def _note_group(self, found: Any, groups: Any) -> None:
        """Remember the groups' column, so that a query's own group can be read from its table."""
        if isinstance(name := found or getattr(groups, "name", None), str):
            self.roles_ = replace(roles_of(self), group=name)

    def _keep(self, cases: CaseStore, rng: Rng, units: Array | None = None) -> None:
        """``units`` holds each case's group, joined with its copies."""
        self.cases_, self.novelty_ = cases, Novelty.fit(cases, units, rng, self.n_jobs)
        self.imputer_ = Imputer.fit(cases, self.encoder_)

    def _withdraw(self, rows: Array) -> None:
        if len(rows):
            self._erase(rows)
            withdrawal.warn_of_traces(self.metric_)
            class_weight = getattr(self, "class_weight", None)
            self.cases_ = withdrawal.without_empty_classes(self.cases_, class_weight)

    def _erase(self, rows: Array) -> None:
        """Keep nothing of these training rows."""
        if not len(rows):
            return
        before = self.cases_
        if np.isin(before.positions, rows).sum() > len(before) - 2:
            raise ValueError("Fewer than two cases would be left. Delete the model instead.")
        self.cases_ = cases = before.without(rows)
        self.novelty_ = self.novelty_.refitted(cases)
        self.encoder_, self.metric_ = withdrawal.without_traces(self.encoder_, self.metric_, cases)
        if len(cases) < len(before):
            self._forget(before, np.isin(before.positions, cases.positions))

    def _forget(self, before: CaseStore, is_kept: Array) -> None:
        """Drop whatever else is held of the cases of ``before`` that are not kept."""

    @cached_property
    def _column_effects(self) -> Array:
        """See ``influence.column_effects``. Found when first asked for, as it takes a moment."""
        return column_effects(
            partial(self.map_.embed, n_jobs=self.n_jobs), self._sample(), self.encoder_.source
        )

    def _sample(self) -> Matrix:
        return self.cases_.rows[make_rng(0).permutation(self.cases_.positions)[:256]]
