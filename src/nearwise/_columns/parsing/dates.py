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
    (rf"(?i)^({_MONTH})[- ]?(\d{{4}})$", r"1 \1 \2"),
)
_YEAR = r"((?:19|20)\d\d)"
_QUARTERS = {"1": "01", "2": "04", "3": "07", "4": "10"}
# How programs write dates, in the order of rewriting. A period stands for its first day.
_OF_PROGRAMS = (
    (  # ISO 8601's basic form, and the names of log files
        rf"^{_YEAR}-?(\d\d)-?(\d\d)[T _-]?(\d\d)[.-]?(\d\d)[.-]?(\d\d)"
        r"((?:\.\d+)?(?:Z|[-+][\d:]+)?)$",
        r"\1-\2-\3 \4:\5:\6\7",
    ),
    (rf"^{_YEAR}(\d\d)(\d\d)[T _-]?(\d\d):?(\d\d)(:.*|Z|[-+][\d:]+)?$", r"\1-\2-\3 \4:\5\6"),
    (rf"(?i)^(\d\d/?{_MONTH}/?\d{{2,4}}):(\d\d?:\d\d)", r"\1 \2"),  # SAS, and web servers
    (rf"(?i)^(\d\d?)({_MONTH})(\d\d)($| )", r"\1-\2-\3\4"),
    (rf"(?i)^(\d\d-{_MONTH}-\d+ \d\d)\.(\d\d)\.(\d\d)", r"\1:\2:\3"),  # Oracle
    (
        rf"(?i)^[a-z]{{3}} ({_MONTH}) +(\d\d?) ([\d:]{{8}}(?: UTC| GMT| [-+]\d{{4}})?) {_YEAR}$",
        r"\2 \1 \4 \3",
    ),
    (rf"(?i)^{_YEAR}[-/ ]?({_MONTH})[-/ ]?(\d\d?)($| )", r"\3 \2 \1\4"),
    (rf"(?i)^{_YEAR}[-/ ]?({_MONTH})$", r"1 \2 \1"),
    (rf"^{_YEAR} ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
    (rf"(?i)^{_YEAR}[- ]?m(\d\d?)$", r"\1-\2-01"),  # Stata's months
    (rf"^(\d\d)/{_YEAR}$", r"\2-\1-01"),
    (rf"(?i)^(?:q([1-4])[-/ ]?|([1-4]) ?q ?){_YEAR}$", r"\3q\1\2"),  # as people and SPSS do
    *((rf"(?i)^{_YEAR}[-/: ]?q{n}$", rf"\1-{month}-01") for n, month in _QUARTERS.items()),
    *((rf"(?i)^{_YEAR}[- ]?h{n}$", rf"\1-{month}-01") for n, month in (("1", "01"), ("2", "07"))),
    (rf"(?i)^(\d\d?) wk {_YEAR}$", r"\2w\1"),
)
# ISO's weeks start on Monday. Stata's and SPSS's, with a small w here, count from 1 January.
_WEEK = (
    r"^(?P<year>(?:19|20)\d\d)[- ]?(?P<mark>[Ww])(?P<week>5[0-3]|[0-4]?\d)(?:-?(?P<day>[1-7]))?$"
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
    may_be_a_programs = matches(cells, "|".join(f"(?:{pattern})" for pattern, _ in _OF_PROGRAMS))
    for pattern, replacement in _OF_PROGRAMS * bool(may_be_a_programs.any()) + _TIDYING:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    orders = {MONTH_FIRST: r"\3-\1-\2\4", DAY_FIRST: r"\3-\2-\1\4"}
    named = np.fmax.reduce([_convert(cells, _NAMED, "mixed"), _serials(cells), _weeks(cells)])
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


def _weeks(cells: Text) -> Array:
    chosen, values = matches(cells, _WEEK), np.full(len(cells), np.nan)
    parts = pc.extract_regex(cells.filter(chosen), _WEEK)
    year, week, day = (
        pc.utf8_lpad(parts.field(part), 1, "1").cast(pa.int64()).to_numpy()
        for part in ("year", "week", "day")
    )
    first = (year - 1970).astype("M8[Y]").astype("M8[D]").astype(np.int64)
    # Week 1 holds 4 January, and 1 January 1970 was a Thursday.
    first = np.where(matches(parts.field("mark"), "W"), first + 3 - (first + 6) % 7, first)
    values[chosen] = (first + 7 * (week - 1) + day - 1) * DAY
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
