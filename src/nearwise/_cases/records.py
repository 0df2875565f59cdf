"""The cells that name and show a case, kept as the user gave them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._columns.inputs import from_dicts
from nearwise._columns.parsing.column import holds_vectors, read_column
from nearwise._columns.parsing.convention import Convention
from nearwise._columns.parsing.text import spelled, text_of
from nearwise._columns.repeated_ids import names_a_person_or_thing
from nearwise._utils.messages import listing, quietly
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Table

MOST_CELLS, MOST_COLUMNS = 2**22, 250  # of a larger table, only the columns to show are kept
_ENOUGH_ROWS = 10  # the whole numbers of fewer may all differ by chance

Cells = Array | tuple[Array, list[str]]  # numbers, or positions in a list of distinct spellings


@stored("records")
@dataclass(frozen=True, eq=False)
class Records:
    """An ID and some cells for each training row. A row with no ID goes by its position."""

    n_rows: Annotated[int, "n_rows"]
    ids: Annotated[Cells | None, "ids"] = None
    columns: Annotated[dict[str, Cells], "columns"] = field(default_factory=dict)
    dates: Annotated[Cells | None, "dates"] = None  # see ``moments``
    # The rows of which nothing is kept but a blank place.
    erased: Annotated[Array, "erased: int[_]"] = field(default_factory=lambda: np.empty(0, np.intp))
    # Where rows go by position, the name of a column whose IDs could be taken for positions.
    numbered_by: Annotated[str | None, "numbered_by"] = None

    @classmethod
    def of(cls, n_rows: int, ids: Any, *tables: Table, dates: Any = None, X: Table = None) -> Self:
        """From the arguments of ``fit``. Each table is a frame of columns to keep, or None."""
        columns: dict[str, Cells] = {}
        for table in (pd.DataFrame(table) for table in tables if table is not None):
            if len(table) != n_rows:
                raise ValueError(f"show must have {n_rows} rows, as X has, not {len(table)}.")
            kept = ((name, cells) for name, cells in table.items() if not holds_vectors(cells))
            columns |= {str(name): _packed(cells) for name, cells in kept}
        if dates is not None and np.shape(dates) != (n_rows,):
            raise ValueError(f"dates must hold {n_rows} values, but has shape {np.shape(dates)}.")
        when = None if dates is None else moments(dates)
        names = None if ids is None else _packed(checked_ids(ids, n_rows))
        records = cls(n_rows, names, columns, None if when is None else _packed(pd.Series(when)))
        return replace(records, numbered_by=numbering_column(X)) if ids is None else records

    @property
    def n_kept(self) -> int:
        """The rows that are not erased."""
        return self.n_rows - len(self.erased)

    def names(self, rows: Array) -> Array:
        """These rows' IDs."""
        return rows if self.ids is None else _unpacked(self.ids, rows)

    def cells(self, name: str, rows: Any = slice(None)) -> Array:
        return _unpacked(self.columns[name], rows)

    def when(self, rows: Any = slice(None)) -> Array:
        """These rows' dates, or gaps."""
        return _unpacked(np.full(self.n_rows, np.nan) if self.dates is None else self.dates, rows)

    @cached_property
    def id_codes(self) -> tuple[Array, pd.Index]:
        """Each row's position among the distinct IDs, or -1, and those IDs as text."""
        kept = np.delete(np.arange(self.n_rows), self.erased)
        codes = np.full(self.n_rows, -1)
        codes[kept], labels = spelled(pd.Series(self.names(kept)))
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
            if self.ids is None and len(taken := new[self.find(new) >= 0]):
                raise ValueError(
                    f"The model has no IDs, so {listing(taken, 3)} would name an older row too, "
                    "by its position. Fit it with ids=, or add the rows without."
                )
            ids = _joined(self.names(np.arange(self.n_rows)), new)
        columns = {
            name: _joined(self.cells(name), more.cells(name) if name in more.columns else blank)
            for name in self.columns
        }
        undated = self.dates is None and more.dates is None
        dates = None if undated else _joined(self.when(), more.when())
        n_rows = self.n_rows + more.n_rows
        return replace(self, n_rows=n_rows, ids=ids, columns=columns, dates=dates)

    def without(self, rows: Array) -> Self:
        """With blanks for these rows' IDs, cells and dates."""
        ids = None if self.ids is None else _blanked(self.ids, rows)
        dates = None if self.dates is None else _blanked(self.dates, rows)
        columns = {name: _blanked(cells, rows) for name, cells in self.columns.items()}
        erased = np.union1d(self.erased, rows)
        return replace(self, ids=ids, columns=columns, dates=dates, erased=erased)


