"""The nearest cases of some queries, as a table."""

from typing import Any

import numpy as np
import pandas as pd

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
) -> tuple[pd.DataFrame, Array]:
    """Up to ``count`` lines for each query, nearest first, and the training row of each line.

    ``names`` are shown for the queries, and ``own`` are the IDs that they must not find.
    """
    cases, records, spare = finder.cases_, finder.cases_.records, 0
    barred = None if own is None or records.ids is None else records.find(own)
    if barred is not None:
        codes = records.id_codes[0]
        spare = int(np.bincount(codes + 1)[barred[barred >= 0] + 1].max(initial=0))
    depth = min(count + spare, len(cases))
    distances, found = finder.kneighbors(X, depth, groups=groups, distinct_groups=not repeat_groups)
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
            lines |= {f"outcome_{at}": cells for at, cells in enumerate(outcomes.T)}
    return pd.DataFrame(lines), rows
