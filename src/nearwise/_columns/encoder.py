"""The encoder: a raw table in, a matrix of finite numbers out."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from nearwise._columns.gaps import gappy_columns
from nearwise._columns.inputs import as_table, chosen_columns
from nearwise._columns.kinds.category import (
    MAX_CATEGORIES,
    choose_levels,
    flagged_levels,
    write_flags,
)
from nearwise._columns.names import match_columns
from nearwise._columns.parsing.column import Column
from nearwise._columns.survey import Parts, Survey, split, survey
from nearwise._utils.messages import listing
from nearwise._utils.schema import register
from nearwise._utils.types import Array, Matrix, Table

MAX_CELLS = 4_000_000_000  # of an encoded table that has to be built in memory


@register
class Encoder:
    """Numbers in their own units, dates in days, categories as flags, gaps as medians.

    The encoded columns follow the table's order, and the "missing" flags come last.
    """

    column_types: dict[str, str]  # every input column: number, category, date, vector or ignored
    columns: list[str]  # those not ignored
    by_name: bool  # whether the names are the user's, not x0, x1, ...
    categories: dict[str, list[str]]
    conventions: dict[str, str]  # how a column of text wrote its decimals or dates
    names: list[str]  # of the encoded columns
    source: Array  # (n_encoded,), positions in columns
    indicator: Array  # (n_encoded,), whether it is a flag
    fill: Array  # what replaces a gap in each encoded column before the "missing" flags

    @classmethod
    def fit(cls, X: Table, *, categorical: Any = None, ignore: Any = None, y: Any = None) -> Self:
        """Learn each column's type, and warn of IDs and of copies of the target y."""
        X, given = as_table(X)
        names = given or [f"x{position}" for position in range(X.shape[1])]
        kinds: list[str | None] = [None] * len(names)
        for position in chosen_columns("categorical", categorical, names, X):
            kinds[position] = "category"
        for position in chosen_columns("ignore", ignore, names, X):
            kinds[position] = "ignored"
        found = survey(X, names, kinds, y)
        encoder = cls()
        encoder.by_name = given is not None
        encoder.column_types = dict(zip(names, found.kinds, strict=True))
        encoder._lay_out(found, names)
        of_file = getattr(X, "attrs", {}).get("conventions", {})  # left there by read_table
        for name, kind in encoder.column_types.items():
            if kind in of_file:
                encoder.conventions.setdefault(name, of_file[kind])
        return encoder

    def _lay_out(self, found: Survey, names: list[str]) -> None:
        used = [position for position, kind in enumerate(found.kinds) if kind != "ignored"]
        if not used:
            raise ValueError(
                f"No column is usable: {listing(names)} hold only IDs or gaps, or are ignored."
            )
        self.columns = [names[position] for position in used]
        self.categories, self.conventions, self.names = {}, {}, []
        widths = np.ones(len(used), dtype=np.intp)
        n_flags = 0
        for index, (position, name) in enumerate(zip(used, self.columns, strict=True)):
            if position not in found.others:
                self.names.append(name)
                continue
            encoded = self._describe(found.others[position], name)
            self.names += encoded
            widths[index] = len(encoded)
            n_flags += len(self.categories.get(name, ()))
            if n_flags > MAX_CATEGORIES:
                raise ValueError(
                    f"The columns hold more than {MAX_CATEGORIES:,} categories in all, which is "
                    "the limit. Ignore some columns, or give them as numbers."
                )
        self.fill = np.repeat(found.medians[used], widths)
        starts = np.cumsum(widths) - widths
        for position, middle in found.vector_medians.items():
            start = starts[used.index(position)]
            self.fill[start : start + len(middle)] = middle
        flagged = np.flatnonzero(found.gappy[used])
        self.names += [f"{self.columns[index]} missing" for index in flagged]
        self.source = np.concatenate([np.repeat(np.arange(len(used)), widths), flagged])
        self.indicator = np.array([name in self.categories for name in self.columns])[self.source]
        self.indicator[len(self.fill) :] = True

    def _describe(self, column: Column, name: str) -> list[str]:
        """Keep what it takes to read this column again, and name its encoded columns."""
        if column.convention:
            self.conventions[name] = column.convention
        if column.kind == "vector":
            return [f"{name}[{index}]" for index in range(column.values.shape[1])]
        if column.kind != "category":
            return [name]
        self.categories[name] = choose_levels(column, name)
        return [f"{name}={level}" for level in flagged_levels(self.categories[name])]

    def transform(self, X: Table) -> Matrix:
        """(n_rows, n_encoded). A matrix that needs no change is returned itself."""
        X, given = as_table(X)
        kinds = [self.column_types[name] for name in self.columns]
        parts = split(X, self._find(X, given), self.columns, kinds, self.conventions)
        gappy = gappy_columns(parts.numbers, lambda at: self.columns[parts.plain[at]], parts.index)
        if not parts.others and len(self.fill) == len(self.source) and not gappy.any():
            return parts.numbers
        if sparse.issparse(parts.numbers):
            return self._fill_sparse(parts.numbers)
        return self._assemble(parts, gappy)

    def _find(self, X: Table, given: list[str] | None) -> list[int]:
        """Where the used columns are in X."""
        if given is None or not self.by_name:
            if X.shape[1] != len(self.column_types):
                raise ValueError(
                    f"X has {X.shape[1]} features, but the model is expecting "
                    f"{len(self.column_types)} features as input."
                )
            return [at for at, kind in enumerate(self.column_types.values()) if kind != "ignored"]
        found = match_columns(self.column_types, given)
        if absent := [name for name in self.columns if name not in found]:
            raise ValueError(
                f"The table lacks the column {listing(absent)}, which the model needs."
            )
        return [found[name] for name in self.columns]

    def _assemble(self, parts: Parts, gappy: Array) -> Array:
        measured = [parts.numbers] * bool(parts.plain)
        measured += [c.values for c in parts.others.values() if c.kind != "category"]
        single = bool(measured) and all(values.dtype == np.float32 for values in measured)
        shape = parts.numbers.shape[0], len(self.source)
        if shape[0] * shape[1] > MAX_CELLS:
            raise ValueError(
                f"Encoded, the table is {shape[0]:,} rows by {shape[1]:,} columns, past the limit "
                f"of {MAX_CELLS:,} cells. Pass fewer rows at a time, or ignore some columns."
            )
        out = np.zeros(shape, np.float32 if single else np.float64)
        edges = np.searchsorted(self.source[: len(self.fill)], np.arange(len(self.columns) + 1))
        flags = {int(self.source[at]): at for at in range(len(self.fill), len(self.source))}

        def flag(index: int, gaps: Array) -> None:
            if index in flags:
                out[:, flags[index]] = gaps

        places = edges[parts.plain]
        together = len(places) and places[-1] - places[0] == len(places) - 1
        out[:, slice(places[0], places[-1] + 1) if together else places] = parts.numbers
        for position in np.flatnonzero(gappy):
            gaps = np.isnan(parts.numbers[:, position])
            out[gaps, places[position]] = self.fill[places[position]]
            flag(parts.plain[position], gaps)
        for index, column in parts.others.items():
            name, span = self.columns[index], slice(edges[index], edges[index + 1])
            if column.kind == "category":
                flag(index, write_flags(out[:, span], column, self.categories[name], name))
            else:
                flag(
                    index,
                    _write_numbers(out[:, span], column.values, self.fill[span], name, parts.index),
                )
        return out

    def _fill_sparse(self, X: Matrix) -> Matrix:
        filled = X.astype(np.result_type(X.dtype, np.float32))
        marks, gaps = filled.copy(), np.isnan(filled.data)
        filled.data[gaps] = self.fill[filled.indices[gaps]]
        marks.data[:] = gaps
        marks.eliminate_zeros()
        return sparse.hstack([filled, marks[:, self.source[len(self.fill) :]]], format="csr")


def _write_numbers(out: Array, values: Array, fill: Array, name: str, index: Any) -> Array:
    """Copy values into ``out`` with their gaps filled, and return which rows had one."""
    values = values.reshape(len(out), -1) if values.size else np.full(out.shape, np.nan)
    if values.shape != out.shape:
        raise ValueError(
            f"Column {name!r} holds vectors of {values.size // len(out)} numbers, but the model "
            f"was fitted on vectors of {out.shape[1]}."
        )
    out[:] = values
    if not gappy_columns(values, lambda _: name, index).any():
        return np.zeros(len(out), dtype=bool)
    gaps = np.isnan(values)
    np.copyto(out, fill, where=gaps, casting="same_kind")
    return np.asarray(gaps.any(axis=1))
