"""One column of a frame, of any dtype, as numbers or as categories."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise._columns.parsing.dates import DAY, microseconds
from nearwise._columns.parsing.guess import READERS, guess, presume_decimal, report_strays
from nearwise._columns.parsing.marks import Marks
from nearwise._columns.parsing.readings import Readings, Where, only
from nearwise._columns.parsing.text import (
    GAP_WORDS,
    GAPS,
    PADDING,
    as_text,
    category_key,
    meant_as_labels,
    spell,
    spelled,
    trim,
)
from nearwise._columns.parsing.ticks import are_ticked_numbers
from nearwise._utils.messages import quietly, row_name
from nearwise._utils.types import Array

IMAGE_FOLDER = "image_folder"  # in a frame's attrs: where its file lay, for relative paths
_FEW_DATES = 128  # so few stay categories, each with its flag
_SEQUENCES = (list, tuple, np.ndarray)


@dataclass(frozen=True)
class Column:
    """Numbers (n_rows,), vectors (n_rows, length), or positions in ``labels``. A gap is NaN."""

    kind: str
    values: Array
    labels: list[str] = field(default_factory=list)
    convention: str | None = None  # the decimal mark, the order of day and month, or NA if a label
    name: str = ""
    index: Any = None  # the rows' labels, for messages
    is_declared: bool = False  # whether the cells' dtype is categorical
    order: list[str] | None = None  # of an ordered categorical: every label, used or not
    folder: str | None = None  # where the paths in its cells start

    @property
    def gaps(self) -> Array:
        """Which rows have a gap: (n_rows,)."""
        if self.values.ndim == 1:
            return np.asarray(np.isnan(self.values))
        missing = np.isnan(self.values.reshape(len(self.values), self.values[:1].size))
        return np.asarray(missing.any(axis=1) if missing.size else np.ones(len(missing), bool))


def read_column(
    cells: pd.Series, name: str, kind: str | None = None, convention: str | None = None
) -> Column:
    """Read cells as ``kind``, or as what they seem to be. Dates and durations are in days.

    Times of day are fractions of a day.
    """
    column = _read(cells, name, kind, convention)
    return replace(column, name=name, index=cells.index, folder=cells.attrs.get(IMAGE_FOLDER))


def _read(cells: pd.Series, name: str, kind: str | None, convention: str | None) -> Column:
    if isinstance(cells.dtype, pd.ArrowDtype) and pa.types.is_decimal(cells.dtype.pyarrow_dtype):
        cells = pd.Series(pa.array(cells).to_pylist(), cells.index, object)
    if kind is None and _are_many_dates(cells, name):
        kind = "date"
    dtype = cells.dtype
    if kind == "category" or (kind is None and (dtype.kind == "b" or _levels(cells) is not None)):
        return _categories(cells, name, convention, guessing=kind is None)
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} must be real.")
    if dtype.kind == "m" and kind in (None, "number"):
        return Column("number", microseconds(cells.to_numpy()) / DAY)
    if dtype.kind == "m" and kind == "time":
        return Column("time", microseconds(cells.to_numpy()) / DAY % 1)
    if isinstance(dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M" and kind in (None, "date"):
        moments = pd.DatetimeIndex(pd.to_datetime(cells, utc=True)).tz_localize(None)
        return Column("date", microseconds(moments.to_numpy()) / DAY)
    if kind == "vector" or (kind is None and holds_vectors(cells)):
        return Column("vector", _vectors(cells, name))
    return _from_text(cells, name, kind, convention)


def _are_many_dates(cells: pd.Series, name: str) -> bool:
    """Whether a categorical holds dates, as it does once all of a frame's text is converted."""
    if _levels(cells) is None or cells.nunique() <= _FEW_DATES:
        return False
    with quietly():
        kind, readings = guess(trim(as_text(cells.drop_duplicates())), name, name, str)
    if kind != "date" or readings is None or len(readings.strays):
        return False
    return bool(only(readings.evidence())) or not len(readings.ambiguous())


