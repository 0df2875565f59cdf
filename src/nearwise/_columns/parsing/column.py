"""One column of a frame, of any dtype, as numbers or as categories."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from nearwise._columns.parsing import dates
from nearwise._columns.parsing.convention import UNKNOWN, Convention
from nearwise._columns.parsing.dates import DAY, microseconds
from nearwise._columns.parsing.guess import Parser, presume_decimal
from nearwise._columns.parsing.readings import no_rows, only, rows_of
from nearwise._columns.parsing.text import (
    GAP_WORDS,
    GAPS,
    MAX_LEVELS,
    PADDING,
    SEQUENCES,
    as_text,
    commonest_spellings,
    first_cell,
    meant_as_labels,
    spell,
    spelled,
    trim,
)
from nearwise._columns.parsing.ticks import are_ticked_numbers
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array

IMAGE_FOLDER = "image_folder"  # in a frame's attrs: where its file lay, for relative paths
_NAMED_ZONE = re.compile(r"UTC|[A-Za-z]+/[\w/+-]+")


@dataclass(frozen=True)
class Column:
    """Numbers (n_rows,), vectors (n_rows, length), or positions in ``labels``. A gap is NaN."""

    kind: str
    values: Array
    labels: list[str] = field(default_factory=list)
    convention: Convention = UNKNOWN
    is_declared: bool = False  # whether the cells' dtype is categorical
    order: list[str] | None = None  # of an ordered categorical: every label, used or not
    name: str = ""
    index: Any = None  # the rows' labels, for messages
    folder: str | None = None  # where the paths in its cells start
    offsets: Array | float = 0  # of dates: the local clock less UTC, in days
    strays: Array = field(default_factory=no_rows)  # unreadable rows

    @property
    def codes(self) -> Array:
        """Each row's position among the labels, and -1 for a gap."""
        return np.where(np.isnan(self.values), -1, self.values).astype(np.intp)

    @property
    def are_levels(self) -> bool:
        """Whether the labels are meant as such. Many may be text that was converted wholesale."""
        return self.is_declared and len(self.labels) <= MAX_LEVELS

    @property
    def counts(self) -> Array:
        """The rows of each label."""
        return np.bincount(self.codes + 1, minlength=len(self.labels) + 1)[1:]

    @property
    def gaps(self) -> Array:
        """Which rows have a gap: (n_rows,)."""
        if self.values.ndim == 1:
            return np.asarray(np.isnan(self.values))
        missing = np.isnan(self.values)
        return np.asarray(missing.any(axis=1) if missing.size else np.ones(len(missing), bool))


def read_column(
    cells: pd.Series, name: str, kind: str | None = None, convention: Convention | None = None
) -> Column:
    """Read cells as ``kind``, or as what they seem to be. Dates and durations are in days.

    Times of day are fractions of a day.
    """
    try:
        column = _read(cells, name, kind, convention or UNKNOWN)
    except TypeError:
        raise ValueError(
            f"Column {name!r} holds cells that are not text, numbers, dates or vectors. Ignore it."
        ) from None
    return replace(column, name=name, index=cells.index, folder=cells.attrs.get(IMAGE_FOLDER))


def _read(cells: pd.Series, name: str, kind: str | None, convention: Convention) -> Column:
    held = getattr(cells.dtype, "pyarrow_dtype", pa.null())
    if pa.types.is_decimal(held) or pa.types.is_dictionary(held):
        cells = pa.array(cells).to_pandas().set_axis(cells.index)
    dtype, is_declared = cells.dtype, isinstance(cells.dtype, pd.CategoricalDtype)
    if kind is None and is_declared and (found := _many_dates(cells, name)):
        return found
    if kind == "category" or (kind is None and (dtype.kind == "b" or is_declared)):
        return _categories(cells, name, convention, guessing=kind is None)
    if dtype.kind == "c":
        raise ValueError(f"Complex data not supported: column {name!r} must be real.")
    if dtype.kind == "m" and kind in (None, "number", "time"):
        days = microseconds(cells.to_numpy()) / DAY
        return Column(kind or "number", days % 1 if kind == "time" else days)
    if isinstance(dtype, pd.PeriodDtype):
        cells = cells.dt.to_timestamp()
    if cells.dtype.kind == "M" and kind in (None, "date"):
        return _from_dates(cells, convention)
    if kind == "vector" or (kind is None and holds_vectors(cells)):
        return Column("vector", _vectors(cells, name))
    return _from_text(cells, name, kind, convention)


