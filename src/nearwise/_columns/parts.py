"""Parsing all of a table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.kinds.base import parsed_as
from nearwise._columns.parsing.column import Column, read_column
from nearwise._columns.parsing.text import plain_label
from nearwise._utils.types import Matrix, Table


@dataclass(frozen=True)
class Parts:
    """Columns that are numbers already stay in one matrix, which keeps wide tables quick."""

    numbers: Matrix  # (n_rows, len(plain))
    plain: list[int]
    others: dict[int, Column]
    index: Any  # the rows' labels, for messages


def split(
    X: Table,
    positions: Sequence[int],
    names: Sequence[str],
    kinds: Sequence[str | None],
    conventions: Mapping[str, str],
) -> Parts:
    """Read the columns at these positions, which have these names and kinds (None to guess)."""
    framed = isinstance(X, pd.DataFrame)
    dtypes = X.dtypes.tolist() if framed else [X.dtype] * X.shape[1]
    labels = X.index if framed else range(X.shape[0])
    plain, others = [], {}
    row = _only_row(X) if framed else None
    for index, (position, kind) in enumerate(zip(positions, kinds, strict=True)):
        code = dtypes[position].kind
        if (kind is None and code in "iuf") or (kind == "number" and code in "iufb"):
            plain.append(index)
        elif sparse.issparse(X):
            raise ValueError(
                f"A sparse matrix holds only numbers, but column {names[index]!r} is a {kind}. "
                "One-hot encode it first, or pass a frame."
            )
        elif row and kind == "category" and (label := plain_label(row[position])) is not None:
            others[index] = Column("category", np.zeros(1), [label], None, names[index], labels)
        else:
            cells = X[X.columns[position]] if framed else pd.Series(X[:, position])
            others[index] = read_column(
                cells, names[index], kind and parsed_as(kind), conventions.get(names[index])
            )
    chosen = [positions[index] for index in plain]
    single = framed and all(dtypes[position] == np.float32 for position in chosen)
    native = framed and all(isinstance(dtypes[position], np.dtype) for position in chosen)
    if row and native:
        numbers = np.array([[row[at] for at in chosen]], np.float32 if single else np.float64)
        return Parts(numbers, plain, others, labels)
    if chosen != list(range(X.shape[1])):
        X = X.take(chosen, axis=1) if framed else X[:, chosen]
    if framed:
        X = X.to_numpy(
            np.float32 if single else np.float64, **({} if native else {"na_value": np.nan})
        )
    return Parts(X, plain, others, labels)


def _only_row(X: pd.DataFrame) -> list[Any] | None:
    """The cells of a frame of one row, if pandas gives each in its own type.

    Taking a column from a frame costs as much as taking this row, and parsing one far more.
    """
    if len(X) != 1:
        return None
    row = X.iloc[0]
    return row.tolist() if row.dtype == object or row.dtype == "string" else None