def moments(dates: Any, convention: Convention | None = None) -> Array | None:
    """Dates as days, numbers as they are, or text that starts with a year. None for any other."""
    cells = pd.Series(dates if hasattr(dates, "dtype") else list(dates))
    if holds_vectors(cells):
        return None
    with quietly():
        column = read_column(cells, str(cells.name or "dates"), None, convention)
    if column.kind in ("date", "number"):
        return column.values.astype(np.float64)
    starts_with_year = column.labels and all(re.match(r"\d{4}", text) for text in column.labels)
    return text_of(cells) if starts_with_year else None


def numbering_column(table: Table) -> str | None:
    """A frame's column, or named index, of IDs that look like positions and are not."""
    if not isinstance(table, pd.DataFrame):
        return None
    head = table.head(32).select_dtypes("number")
    ordered = np.sort(np.nan_to_num(head.to_numpy(float, na_value=0.5), posinf=0.5), axis=0)
    is_varied = (ordered == ordered.round()).all(axis=0) & np.diff(ordered, axis=0).all(axis=0)
    varied = set(head.columns[is_varied]) if len(table) >= _ENOUGH_ROWS else set()
    index = table.index
    columns = [(str(name), index.get_level_values(name), True) for name in index.names if name]
    for at, name in enumerate(table.columns):
        if (is_named := names_a_person_or_thing(str(name))) or name in varied:
            columns.append((str(name), table.iloc[:, at], is_named))
    for name, cells, is_named in columns:
        numbers = pd.to_numeric(pd.Series(np.asarray(cells, object)), errors="coerce")
        counts_rows = numbers.is_unique and numbers.max() - numbers.min() < 2 * len(table)
        looks_alike = numbers.min() < 2 * len(table) and (is_named or counts_rows)
        if looks_alike and (numbers != numbers.index).any():
            return name
    return None


def kept_columns(
    X: Table, used: list[str], always: Sequence[str] = (), *, any_size: bool = False
) -> pd.DataFrame | None:
    """The columns that a model uses or, of a large frame, those that it ``always`` needs.

    Ignored ones are often private.
    """
    X = from_dicts(X)
    if not isinstance(X, pd.DataFrame):
        return None
    is_small = X.size <= MOST_CELLS and X.shape[1] <= MOST_COLUMNS
    return X.loc[:, X.columns.astype(str).isin(used if any_size or is_small else always)]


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


def _blanked(cells: Cells, rows: Array) -> Cells:
    if not isinstance(cells, tuple):
        numbers = cells.copy()
        numbers[rows] = np.nan if cells.dtype.kind == "f" else 0
        return numbers
    codes = cells[0].copy()
    codes[rows] = -1
    codes[codes >= 0], used = pd.factorize(codes[codes >= 0])
    return codes, [cells[1][at] for at in used.tolist()]


def _joined(*parts: Array) -> Cells:
    if any(part.dtype.kind not in "iuf" for part in parts):
        parts = tuple(text_of(pd.Series(part)) for part in parts)
    return _packed(pd.Series(np.concatenate(parts)))


def records_of(model: Any) -> Records | None:
    """The records that a fitted model keeps, if any."""
    return model.cases_.records if hasattr(model, "cases_") else getattr(model, "records_", None)