def _many_dates(cells: pd.Series, name: str) -> Column | None:
    """A categorical's dates: it holds them once all of a frame's text is converted."""
    if cells.nunique() > MAX_LEVELS and re.search(r"\d\D+\d", str(first_cell(cells))):
        with quietly(), suppress(ValueError):
            column = _from_text(cells, name, None, UNKNOWN)
            return column if column.kind == "date" and not len(column.strays) else None
    return None


def _from_dates(cells: pd.Series, convention: Convention) -> Column:
    moments = pd.DatetimeIndex(pd.to_datetime(cells) if hasattr(cells.dtype, "na_value") else cells)
    if moments.tz is None:
        return Column("date", microseconds(moments.to_numpy()) / DAY)
    instants = microseconds(moments.tz_convert(None).to_numpy())
    offsets = dates.offsets_in(convention.zone or moments.tz, instants)
    zone = str(moments.tz) if _NAMED_ZONE.fullmatch(str(moments.tz)) else None
    return Column("date", instants / DAY, [], Convention(zone=zone), offsets=offsets / DAY)


def holds_vectors(cells: pd.Series) -> bool:
    """Whether the first cell that is not a gap is a list or an array, and not one of words."""
    if cells.dtype.kind != "O" or isinstance(cells.dtype, pd.StringDtype):
        return False
    first = first_cell(cells)
    return isinstance(first, SEQUENCES) and not isinstance(next(iter(first), ""), str)


def _categories(cells: pd.Series, name: str, convention: Convention, guessing: bool) -> Column:
    """Spellings that differ only in case or padding share the commonest one's label."""
    (codes, spellings), is_declared = spelled(cells), isinstance(cells.dtype, pd.CategoricalDtype)
    kept = {*convention.labels, *cells.attrs.get("labels", {}).get(cells.name, ())}
    if guessing and not GAP_WORDS.isdisjoint(spellings):
        kept |= meant_as_labels(spellings[:1000], name)
    convention = Convention(labels=sorted(kept.intersection(spellings)))
    declared = cells.cat.categories if is_declared and cells.cat.ordered else []
    every = spellings + [spell(level).strip(PADDING) for level in declared]
    known = np.flatnonzero([label in kept or label not in GAPS for label in every])
    counts = np.bincount(codes + 1, minlength=len(every) + 1)[1:][known]
    merged = np.full(len(every) + 1, None)
    merged[known] = commonest_spellings([every[at] for at in known], counts, name)
    places, labels = pd.factorize(merged[[*range(len(spellings)), -1]])
    order = list(dict.fromkeys(filter(None, merged[len(spellings) :]))) or None
    values = np.where(places < 0, np.nan, places)[codes]
    return Column("category", values, list(labels), convention, is_declared, order)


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


def _from_text(cells: pd.Series, name: str, kind: str | None, convention: Convention) -> Column:
    if cells.dtype == object and kind in (None, "number"):
        held = pd.api.types.infer_dtype(cells)
        if held in ("integer", "floating", "mixed-integer-float", "decimal") or (
            held == "boolean" and kind == "number"
        ):
            return Column("number", cells.to_numpy(np.float64, na_value=np.nan))
    text = trim(as_text(cells))
    parser = Parser(name, f"Column {name!r}", kind, convention)
    is_ticked = kind is None and are_ticked_numbers(text)
    if is_ticked or not (readings := parser.read(text, rows_of(cells))):
        return _categories(cells, name, convention, guessing=True)
    kind, way = str(parser.kind), only(readings.evidence()) or convention.way
    if way is None and len(rows := readings.ambiguous()):
        way = presume_decimal(readings, parser.subject) if kind == "number" else None
        if way is None:
            raise ValueError(
                f"{parser.subject}: {readings.shown(rows[:1])} can be read in two ways. Convert "
                f"the column to {kind}s first, for instance with read_table(..., "
                f"{'decimal' if kind == 'number' else 'dayfirst'}=...)."
            )
    return Column(
        kind,
        readings.under(way) / (DAY if kind == "date" else 1),
        convention=Convention(way, zone="UTC" if parser.is_in_utc else None),
        offsets=0 if readings.offsets is None else readings.offsets / DAY,
        strays=readings.strays,
    )
