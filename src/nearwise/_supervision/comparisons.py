"""Judgements that one pair of rows is nearer than another."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pandas as pd

from nearwise._supervision.grades import Grades
from nearwise._supervision.judgements import Judgements, positions_of
from nearwise._supervision.pairs import pair_keys
from nearwise._utils.checks import check_count
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("Comparisons")
class Comparisons(Judgements):
    """Judgements that row a is nearer to b than c is to d.

    Parameters
    ----------
    rows : array-like of shape (n_comparisons, 4) or (n_comparisons, 3)
        Row positions (a, b, c, d), from 0. A triplet (a, b, d) says that a is nearer to b than to
        d, and is kept as (a, b, a, d).
    n_rows : int
        The length of the table. ``fit`` refuses a table of another length.
    weight : array-like of shape (n_comparisons,), optional
        How much each comparison counts. One of weight 0 is left out.

    Examples
    --------
    >>> import nearwise as nw
    >>> nw.Comparisons([(0, 1, 2)], n_rows=3).rows.tolist()
    [[0, 1, 0, 2]]
    >>> grades = [("query", "good", 2), ("query", "poor", 0)]
    >>> nw.Comparisons.from_grades(grades, ids=["query", "poor", "good"]).rows.tolist()
    [[0, 2, 0, 1]]
    """

    rows: Annotated[Array, "rows: int[n, 4]"]
    weight: Annotated[Array, "weight: float[n]"]
    grades: Annotated[Grades | None, "grades"]  # those that the comparisons were drawn from
    _weights: ClassVar = {"rows": "weight"}

    def __init__(self, rows: Any, *, n_rows: int, weight: Any = None) -> None:
        super().__init__(n_rows)
        positions = self._positions("comparisons", rows, (3, 4))
        if positions.shape[1] == 3:
            positions = positions[:, [0, 1, 0, 2]]
        same = pair_keys(positions[:, :2], n_rows) == pair_keys(positions[:, 2:], n_rows)
        if (impossible := same | (positions[:, 2] == positions[:, 3])).any():
            raise ValueError(
                f"Comparison {np.flatnonzero(impossible)[0]} (from 0) cannot hold: its farther "
                "pair is its nearer pair, or one row twice."
            )
        self._hold("rows", positions, weight)
        self.grades = None

    @classmethod
    def from_ids(cls, ids: Any, rows: Any, *, weight: Any = None) -> Self:
        """Comparisons that name rows by their ID.

        Parameters
        ----------
        ids : array-like of shape (n_rows,)
            The table's ID column.
        rows : array-like of shape (n_comparisons, 4) or (n_comparisons, 3)
            Values of ``ids``.
        weight : array-like of shape (n_comparisons,), optional

        Returns
        -------
        Comparisons
        """
        return cls(positions_of(ids, rows), n_rows=len(ids), weight=weight)

    @classmethod
    def from_grades(cls, grades: Any, *, n_rows: int | None = None, ids: Any = None) -> Self:
        """Comparisons from graded search results: a query is nearer to its better documents.

        Judgements are never chained: two documents that answer one query, or two queries that one
        document answers, are not thereby alike. A query with no document of grade 0 is compared
        with documents that were judged only for other queries.

        Parameters
        ----------
        grades : array-like or frame of shape (n_judgements, 3)
            (query, document, grade). Queries and documents are rows of one table. A grade is 0
            for an irrelevant document, and higher for a better one.
        n_rows : int, optional
            The length of the table, if rows are named by position.
        ids : array-like of shape (n_rows,), optional
            The table's ID column, if rows are named by it.

        Returns
        -------
        Comparisons
        """
        if (n_rows is None) == (ids is None):
            raise ValueError("from_grades needs n_rows, or ids if rows are named by ID. Give one.")
        table = pd.DataFrame(grades)
        if {"query", "document", "grade"} <= set(table.columns):
            table = table[["query", "document", "grade"]]
        if table.shape[1] != 3 or table.empty:
            raise ValueError("grades must hold one or more rows of (query, document, grade).")
        named = table.iloc[:, :2]
        if ids is None:
            check_count("n_rows", n_rows)
            ends, names = _as_positions(named, n_rows), None
        else:
            ends, names = positions_of(ids, named.astype(object)), np.asarray(ids, dtype=object)
        judged = Grades.checked(ends, table.iloc[:, 2], n_rows or len(ids), names)
        comparisons = cls(judged.triplets(), n_rows=judged.n_rows)
        comparisons.grades = judged
        return comparisons

    def __repr__(self) -> str:
        return f"Comparisons({len(self.rows)} comparisons, n_rows={self.n_rows})"

    def _renumber(self, position: Array, n_rows: int) -> None:
        super()._renumber(position, n_rows)
        self.grades = self.grades and self.grades.renumbered(position, n_rows)


def _as_positions(named: pd.DataFrame, n_rows: Any) -> Array:
    numbers = named.apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
    if (wrong := ~((numbers >= 0) & (numbers < n_rows) & (numbers == np.floor(numbers)))).any():
        raise ValueError(
            f"The grades name row {named.to_numpy()[wrong][0]}, but positions run from 0 to "
            f"{n_rows - 1}. If that is an ID, give the table's ID column."
        )
    return numbers.astype(np.intp)
