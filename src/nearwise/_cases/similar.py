"""The nearest cases of some queries, as a table."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.choice import Choice
from nearwise._cases.conditions import Conditions
from nearwise._columns.inputs import as_table
from nearwise._utils.messages import warn
from nearwise._utils.types import Array, Table


def similar_rows(
    finder: Any,
    X: Table,
    count: int,
    names: Array | None,
    own: Array | None,
    groups: Any,
    repeat_groups: bool,
    table: Table = None,
    **chosen: Any,
) -> tuple[pd.DataFrame, Array]:
    """Up to ``count`` lines for each query, nearest first, and the training row of each line.

    ``names`` are shown for the queries, and ``own`` are the IDs that they must not find.
    ``chosen`` holds arguments of ``Choice.of``, whose columns are those of ``table``, or of X.
    """
    cases, records, spare = finder.cases_, finder.cases_.records, 0
    barred = None if own is None or records.ids is None else records.find(own)
    if barred is not None:
        codes = records.id_codes[0]
        spare = int(np.bincount(codes + 1)[barred[barred >= 0] + 1].max(initial=0))
    depth = min(count + spare, len(cases))
    if any(value is not None for value in chosen.values()):
        distances, found = _chosen(finder, X, table, depth, groups, repeat_groups, chosen)
    else:
        distances, found = finder.kneighbors(
            X, depth, groups=groups, distinct_groups=not repeat_groups
        )
    kept = found >= 0
    if barred is not None:
        kept &= (barred < 0)[:, None] | (codes[found] != barred[:, None])
    ranks = kept.cumsum(axis=1)
    if (ranks[:, -1] < count).any():
        warn(f"There are too few cases to give every query {count} neighbours.")
    query, column = np.nonzero(kept & (ranks <= count))
    rows = found[query, column]
    lines = {
        "query_id": query if names is None else names[query],
        "rank": ranks[query, column],
        "neighbor_id": records.names(rows),
        "distance": distances[query, column],
    }
    if cases.target is not None:
        outcomes = cases.target.outcomes(np.searchsorted(cases.positions, rows))
        if outcomes.ndim == 1:
            lines["outcome"] = outcomes
        else:
            lines |= dict(zip(cases.target.outcome_names, outcomes.T, strict=True))
    return pd.DataFrame(lines), rows


def _chosen(
    finder: Any,
    X: Table,
    table: Table,
    k: int,
    groups: Any,
    repeat_groups: bool,
    chosen: dict[str, Any],
) -> tuple[Array, Array]:
    """As ``kneighbors``, among the chosen cases."""
    cases, encoded = finder.cases_, finder.encoder_.transform(X)
    table, n_queries = as_table(X if table is None else table)[0], encoded.shape[0]
    points = finder.map_.embed(encoded, finder.n_jobs)
    choice = Choice.of(Conditions(cases, finder.encoder_, table, encoded), points, **chosen)
    barred = None if groups is None else (cases.find_groups(groups, n_queries), cases.case_groups)
    search = partial(choice.nearest, groups=barred)
    if repeat_groups or cases.groups is None:
        distances, found = search(np.arange(n_queries), k)
    else:
        distances, found = cases.nearest_groups(search, n_queries, k)
    return distances, np.where(found < 0, -1, cases.positions[found])
