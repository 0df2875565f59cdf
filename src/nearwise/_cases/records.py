"""The cells that name and show a case, kept as the user gave them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import spelled, text_of
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Table

MOST_CELLS, MOST_COLUMNS = 2**22, 250  # of a larger table, only the columns to show are kept

Cells = Array | tuple[Array, list[str]]  # numbers, or positions in a list of distinct spellings


@stored("records")
@dataclass(frozen=True, eq=False)
class Records:
    """An ID and some cells for each training row. A row with no ID goes by its position."""

    n_rows: Annotated[int, "n_rows"]
    ids: Annotated[Cells | None, "ids"] = None
    columns: Annotated[dict[str, Cells], "columns"] = field(default_factory=dict)

    @classmethod
    def of(cls, n_rows: int, ids: Any, *tables: Table) -> Self:
        """From the arguments of ``fit``. Each table is a frame of columns to keep, or None."""
        columns: dict[str, Cells] = {}
        for table in (pd.DataFrame(table) for table in tables if table is not None):
            if len(table) != n_rows:
                raise ValueError(f"show must have {n_rows} rows, as X has, not {len(table)}.")
            kept = ((name, cells) for name, cells in table.items() if not holds_vectors(cells))
            columns |= {str(name): _packed(cells) for name, cells in kept}
        return cls(n_rows, None if ids is None else _packed(checked_ids(ids, n_rows)), columns)

    def names(self, rows: Array) -> Array:
        """These rows' IDs."""
        return rows if self.ids is None else _unpacked(self.ids, rows)

    def cells(self, name: str, rows: Any = slice(None)) -> Array:
        return _unpacked(self.columns[name], rows)

    @cached_property
    def id_codes(self) -> tuple[Array, pd.Index]:
        """Each row's position among the distinct IDs, or -1, and those IDs as text."""
        codes, labels = spelled(pd.Series(self.names(np.arange(self.n_rows))))
        merged, distinct = pd.factorize(np.array(labels, dtype=object))
        return np.append(merged, -1)[codes], pd.Index(distinct)

    def find(self, ids: Any) -> Array:
        """The code of each of these IDs, or -1. The number 7 is the ID "7"."""
        return np.asarray(self.id_codes[1].get_indexer(text_of(pd.Series(np.asarray(ids)))))

    def joined(self, more: Self) -> Self:
        """With further rows. Where they lack an ID or a column, they get gaps."""
        blank = np.full(more.n_rows, np.nan)
        ids = None
        if self.ids is not None or more.ids is not None:
            new = blank if more.ids is None else _unpacked(more.ids)
            ids = _joined(self.names(np.arange(self.n_rows)), new)
        columns = {
            name: _joined(self.cells(name), more.cells(name) if name in more.columns else blank)
            for name in self.columns
        }
        return type(self)(self.n_rows + more.n_rows, ids, columns)


def is_small(table: pd.DataFrame) -> bool:
    return bool(table.size <= MOST_CELLS and table.shape[1] <= MOST_COLUMNS)


def kept_columns(X: Table, used: list[str], *, any_size: bool = False) -> pd.DataFrame | None:
    """The columns that a model uses, if X is a small frame. Ignored ones are often private."""
    if not isinstance(X, pd.DataFrame) or not (any_size or is_small(X)):
        return None
    return X.loc[:, X.columns.astype(str).isin(used)]


def checked_ids(ids: Any, n_rows: int) -> pd.Series:
    if np.shape(ids) != (n_rows,):
        raise ValueError(f"ids must hold {n_rows} values, but has shape {np.shape(ids)}.")
    return pd.Series(ids if isinstance(ids, list) else np.asarray(ids))


def _packed(column: pd.Series) -> Cells:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.array(column.to_numpy())
    codes, labels = spelled(column)
    return codes.astype(np.int32), labels


def _unpacked(cells: Cells, rows: Any = slice(None)) -> Array:
    if isinstance(cells, tuple):
        return np.asarray(np.array([*cells[1], None], dtype=object)[cells[0][rows]])
    return np.asarray(cells[rows])


def _joined(*parts: Array) -> Cells:
    if any(part.dtype.kind not in "iuf" for part in parts):
        parts = tuple(text_of(pd.Series(part)) for part in parts)
    return _packed(pd.Series(np.concatenate(parts)))


def records_of(model: Any) -> Records | None:
    """The records that a fitted model keeps, if any."""
    return model.cases_.records if hasattr(model, "cases_") else getattr(model, "records_", None)
