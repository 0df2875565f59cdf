"""Comparing the cells of queries with those of the cases."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.records import moments
from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._columns.kinds.category import CategoryEncoder, Levels
from nearwise._columns.names import find_column
from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.text import text_of
from nearwise._utils.blocks import dense
from nearwise._utils.messages import either, listing, quietly, warn
from nearwise._utils.types import Array, Matrix, Table


@dataclass(frozen=True)
class Conditions:
    """Each method answers for the queries, then for the cases."""

    cases: CaseStore
    encoder: Encoder
    table: Table  # the queries as given
    encoded: Matrix

    def keys(self, same: list[Any]) -> tuple[Array, Array]:
        """Numbers that are equal where all these columns are. A gap gives -1."""
        n_queries = self.encoded.shape[0]
        keys = np.zeros(n_queries + len(self.cases), np.intp)
        for name in map(self._kept, same):
            codes = np.concatenate(self._codes(name, self._cells(name)))
            joint = np.where((keys < 0) | (codes < 0), np.nan, keys * (codes.max() + 1) + codes)
            keys = pd.factorize(joint)[0]
        return keys[:n_queries], keys[n_queries:]

    def subset(self, among: Any) -> Array:
        """Which cases ``among`` names: by their cells, by a mask of the rows, or by their IDs."""
        cases, records = self.cases, self.cases.records
        if isinstance(among, Mapping):
            chosen = np.ones(len(cases), dtype=bool)
            for given, values in among.items():
                wanted = pd.Series(list(values) if pd.api.types.is_list_like(values) else [values])
                own, theirs = self._codes(name := self._kept(given), wanted)
                if len(absent := wanted[~np.isin(own, theirs[theirs >= 0])]):
                    warn(f"No case has {listing(absent)} in the column {name!r}.")
                chosen &= np.isin(theirs, own[own >= 0])
            return chosen
        names = np.asarray(list(among) if isinstance(among, set) else among).ravel()
        if names.dtype == bool:
            if len(names) != records.n_rows:
                raise ValueError(f"A mask for among must hold {records.n_rows} values, one a row.")
            return np.asarray(names[cases.positions])
        codes = records.find(names)
        if (codes < 0).any():
            warn(f"The model has no ID {listing(names[codes < 0])}.")
        return np.isin(records.id_codes[0][cases.positions], codes[codes >= 0])

    def dates(self, before: Any) -> tuple[Array, Array]:
        """Numbers in the order of time, and NaN for a gap."""
        cases, n_queries = self.cases, self.encoded.shape[0]
        if isinstance(before, str):
            name = self._kept(before)
            own = moments(self._cells(name), self.encoder.conventions.get(name))
            theirs = moments(self._case_cells(name), self.encoder.conventions.get(name))
        elif cases.records.dates is None:
            raise ValueError(
                "The model has no dates. Give fit dates=, or name a column in before=."
            )
        elif np.shape(before) != (n_queries,):
            raise ValueError(f"before must name a column, or hold {n_queries} dates, one a query.")
        else:
            own, theirs = moments(before), cases.records.when(cases.positions)
        if own is None or theirs is None or own.dtype != theirs.dtype:
            raise ValueError(
                f"{either('before=', '--before')} needs dates or numbers, in the queries and in "
                "the cases alike."
            )
        if own.dtype == object:
            ranks = pd.factorize(np.concatenate([own, theirs]), sort=True)[0]
            own, theirs = np.split(np.where(ranks < 0, np.nan, ranks), [n_queries])
        return own, theirs

    def _kept(self, name: Any) -> str:
        known = dict.fromkeys([*self.encoder.columns, *self.cases.records.columns])
        inputs = list(self.encoder.column_types)
        if not isinstance(name, str) and str(name) not in known and name in range(len(inputs)):
            name = inputs[name]
        try:
            return find_column(str(name), known, "The model")
        except ValueError as error:
            remedy = either("fit's show=", "`nearwise fit --show`")
            raise ValueError(f"{error} To keep another, name it in {remedy}.") from None

    def _cells(self, name: str) -> pd.Series:
        """The queries' column."""
        table, inputs = self.table, list(self.encoder.column_types)
        is_frame = isinstance(table, pd.DataFrame)
        if name in inputs and not (is_frame and self.encoder.by_name):
            at = inputs.index(name)
            return table.iloc[:, at] if is_frame else pd.Series(dense(table[:, [at]])[:, 0])
        names = [str(own) for own in table.columns] if is_frame else []
        return table.iloc[:, names.index(find_column(name, names, "The table of queries"))]

    def _case_cells(self, name: str) -> pd.Series:
        """The cases' column: as it was kept or, of a large table, from the encoded rows."""
        cases, encoder = self.cases, self.encoder
        if name in cases.records.columns:
            return pd.Series(cases.records.cells(name, cases.positions))
        if (cells := decoded(cases, encoder, name)) is None:
            raise ValueError(
                f"The model did not keep the cells of {name!r}, as its table was large. Name that "
                f"column in {either('the show= of fit', '`nearwise fit --show`')}."
            )
        return cells

    def _codes(self, name: str, cells: pd.Series) -> tuple[Array, Array]:
        """A number for each distinct value of the cases' column, and -1 for a gap or another."""
        known, kind = self._case_cells(name), self.encoder.column_types.get(name)
        convention = self.encoder.conventions.get(name)
        if kind in ("number", "date"):
            with quietly():
                own, theirs = (
                    read_column(c, name, kind, convention).values for c in (cells, known)
                )
            if kind == "number" and self.cases.rows.dtype == np.float32:
                own, theirs = own.astype(np.float32), theirs.astype(np.float32)
            codes, values = pd.factorize(theirs)
            return pd.Index(values).get_indexer(own), codes
        with quietly():
            column = read_column(known, name, "category", convention)
        codes, spellings = pd.factorize(text_of(cells))
        places = np.array([*Levels(column.labels).find(list(spellings)), -1])
        return places[codes], np.nan_to_num(column.values, nan=-1).astype(np.intp)


def decoded(cases: CaseStore, encoder: Encoder, name: str) -> pd.Series | None:
    """The cases' numbers or categories, from their encoded rows. None for any other kind."""
    own = encoder.encoder_of(index := encoder.columns.index(name))
    if not isinstance(own, CategoryEncoder) and encoder.column_types[name] != "number":
        return None
    rows = dense(cases.rows[:, np.flatnonzero(encoder.source == index)][cases.positions])
    cells = pd.Series(own.labels_of(rows) if isinstance(own, CategoryEncoder) else rows[:, 0])
    return cells.mask(rows[:, -1] == 1) if encoder.flagged[index] else cells
