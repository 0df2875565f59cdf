"""Dates as people type them, read as microseconds since 1970. Zones are converted to UTC."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.numbers import cast_all
from nearwise._columns.parsing.readings import Readings, read_distinct
from nearwise._columns.parsing.text import Text, matches
from nearwise._utils.types import Array

MONTH_FIRST, DAY_FIRST = "month first", "day first"
DAY = 86_400e6
DAY_NUMBER = r"^[1-6]\d{4}(\.\d+)?$"
_SERIAL_OF_1970 = 25_569

_TIME = r"((?:,? +|T)\d\d?:\d\d.{0,40})?$"  # bounded, as dateutil is slow over a long cell
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_NAMED = (
    rf"(?i)^([a-z]{{3,9}},? )?({_DAY}\.?[-/ ]?{_MONTH}|{_MONTH}[-/ ]{_DAY}),?[-/ ]?\d{{4}}{_TIME}"
)
_YEAR_LAST = rf"^(\d\d?)[-/.](\d\d?)[-/.](\d{{4}}){_TIME}"
_SHORT_YEAR = rf"(?i)^(\d\d?[-/]\d\d?[-/]|\d\d\.\d\d\.|\d\d?[-/ ]{_MONTH}[-/ ])"
_TIDYING = (
    (rf"{_SHORT_YEAR}([0-3]\d){_TIME}", r"\120\2\3"),
    (rf"{_SHORT_YEAR}([4-9]\d){_TIME}", r"\119\2\3"),
    (rf"^(\d{{4}})[/.](\d\d?)[/.](\d\d?){_TIME}", r"\1-\2-\3\4"),
    (rf"^(\d\d?)\. ?(\d\d?)\. ?(\d{{4}}){_TIME}", r"\3-\2-\1\4"),  # with dots, the day is first
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d{4}-\d\d)$", r"\1-01"),
    (rf"(?i)^({_MONTH})[- ](\d{{4}})$", r"1 \1 \2"),
)


def read_dates(text: Text) -> Readings:
    """Trimmed cells as dates, with the month first and with the day first."""
    plain = cast_all(text, pa.timestamp("us"))
    if plain is None:
        return read_distinct(text, _parse)
    values = microseconds(plain.to_numpy(zero_copy_only=False))
    return Readings(text, {MONTH_FIRST: values, DAY_FIRST: values}, np.empty(0, dtype=np.intp))


def microseconds(moments: Array) -> Array:
    """NumPy dates or durations as floats, NaN for a gap."""
    ticks = moments.astype(f"{moments.dtype.char}8[us]").view(np.int64)
    return np.where(np.isnat(moments), np.nan, ticks)


def _parse(cells: Text) -> dict[str, Array]:
    for pattern, replacement in _TIDYING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    orders = {MONTH_FIRST: r"\3-\1-\2\4", DAY_FIRST: r"\3-\2-\1\4"}
    named = np.fmax(_convert(cells, _NAMED, "mixed"), _serials(cells))
    return {
        order: np.fmax(named, _year_first(pc.replace_substring_regex(cells, _YEAR_LAST, swap)))
        for order, swap in orders.items()
    }


def _serials(cells: Text) -> Array:
    """A spreadsheet's count of days, left when a cell loses its format: 1927 to 2091."""
    chosen, values = matches(cells, DAY_NUMBER), np.full(len(cells), np.nan)
    days = cells.filter(chosen).cast(pa.float64()).to_numpy() - _SERIAL_OF_1970
    values[chosen] = np.round(days * DAY, -3)
    return values


def _year_first(cells: Text) -> Array:
    date = r"^\d{4}-(0?[1-9]|1[0-2])-\d\d?"
    quick = _convert(cells, date + _TIME, "ISO8601")
    return np.fmax(
        quick, _convert(cells, rf"(?i){date}(,.{{0,40}}|.{{0,40}}([ap]m| UTC| GMT))$", "mixed")
    )


def _convert(cells: Text, pattern: str, form: str) -> Array:
    """Only cells that match reach pandas, which would take "May" or "3-4" for a date."""
    chosen, values = matches(cells, pattern), np.full(len(cells), np.nan)
    if chosen.any():
        text = cells.filter(chosen).to_pylist()
        moments = pd.to_datetime(text, format=form, errors="coerce", utc=True)
        values[chosen] = microseconds(moments.tz_localize(None).to_numpy())
    return values
