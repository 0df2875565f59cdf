"""Similar cases as a table. Import this inside a command's body."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from nearwise._cases.neighbors import MetricNeighbors
from nearwise._cli.memory import recalled, recalled_column, recalled_ids
from nearwise._cli.options import Reading
from nearwise._cli.queries import Queries, read_queries, with_columns
from nearwise._columns.names import find_column
from nearwise._utils.messages import warn
from nearwise._utils.types import Array


@dataclass(frozen=True)
class Pool:
    """The cases to search. Each array has an entry for every row of their table."""

    finder: Any  # has kneighbors
    ids: Array
    shown: dict[str, Array]
    named: bool  # whether the IDs are a column's, not positions
    is_queried: bool = False  # whether the queries are these very rows

    @classmethod
    def of_model(cls, model: Any, path: Path, show: Sequence[str]) -> Self:
        """The training rows that a model holds."""
        memory = recalled(model)
        try:
            chosen = [find_column(name, memory["columns"], path) for name in show]
        except ValueError as error:
            raise ValueError(
                f"{error} A model keeps no ignored column, and few of a large table, unless fitted "
                "with --show. Or name the training table with --among."
            ) from None
        rows = np.arange(model.rows_.shape[0])
        names = [name for name in (*memory["targets"], memory["group"], *chosen) if name]
        shown = {name: recalled_column(model, name, rows) for name in names}
        if "table_" not in vars(model) and hasattr(model, "_outcomes"):  # saved by the library
            cases = np.searchsorted(model.positions_, rows).clip(max=len(model.positions_) - 1)
            outcomes = model._outcomes(cases).reshape(len(rows), -1).T
            suffixes = [f"_{at}" for at in range(len(outcomes))] if len(outcomes) > 1 else [""]
            shown = {f"outcome{end}": cells for end, cells in zip(suffixes, outcomes, strict=True)}
        return cls(model, recalled_ids(model, rows), shown, memory["id"] is not None)

    @classmethod
    def of_table(
        cls,
        model: Any,
        path: Path,
        reading: Reading,
        id_column: str | None,
        show: Sequence[str],
        *,
        is_queried: bool,
    ) -> Self:
        """Another table's rows, under the model's metric."""
        targets = recalled(model)["targets"]
        (rows,) = read_queries(
            model, path, reading, id_column=id_column, needed=show, wanted=targets, whole=True
        )
        finder = MetricNeighbors(
            FrozenEstimator(model),
            search=getattr(model, "search", "auto"),
            random_state=0,
            n_jobs=getattr(model, "n_jobs", None),
        ).fit(rows.X, groups=rows.groups)
        names = [name for name in (*targets, rows.group, *show) if name and name in rows.frame]
        shown = {name: rows.frame[name].to_numpy() for name in names}
        return cls(finder, rows.ids, shown, rows.id_column is not None, is_queried)

    @cached_property
    def most_of_one_id(self) -> int:
        """How many rows the commonest ID has."""
        return int(np.bincount(self.id_numbers[0] + 1, minlength=2)[1:].max())

    @cached_property
    def id_numbers(self) -> tuple[Array, pd.Index]:
        """Each row's position among the distinct IDs, and those."""
        codes, distinct = pd.factorize(self.ids)
        return codes, pd.Index(distinct)


def similar_cases(
    pool: Pool, rows: Queries, count: int, *, include_own: bool, repeat_groups: bool
) -> pd.DataFrame:
    """Up to ``count`` lines for each query, nearest first."""
    finder, groups = pool.finder, None
    own = np.full(len(rows.frame), -1)
    if not include_own and (pool.is_queried or (pool.named and rows.id_column)):
        own = pool.id_numbers[1].get_indexer(rows.ids)
    if not include_own and finder.groups_ is not None and (groups := rows.groups) is None:
        warn("The queries have no group column, so a query's own group is not left out.")
    depth = min(count + pool.most_of_one_id * bool((own >= 0).any()), len(finder.positions_))
    distances, found = finder.kneighbors(
        rows.X, depth, groups=groups, distinct_groups=not repeat_groups
    )
    kept = (found >= 0) & ((own < 0)[:, None] | (pool.id_numbers[0][found] != own[:, None]))
    ranks = kept.cumsum(axis=1)
    if (ranks[:, -1] < count).any():
        warn(f"There are too few cases to give every query {count} neighbours.")
    query, column = np.nonzero(kept & (ranks <= count))
    cases = found[query, column]
    lines = {
        "query_id": rows.ids[query],
        "rank": ranks[query, column],
        "neighbor_id": pool.ids[cases],
        "distance": distances[query, column],
    }
    shown = {name: cells[cases] for name, cells in pool.shown.items()}
    return with_columns(pd.DataFrame(lines), {}, shown)
