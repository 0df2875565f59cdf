"""The case store: the training rows with their IDs, groups, outcomes and index."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._cases.records import Records
from nearwise._search.index import Index
from nearwise._supervision.supervision import read_groups
from nearwise._supervision.targets import Target
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix


@stored("case-store")
@dataclass(frozen=True, eq=False)
class CaseStore:
    """Every training row, of which those at ``positions`` are cases that can be found.

    A store never changes: ``joined`` gives a new one.
    """

    rows: Annotated[Matrix, "rows: matrix[rows, _]"]  # encoded
    records: Annotated[Records, "records"]
    groups: Annotated[Array | None, "groups: int[rows]"]
    group_names: Annotated[Array | None, "group_names: array[_]"]
    positions: Annotated[Array, "positions: int[cases]"]
    index: Annotated[Index, "index"]  # of the cases' points
    target: Annotated[Target | None, "target"] = None  # of the cases
    weight: Annotated[Array | None, "weight: float[cases]"] = None  # None if all are equal
    weight_unit: Annotated[float, "weight_unit"] = 1.0  # the sample_weight that counts as 1

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def outcomes(self) -> Target:
        """The target of a store that is known to have one."""
        assert self.target is not None
        return self.target

    @cached_property
    def row_groups(self) -> Array:
        """Each row's group number. With no groups, each row is its own."""
        return np.arange(self.rows.shape[0]) if self.groups is None else self.groups

    @cached_property
    def case_groups(self) -> Array | None:
        return None if self.groups is None else self.groups[self.positions]

    def sample_weight(self, cases: Array) -> Array:
        return np.ones(cases.shape) if self.weight is None else self.weight[cases]

    def find_groups(self, groups: Any, n_queries: int) -> Array:
        """The numbers of these groups; -1 for one that no training row is in."""
        if self.group_names is None:
            raise ValueError("The model was fitted without groups. Pass groups to fit as well.")
        read_groups(groups, n_queries)
        return np.asarray(pd.Index(self.group_names).get_indexer(np.asarray(groups)))

    def joined(
        self,
        rows: Matrix,
        records: Records,
        groups: Any,
        positions: Array,
        index: Index,
        target: Target | None,
        weight: Array,
    ) -> Self:
        """With further rows, of which those at ``positions`` are cases. ``index`` holds all."""
        n_old, n_new = self.rows.shape[0], rows.shape[0]
        read_groups(groups, n_new)
        if sparse.issparse(self.rows):
            rows = sparse.vstack([self.rows, sparse.csr_array(rows)], format="csr")
        else:
            rows = np.concatenate([self.rows, dense(rows, rows.dtype)])
        names = None
        if groups is not None or self.groups is not None:
            names = np.full(n_old + n_new, None, dtype=object)
            names[n_old:] = groups
            if self.groups is not None and self.group_names is not None:
                named = np.flatnonzero(self.groups < len(self.group_names))
                names[named] = self.group_names[self.groups[named]]
        weight = np.concatenate([self.sample_weight(np.arange(len(self))), weight])
        return replace(
            self,
            rows=rows,
            records=self.records.joined(records),
            positions=np.concatenate([self.positions, n_old + positions]),
            index=index,
            target=self.target and target and self.target.joined(target),
            weight=weight if np.ptp(weight) else None,
            **named_groups(names, n_old + n_new),
        )

    def nearest(
        self, points: Array, k: int, own: Array | None, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Distances and positions among the cases. ``own`` is each query's group number."""
        barred = None if own is None else (own, self.row_groups[self.positions])
        return self.index.nearest(points, k, groups=barred, n_jobs=n_jobs)

    def nearest_groups(
        self, points: Array, k: int, own: Array | None, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """As ``nearest``, with one case of each group: look deeper until k groups turn up."""
        case_groups = self.row_groups[self.positions]
        distances, found = np.full((len(points), k), np.inf), np.full((len(points), k), -1)
        waiting, depth = np.arange(len(points)), k
        while len(waiting):
            depth = min(4 * depth, len(case_groups))
            for part in np.array_split(waiting, len(waiting) * depth // 2**21 + 1):
                gaps, cases = self.nearest(
                    points[part], depth, None if own is None else own[part], n_jobs
                )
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


def named_groups(groups: Any, n_rows: int) -> dict[str, Any]:
    """The fields ``groups`` and ``group_names``, from the argument of ``fit``."""
    names = None if groups is None else pd.factorize(np.asarray(groups))[1]
    return {"groups": read_groups(groups, n_rows), "group_names": names}
