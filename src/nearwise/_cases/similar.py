"""The nearest cases of some queries: one row of each person, and never the query's own."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._cases.choice import chosen_search
from nearwise._cases.conditions import Conditions
from nearwise._cases.records import checked_ids
from nearwise._cases.store import CaseStore
from nearwise._columns.inputs import as_table
from nearwise._columns.names import find_column, match_columns, with_columns
from nearwise._metrics.table_estimator import roles_of
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.types import Array, Table

MAX_LINES = 2**26  # queries × cases
_FILTERS = "same", "before", "among", "emphasize"


class QueryNames(NamedTuple):
    """As ``ids``: names for the queries that are not of the same kind as the cases' IDs."""

    names: Array


class Found(NamedTuple):
    """Each query's cases, nearest first. -1 and inf pad a query that has too few."""

    store: CaseStore
    names: Array  # (n_queries,) their IDs, or their positions
    cases: Array  # (n_queries, count) positions among the cases
    distances: Array

    @property
    def rows(self) -> Array:
        """The training row of each line of ``to_frame``."""
        return np.asarray(self.store.positions[self.cases[self.cases >= 0]])

    def to_frame(self, show: Any = (), id_column: str | None = None) -> pd.DataFrame:
        """The frame of ``similar_cases``."""
        query, rank = np.nonzero(self.cases >= 0)
        target, records = self.store.target, self.store.records
        kept = [*records.columns, *filter(None, [id_column])]
        shown = [find_column(n, kept, "The model") for n in np.atleast_1d(show).tolist()]
        lines = {
            "query_id": self.names[query],
            "rank": rank + 1,
            "neighbor_id": records.names(self.rows),
            "distance": self.distances[query, rank],
        }
        lines |= {} if target is None else target.columns(self.cases[query, rank])
        cells = {
            n: records.cells(n, self.rows) if n in records.columns else lines["neighbor_id"]
            for n in shown
        }
        frame = with_columns(pd.DataFrame(lines), {}, cells)
        frame.attrs["shown"] = list(cells)  # as they were named before any clash
        return frame


def find_cases(
    finder: Any,
    X: Table,
    points: Array,
    count: int,
    *,
    ids: Any = None,
    groups: Any = None,
    include_own: bool = False,
    repeat_groups: bool = False,
    **filters: Any,
) -> Found:
    """Up to ``count`` cases for each row of X, at these points. See ``similar_cases``."""
    if unknown := [name for name in filters if name not in _FILTERS]:
        raise TypeError(f"There is no argument {listing(unknown)}. See similar_cases.")
    store, table = finder.cases_, as_table(X)[0]
    if len(points) * min(count, len(store)) > MAX_LINES:
        raise ValueError(
            f"{count:,} cases for each of {len(points):,} rows are past the limit of {MAX_LINES:,} "
            "lines. Ask about fewer rows at a time."
        )
    names, own_ids, own_groups = _identify(finder, table, ids, groups)
    own_ids, own_groups = (None, None) if include_own else (own_ids, own_groups)
    if any(value is not None for value in filters.values()):
        conditions = Conditions(store, finder.encoder_, table, finder.encoder_.transform(X))
        search = chosen_search(conditions, points, own_groups, **filters)
    else:
        search = store.search(points, own_groups, finder.n_jobs)
    spare = 0  # as many more as the query's own ID may have among them
    if own_ids is not None:
        codes = store.records.id_codes[0][store.positions]
        spare = int(np.bincount(codes[np.isin(codes, own_ids[own_ids >= 0])]).max(initial=0))
    depth = min(count + spare, len(store))
    if repeat_groups:
        distances, cases = search(np.arange(len(points)), depth)
    else:
        distances, cases = store.nearest_people(search, len(points), depth)
    if spare and own_ids is not None:
        is_own = (own_ids[:, None] >= 0) & (codes[cases] == own_ids[:, None])
        distances[is_own], cases[is_own] = np.inf, -1
        order = np.argsort(is_own, axis=1, kind="stable")[:, :count]
        distances, cases = (np.take_along_axis(own, order, axis=1) for own in (distances, cases))
    return Found(store, names, cases, distances)


def warn_of_too_few(found: Found, count: int) -> None:
    """Say so if some query has fewer cases than it asked for."""
    sizes = (found.cases >= 0).sum(axis=1)
    if len(short := np.flatnonzero(sizes < count)):
        warn(
            f"There are too few cases to give every query {count} neighbours: {len(short):,} of "
            f"{len(sizes):,} have fewer, down to {sizes.min()} for {found.names[sizes.argmin()]}. "
            f"Ask for fewer{either('', ' with -k')}, or loosen any filter."
        )


def query_names(ids: Any, n_queries: int) -> Array:
    """The queries' IDs, or else their positions."""
    if isinstance(ids, QueryNames):
        return ids.names
    return np.arange(n_queries) if ids is None else checked_ids(ids, n_queries).to_numpy()


def _identify(
    finder: Any, table: Table, ids: Any, groups: Any
) -> tuple[Array, Array | None, Array | None]:
    """Each query's name, and the numbers of its ID and group among the cases', or -1.

    What is not given comes from the table's own columns, if it has those that the fit had. A query
    with a case's ID is of that case's group.
    """
    store, roles, n_queries = finder.cases_, roles_of(finder), table.shape[0]
    if isinstance(table, pd.DataFrame):
        places = match_columns(filter(None, [roles.id, roles.group]), list(map(str, table)))
        ids = table.iloc[:, places[roles.id]] if ids is None and roles.id in places else ids
        if groups is None and store.groups is not None and roles.group in places:
            groups = table.iloc[:, places[roles.group]]
    names = query_names(ids, n_queries)
    own_groups = None if groups is None else store.find_groups(groups, n_queries)
    if ids is None or isinstance(ids, QueryNames) or store.records.ids is None:
        return names, None, own_groups
    own_ids = store.records.find(names)
    if store.groups is not None and own_groups is None:
        own_groups = np.where(own_ids < 0, -1, store.group_of_id[own_ids])
    return names, own_ids, own_groups
