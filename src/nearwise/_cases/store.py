"""The case store: the training rows with their IDs, groups, outcomes and index."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._cases.records import Records
from nearwise._columns.parsing.text import text_of
from nearwise._math.hashing import row_hashes
from nearwise._search.exact import ExactSearch
from nearwise._search.index import Index
from nearwise._supervision.supervision import read_groups
from nearwise._supervision.targets import Target
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

Search = Callable[[Array, int], tuple[Array, Array]]  # of which queries, and for how many cases


@stored("case-store")
@dataclass(frozen=True, eq=False)
class CaseStore:
    """Every training row, of which those at ``positions`` are cases that can be found.

    A store never changes: ``joined`` and ``without`` give a new one.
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
    # A search for at least so many cases breaks ties in a shuffled order, not in the table's.
    least_shuffled: Annotated[int, "least_shuffled"] = 1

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
    def case_groups(self) -> Array:
        return self.row_groups[self.positions]

    @cached_property
    def people(self) -> Array:
        """A number for each case that its other rows share: its group's, or else its ID's."""
        if self.groups is not None or self.records.ids is None:
            return self.case_groups
        codes = self.records.id_codes[0][self.positions]
        return np.where(codes < 0, self.rows.shape[0] + self.positions, codes)

    @cached_property
    def n_people(self) -> int:
        return len(pd.unique(self.people))

    @cached_property
    def group_of_id(self) -> Array:
        """The group number of each of the records' distinct IDs."""
        codes, distinct = self.records.id_codes
        groups = np.full(len(distinct) + 1, -1)
        groups[codes] = self.row_groups
        return groups

    def case_rows(self) -> Matrix:
        return self.rows if len(self) == self.rows.shape[0] else self.rows[self.positions]

    def sample_weight(self, cases: Array) -> Array:
        return np.ones(cases.shape) if self.weight is None else self.weight[cases]

    def find_groups(self, groups: Any, n_queries: int) -> Array:
        """The numbers of these groups; -1 for one that no training row is in."""
        if self.group_names is None:
            raise ValueError("The model was fitted without groups. Pass groups to fit as well.")
        read_groups(groups, n_queries)
        found = pd.Index(self.group_names).get_indexer(np.asarray(groups))
        if (found < 0).any():  # the number 7 is the group "7"
            known = {name: at for at, name in enumerate(text_of(pd.Series(self.group_names)))}
            spelled = [known.get(name, -1) for name in text_of(pd.Series(np.asarray(groups)))]
            found = np.where(found < 0, spelled, found)
        return np.asarray(found)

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
            names = np.append(self.group_of_rows(), np.full(n_new, None))
            names[n_old:] = groups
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

    def without(self, rows: Array) -> Self:
        """With nothing of these training rows but their blank places."""
        kept = np.flatnonzero(~np.isin(self.positions, rows))
        if sparse.issparse(self.rows):
            blanked = self.rows.copy()
            blanked.data[np.isin(blanked.tocoo().row, rows)] = 0
            blanked.eliminate_zeros()
        else:
            blanked = np.array(self.rows)
            blanked[rows] = 0
        names = self.group_of_rows()
        names[rows] = None
        return replace(
            self,
            rows=blanked,
            records=self.records.without(rows),
            positions=self.positions[kept],
            index=self.index if len(kept) == len(self) else self.index.take(kept),
            target=self.target and self.target.take(kept),
            weight=None if self.weight is None else self.weight[kept],
            **named_groups(None if self.groups is None else names, len(names)),
        )

    def group_of_rows(self) -> Array:
        """The name of each row's group, or None."""
        names = np.full(self.rows.shape[0], None, dtype=object)
        if self.groups is not None and self.group_names is not None:
            named = np.flatnonzero(self.groups < len(self.group_names))
            names[named] = self.group_names[self.groups[named]]
        return names

    def nearest(
        self, points: Array, k: int, own: Array | None, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Distances and positions among the cases. ``own`` is each query's group number.

        Cases that have outcomes tie in a shuffled order, since the table's may be that of those.
        """
        shuffles = self.target is not None and k >= self.least_shuffled
        depth = min(k + 1, len(self)) if shuffles else k
        barred = None if own is None else (own, self.case_groups)
        distances, found = self.index.nearest(points, depth, groups=barred, n_jobs=n_jobs)
        is_tied = (distances[:, 1:] == distances[:, :-1]) & (found[:, 1:] >= 0)
        distances, found = distances[:, :k].copy(), found[:, :k].copy()
        if shuffles and len(tied := np.flatnonzero(is_tied.any(axis=1))):
            barred = barred and (barred[0][tied], barred[1][self.shuffled])
            distances[tied], again = self._shuffled_search.nearest(
                points[tied], found.shape[1], groups=barred, n_jobs=n_jobs
            )
            found[tied] = np.where(again < 0, -1, self.shuffled[again])
        return distances, found

    @cached_property
    def shuffled(self) -> Array:
        """The cases in the order in which they tie. Removing one leaves the others' as it was."""
        return np.argsort(row_hashes(self.positions[:, None] + 0.5))

    @cached_property
    def _shuffled_search(self) -> ExactSearch:
        return ExactSearch(self.index.points[self.shuffled])

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def search(self, points: Array, own: Array | None, n_jobs: int | None) -> Search:
        """``nearest``, for any of these queries."""
        return lambda part, k: self.nearest(
            points[part], k, own if own is None else own[part], n_jobs
        )

    def nearest_people(self, search: Search, n_queries: int, k: int) -> tuple[Array, Array]:
        """One case of each person: look deeper until k of them turn up, or the cases run out."""
        if self.n_people == len(self):
            return search(np.arange(n_queries), k)
        distances, found = np.full((n_queries, k), np.inf), np.full((n_queries, k), -1)
        waiting, depth, has_more = np.arange(n_queries), k, np.ones(n_queries, dtype=bool)
        while len(waiting):
            depth = min(4 * depth, len(self))
            for part in np.array_split(waiting, len(waiting) * depth // 2**21 + 1):
                gaps, cases = search(part, depth)
                has_more[part] = (cases[:, -1] >= 0) & (depth < len(self))
                met = self.people[cases] * len(part) + np.arange(len(part))[:, None]
                first = ~pd.Index(met.ravel()).duplicated().reshape(met.shape) & (cases >= 0)
                rank = first.cumsum(axis=1) - 1
                query, column = np.nonzero(first & (rank < k))
                distances[part[query], rank[query, column]] = gaps[query, column]
                found[part[query], rank[query, column]] = cases[query, column]
            waiting = waiting[(found[waiting, -1] < 0) & has_more[waiting]]
        return distances, found


def named_groups(groups: Any, n_rows: int) -> dict[str, Any]:
    """The fields ``groups`` and ``group_names``, from the argument of ``fit``."""
    names = None if groups is None else pd.factorize(np.asarray(groups))[1]
    return {"groups": read_groups(groups, n_rows), "group_names": names}
