"""Parsing all of a table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.gaps import gappy_columns
from nearwise._columns.kinds.base import parsed_as
from nearwise._columns.parsing.column import Column, read_column
from nearwise._columns.parsing.convention import Convention
from nearwise._utils.types import Array, Matrix, Table


@dataclass(frozen=True)
class ParsedTable:
    """Columns that are numbers already stay in one matrix, which keeps wide tables quick."""

    numbers: Matrix  # (n_rows, len(plain))
    plain: list[int]
    gappy: Array  # which of those have gaps
    others: dict[int, Column]


def parse_table(
    X: Table,
    positions: Sequence[int],
    names: Sequence[str],
    kinds: Sequence[str | None],
    conventions: Mapping[str, Convention],
) -> ParsedTable:
    """Read the columns at these positions, which have these names and kinds (None to guess)."""
    framed = isinstance(X, pd.DataFrame)
    dtypes = X.dtypes.tolist() if framed else [X.dtype] * X.shape[1]
    labels = X.index if framed else range(X.shape[0])
    plain, others = [], {}
    for index, (position, kind) in enumerate(zip(positions, kinds, strict=True)):
        code = dtypes[position].kind
        if (kind is None and code in "iuf") or (kind == "number" and code in "iufb"):
            plain.append(index)
        elif sparse.issparse(X):
            raise ValueError(
                f"A sparse matrix holds only numbers, but column {names[index]!r} is a {kind}. "
                "One-hot encode it first, or pass a frame."
            )
        else:
            cells = X[X.columns[position]] if framed else pd.Series(X[:, position])
            others[index] = read_column(
                cells, names[index], kind and parsed_as(kind), conventions.get(names[index])
            )
    chosen = [positions[index] for index in plain]
    if chosen != list(range(X.shape[1])):
        X = X.take(chosen, axis=1) if framed else X[:, chosen]
    if framed:
        single = all(dtypes[position] == np.float32 for position in chosen)
        native = all(isinstance(dtypes[position], np.dtype) for position in chosen)
        X = X.to_numpy(
            np.float32 if single else np.float64, **({} if native else {"na_value": np.nan})
        )
    return ParsedTable(X, plain, gappy_columns(X, lambda at: names[plain[at]], labels), others)
