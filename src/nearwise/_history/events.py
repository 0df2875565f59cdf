"""Reading the IDs, dates, codes and values of a long table of events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.guess import presume_decimal
from nearwise._columns.parsing.numbers import read_numbers
from nearwise._columns.parsing.readings import only, rows_of
from nearwise._columns.parsing.text import as_text, commonest_spellings, spelled, trim
from nearwise._utils.messages import counted, listing, warn
from nearwise._utils.types import Array

DAY = 86_400_000.0  # times are whole milliseconds, so that the edge of a window is exact
_MANY_SUBJECTS = 20


class Times(NamedTuple):
    """On one clock. NaN is a gap."""

    asked: Array  # the rows' index dates
    happened: Array  # of the events
    known: Array  # when each event is sure to have happened: for a bare date, as its day ends


def read_subjects(of_rows: pd.Series, of_events: pd.Series, are_new: bool) -> tuple[Array, Array]:
    """The number of each row's and each event's subject, or -1 if no row has it.

    Case, leading zeros and a last ".0", which programs change, count only where they tell two IDs
    apart. A few subjects that ``are_new`` may well have no event.
    """
    (rows, ours), (events, theirs) = _labels(of_rows), _labels(of_events)
    loose = [ids.str.casefold().str.removesuffix(".0").str.lstrip("0") for ids in (ours, theirs)]
    keys = loose if loose[0].is_unique and loose[1].is_unique else [ours, theirs]
    found = keys[0].get_indexer(keys[1])
    if len(theirs) and (found < 0).all() and (len(ours) >= _MANY_SUBJECTS or not are_new):
        raise ValueError(
            f"No event has the {of_rows.name!r} of a row: the rows have {listing(ours, 2)}, and "
            f"the events {listing(theirs, 2)}. Write them alike in both."
        )
    return rows, np.append(found, -1)[events]


def read_times(index_dates: pd.Series, dates: pd.Series) -> Times:
    """Both are dates, or both are numbers of days."""
    (kind, index, index_offset), (other, happened, offset) = _clock(index_dates), _clock(dates)
    if kind and other and kind != other:
        raise ValueError(
            f"{index_dates.name!r} holds {kind}s and {dates.name!r} holds {other}s. Give dates in "
            "both, or numbers of days from one start."
        )
    known = happened + (DAY - 1) * (happened % DAY == 0) if other == "date" else happened
    if index_offset is None or offset is None:  # a date with no zone is on the local clock
        return Times(index, happened, known)
    return Times(index - index_offset, happened - offset, known - offset)


def split_by_code(codes: pd.Series) -> Iterator[tuple[str, Array]]:
    """Each code and its events' positions. The spellings of one code take the commonest."""
    places, labels = _labels(codes)
    if n_blank := int((places < 0).sum()):
        warn(f"Left out {counted(n_blank, 'event')} with no {codes.name!r}.")
    counts = np.bincount(places + 1, minlength=len(labels) + 1)[1:]
    spellings = commonest_spellings(list(labels), counts, str(codes.name))
    merged, names = pd.factorize(pd.Index(spellings, dtype=object))
    places = np.append(merged, -1).astype(np.min_scalar_type(-len(labels) - 1))[places]  # for radix
    parts = np.split(places.argsort(kind="stable"), np.bincount(places + 1).cumsum())
    return zip(names, parts[1:], strict=False)


def read_values(
    series: dict[str, pd.Series], kinds: dict[str, str], decimal: str | None
) -> dict[str, Array]:
    """Each series as floats or, if it is mostly words, as objects. ``kinds`` may say which.

    One column holds every test's results, so each code is judged alone. They share a decimal mark.
    """
    texts = {
        name: replace(read_numbers(trim(as_text(cells))), where=rows_of(cells))
        for name, cells in series.items()
        if cells.dtype.kind not in "iufb" or kinds.get(name) == "category"
    }
    decimal = decimal or only(set().union(*(own.evidence() for own in texts.values())))
    values = {}
    for name, cells in series.items():
        if (readings := texts.get(name)) is None:
            values[name] = cells.to_numpy(float, na_value=np.nan)
            continue
        has_words = len(readings.strays) > readings.n_read
        if kinds.get(name, "category" if has_words else "number") == "category":
            values[name] = readings.text.to_numpy(zero_copy_only=False)
            continue
        if len(readings.strays):
            shown = readings.shown(readings.strays)
            warn(f"The values of {name!r} are numbers, but for {shown}: counted, with no value.")
        if decimal is None and len(readings.ambiguous()):
            presume_decimal(readings, f"The values of {name!r}")
        values[name] = readings.under(decimal)
    return values


def _labels(cells: pd.Series) -> tuple[Array, pd.Index]:
    """Each cell's position among the distinct texts, or -1 if it is empty."""
    places, texts = spelled(cells)
    merged, labels = pd.factorize(pd.Index([text or None for text in texts], dtype=object))
    return np.append(merged, -1)[places], labels


def _clock(cells: pd.Series) -> tuple[str | None, Array, Array | None]:
    """The kind of the cells, their times by the local clock, and any offsets from UTC."""
    name = str(cells.name)
    if cells.isna().all():
        return None, np.full(len(cells), np.nan), None
    if (column := read_column(cells, name)).kind not in ("date", "number"):
        column = read_column(cells, name, "date")
    instants, offsets = np.round(column.values.astype(float) * DAY), np.round(column.offsets * DAY)
    return column.kind, instants + offsets, offsets if np.ndim(offsets) else None