def holds_vectors(cells: pd.Series) -> bool:
    """Whether the first cell that is not a gap is a list or an array."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return False
    known = cells.notna().to_numpy()
    return bool(known.any()) and isinstance(cells.iloc[known.argmax()], _SEQUENCES)


def _categories(cells: pd.Series, name: str, convention: str | None, guessing: bool) -> Column:
    """Spellings that differ only in case or padding share the commonest one's label."""
    try:
        codes, spellings = spelled(cells)
    except TypeError:
        raise _unusable(name) from None
    merged = np.full(len(spellings) + 1, np.nan)
    places: dict[str, int] = {}
    labels: list[str] = []
    kept = {*(convention or "").split(), *cells.attrs.get("labels", {}).get(cells.name, ())}
    if guessing and not GAP_WORDS.isdisjoint(spellings):
        kept |= meant_as_labels(spellings[:1000], name)
    gaps, convention = GAPS - kept, " ".join(sorted(kept.intersection(spellings))) or None
    key = category_key(set(spellings) - gaps)
    counts = np.bincount(codes + 1)[1:].tolist()
    for code in sorted(range(len(spellings)), key=lambda code: (-counts[code], spellings[code])):
        if spellings[code] not in gaps:
            merged[code] = place = places.setdefault(key(spellings[code]), len(labels))
            if place == len(labels):
                labels.append(spellings[code])
    levels, order = _levels(cells), None
    if levels is not None and levels.ordered:
        every = (spell(level).strip(PADDING) for level in levels.categories)
        named = (labels[places[key(s)]] if key(s) in places else s for s in every if s not in gaps)
        order = list(dict.fromkeys(named))
    return Column(
        "category", merged[codes], labels, convention, is_declared=levels is not None, order=order
    )


def _levels(cells: pd.Series) -> pd.CategoricalDtype | None:
    """The categories that the dtype declares, if it does."""
    dtype = cells.dtype
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        dtype = pa.array(cells).to_pandas().dtype
    return dtype if isinstance(dtype, pd.CategoricalDtype) else None


def _vectors(cells: pd.Series, name: str) -> Array:
    known = cells.notna().to_numpy()
    if not known.any():
        return np.full((len(cells), 0), np.nan)
    try:
        block = np.array(cells.to_numpy(object)[known].tolist())
        block = block if block.dtype == np.float32 else block.astype(np.float64, copy=False)
    except (TypeError, ValueError):
        block = np.empty(0)
    if block.ndim != 2:
        raise ValueError(
            f"Column {name!r} must hold lists of numbers, all of one length. Correct or ignore it."
        )
    if known.all():
        return block
    values = np.full((len(cells), block.shape[1]), np.nan, block.dtype)
    values[known] = block
    return values


def _from_text(cells: pd.Series, name: str, kind: str | None, convention: str | None) -> Column:
    if cells.dtype == object and kind in (None, "number"):
        held = pd.api.types.infer_dtype(cells)
        if held in ("integer", "floating", "mixed-integer-float", "decimal") or (
            held == "boolean" and kind == "number"
        ):
            return Column("number", cells.to_numpy(np.float64, na_value=np.nan))
    try:
        text = trim(as_text(cells))
    except TypeError:
        raise _unusable(name) from None
    subject = f"Column {name!r}"

    def where(position: int) -> str:
        return row_name(cells.index[position])

    told = kind is not None
    if kind is None:
        ticked = are_ticked_numbers(text)
        kind, readings = ("category", None) if ticked else guess(text, subject, name, where)
    else:
        readings = READERS[kind](text)
    if readings is None:
        return _categories(cells, name, convention, guessing=True)
    report_strays(readings, kind, subject, where, told)
    if kind == "number":
        readings = Marks(subject).checked(readings, where)
    convention = only(readings.evidence()) or convention
    if convention is None and len(readings.ambiguous()):
        convention = _presume(readings, kind, subject, where)
    return Column(kind, readings.under(convention) / (DAY if kind == "date" else 1), [], convention)


def _presume(readings: Readings, kind: str, subject: str, where: Where) -> str:
    if kind == "number" and (mark := presume_decimal(readings, subject, where)):
        return mark
    row = readings.ambiguous()[0]
    option = "decimal" if kind == "number" else "dayfirst"
    raise ValueError(
        f"{subject}: {readings.cell(row)} in {where(row)} can be read in two ways. Convert the "
        f"column to {kind}s first, for instance with read_table(..., {option}=...)."
    )


def _unusable(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} holds cells that are not text, numbers, dates or vectors. Ignore it."
    )
