"""Graded search results: how well a document answers a query, both being rows of one table."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_RIVALS = 4  # worse documents that each relevant one is compared with


@stored("grades")
@dataclass(eq=False)
class Grades:
    """One grade for each judged (query, document)."""

    query: Annotated[Array, "query: int[n]"]
    document: Annotated[Array, "document: int[n]"]
    grade: Annotated[Array, "grade: float[n]"]
    n_rows: Annotated[int, "n_rows"]

    @classmethod
    def checked(cls, ends: Array, grades: Any, n_rows: int, names: Array | None = None) -> Self:
        """From (n, 2) row positions. Several grades of one document for one query are averaged."""
        numbers = np.asarray(pd.to_numeric(grades, errors="coerce"), dtype=np.float64)
        for wrong, fault in (
            (~np.isfinite(numbers) | (numbers < 0), "needs a grade that is a number from 0 up"),
            (ends[:, 0] == ends[:, 1], "names one row as both. Give the query a row of its own"),
        ):
            if wrong.any():
                query, document = (ends if names is None else names[ends])[wrong][0]
                raise ValueError(f"The judgement of query {query}, document {document} {fault}.")
        if not numbers.any():
            raise ValueError("Every grade is 0. A relevant document needs a grade above 0.")
        keys, which = np.unique(ends[:, 0].astype(np.int64) * n_rows + ends[:, 1], False, True)
        grade = np.bincount(which, numbers) / np.bincount(which)
        query, document = np.divmod(keys, n_rows)
        order = np.lexsort((-grade, query))  # ``triplets`` needs each query's, best first
        return cls(query[order], document[order], grade[order], n_rows)

    def renumbered(self, position: Array, n_rows: int) -> Self:
        """The grades among the rows whose new ``position`` is not -1."""
        query, document = position[self.query], position[self.document]
        inside = (query >= 0) & (document >= 0)
        return type(self)(query[inside], document[inside], self.grade[inside], n_rows)

    def only_queries(self) -> Array:
        """The rows that ask, and that are never judged as a document."""
        return np.setdiff1d(self.query, self.document)

    def triplets(self) -> Array:
        """(query, better, worse): a few for each relevant document, so never quadratically many."""
        changes = (np.diff(self.query) != 0) | (np.diff(self.grade) != 0)
        level = np.cumsum(np.append(0, changes))
        relevant = np.flatnonzero(self.grade > 0)
        first_worse = np.searchsorted(level, level[relevant], "right")
        ends = np.searchsorted(self.query, self.query[relevant], "right")
        n_worse = ends - first_worse
        parts = []
        for turn in range(_RIVALS):
            has = n_worse > turn
            count, better = n_worse[has], relevant[has]
            spread = turn * count // np.minimum(count, _RIVALS)
            worse = first_worse[has] + (spread + better) % count
            parts.append(
                np.column_stack([self.query[better], self.document[better], self.document[worse]])
            )
        return np.concatenate([*parts, self._against_strangers(relevant[self.grade[ends - 1] > 0])])

    def _against_strangers(self, chosen: Array) -> Array:
        """Triplets whose worse document was not judged for their query."""
        documents = np.unique(self.document)
        chosen = chosen.repeat(_RIVALS)
        query = self.query[chosen].astype(np.int64)
        stranger = np.random.default_rng(0).choice(documents, len(chosen))
        judged = np.isin(query * self.n_rows + stranger, self.query * self.n_rows + self.document)
        triplets = np.column_stack([query, self.document[chosen], stranger])
        return triplets[~judged & (stranger != query)]
