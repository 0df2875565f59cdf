"""Dates as people type them, read as microseconds since 1970 in UTC."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.numbers import captured, cast_all
from nearwise._columns.parsing.readings import Readings, read_distinct
from nearwise._columns.parsing.text import Text, distinct, matches, rewritten
from nearwise._utils.types import Array

MONTH_FIRST, DAY_FIRST = "month first", "day first"
DAY = 86_400e6
DAY_NUMBER = r"^(?P<days>[1-6]\d{4}(?:\.\d+)?)$"
_SERIAL_OF_1970 = 25_569

_TIME = r"((?:,? +|T)\d\d?:\d\d.{0,40})?$"  # bounded, as dateutil is slow over a long cell
_CLOCK = (  # the usual times, which need not go to dateutil
    r"(?i)(?:,?(?: at)? +|T)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d{1,6}|\b))\d*)?(?:\pZ*[ap]\.?m\.?)?$"
)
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
        rf"(?i)^[a-z]{{3}} ({_MONTH}) +(\d\d?) ([\d:]{{8}}) {_YEAR}$",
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
_WEEK = r"^(?P<year>(?:19|20)\d\d)[- ]?[Ww](?P<week>5[0-3]|[0-4]?\d)(?:-?(?P<day>[1-7]))?$"
# A zone follows a time. Twitter's dates go on with the year, and JavaScript's with the zone's name.
_ZONE = (
    r"(?i)(?P<time>(?::\d\d|[T _]\d{6}|T\d{4}|\d{14})(?:[.,]\d+)?|\d ?[ap]\.?m\.?) ?(?:z|utc|gmt|"
    r"(?:utc|gmt)? ?(?P<hours>[-+](?:0?\d|1[0-4])):?(?P<minutes>00|30|45)?)"
    r"(?P<year> \d{4})?(?: ?[(\[].*)?$"
)
_TWO_DIGITS = rf"(?i)^(\d\d?[-/.]\d\d?[-/.]|\d\d?[-/ ]?{_MONTH}[-/ ]?)\d\d($|[ :,T])"
_BIRTH_NAME = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])|geburt|naissance|nacimiento")
_FUTURE_NAME = re.compile(r"(?i)expir|matur|renew|retire|deadline|(^|[\W_])(due|until)($|[\W_])")
_YEARS_AHEAD = 12  # how far a column reaches into the future, if its name does not say


def read_dates(text: Text) -> Readings:
    """Trimmed cells as dates, with the month first and with the day first."""
    plain = cast_all(text, pa.timestamp("us"))
    if plain is None:
        return read_distinct(text, _parse)
    values = microseconds(plain.to_numpy(zero_copy_only=False))
    return Readings(text, {MONTH_FIRST: values, DAY_FIRST: values})


def microseconds(times: Array) -> Array:
    """NumPy dates or durations as floats, NaN for a gap."""
    ticks = times.astype(f"{times.dtype.char}8[us]").view(np.int64)
    return np.where(np.isnat(times), np.nan, ticks)


def clock_seconds(cells: Text, pattern: str) -> Array:
    """Since midnight, from a pattern's hour, minute and second. NaN if no clock shows that."""
    hour, minute, second = captured(cells, pattern, "hour", "minute", "second")
    morning, evening = (matches(cells, rf"(?i){half}\.? ?m\.?$") for half in "ap")
    is_wrong = (morning & (hour > 12)) | (evening & (hour > 23))
    hour = np.where(morning | evening, hour % 12 + 12 * evening, hour)
    seconds = 3600 * hour + 60 * minute + second
    return np.where(is_wrong | (seconds > DAY / 1e6), np.nan, seconds)


def zone_offsets(cells: Text) -> Array:
    """Each cell's clock less UTC, in microseconds. NaN where it names no zone."""
    hours, minutes = captured(cells, _ZONE, "hours", "minutes")
    return np.asarray((hours + np.copysign(minutes / 60, hours)) * (DAY / 24)).round()


def without_zone(cells: Text) -> Text:
    """The cells as the local clock shows them."""
    return pc.replace_substring_regex(cells, _ZONE, r"\1\4")


def offsets_in(zone: Any, instants: Array) -> Array:
    """A zone's clock less UTC at these instants, all in microseconds."""
    local = pd.DatetimeIndex(instants.astype("M8[us]"), tz="UTC").tz_convert(zone)
    return np.asarray(microseconds(local.tz_localize(None).to_numpy()) - instants)


def years_of(instants: Array) -> Array:
    """The years of the instants that are not gaps."""
    return instants[~np.isnan(instants)].astype("M8[us]").astype("M8[Y]").astype(np.int64) + 1970


def has_two_digit_year(cells: Text) -> Array:
    """Which cells leave their century out. They are read from 1940 to 2039 until it is settled."""
    return matches(cells, _TWO_DIGITS)


def up_to_year(instants: Array, last_year: int) -> Array:
    """The instants, moved by whole centuries into the hundred years that end with that one."""
    months = instants.astype("M8[us]").astype("M8[M]")
    centuries = (last_year - 1970 - months.astype("M8[Y]").astype(np.int64)) // 100
    moved = months + np.where(np.isnan(instants), 0, 1200 * centuries).astype("m8[M]")
    return np.asarray(instants + microseconds(moved) - microseconds(months))


def settle_century(years: Array, name: str) -> tuple[int, bool]:
    """The last year that a column's two-digit years stand for, and whether that is in doubt.

    Nobody is born in the future, and a column's years lie together: 25 to 84 are 1925 to 1984.
    """
    today, ahead = datetime.date.today().year, _years_ahead(name)
    years = np.unique(today + ahead - (today + ahead - years) % 100)
    around = years[0] + 100 - years[-1]
    steps = np.append(np.diff(years) * (years[1:] >= 2000), 0)
    if steps.max() > 2 * around:
        years[steps.argmax() + 1 :] -= 100
    elif ahead == _YEARS_AHEAD and years[0] > today + 2:
        years -= 100
    may_be_soon = ahead == _YEARS_AHEAD and ((years - today - 3) % 100 < 25).any()
    return last_year_beside(years, name), bool(may_be_soon or np.ptp(years) > 97)


def last_year_beside(years: Array, name: str) -> int:
    """The end of the hundred years around these, with no more of the future than suits the name."""
    horizon = datetime.date.today().year + _years_ahead(name) + 2
    first, last = np.quantile(years, [0.001, 0.999], method="nearest")
    return int(max(min(last, horizon + 50), min((first + last) // 2 + 50, horizon)))


def _years_ahead(name: str) -> int:
    return 0 if _BIRTH_NAME.search(name) else 70 if _FUTURE_NAME.search(name) else _YEARS_AHEAD


def _parse(cells: Text) -> dict[str, Array]:
    offsets = zone_offsets(cells)
    cells = cells if np.isnan(offsets).all() else without_zone(cells)
    if matches(cells, "|".join(f"(?:{pattern})" for pattern, _ in _OF_PROGRAMS)).any():
        cells = rewritten(cells, _OF_PROGRAMS)
    # Timestamps seldom repeat, but their days do.
    clock = np.round(clock_seconds(cells, _CLOCK) * 1e6)
    days = pc.if_else(np.isnan(clock), cells, pc.replace_substring_regex(cells, _CLOCK, ""))
    codes, days = distinct(days)
    days, shift = rewritten(days, _TIDYING), np.nan_to_num(clock) - np.nan_to_num(offsets)
    named = np.fmax.reduce([_convert(days, _NAMED, "mixed"), _serials(days), _weeks(days)])
    orders = {MONTH_FIRST: r"\3-\1-\2\4", DAY_FIRST: r"\3-\2-\1\4"}
    return {
        order: np.fmax(named, _year_first(rewritten(days, [(_YEAR_LAST, swap)])))[codes] + shift
        for order, swap in orders.items()
    }


def _serials(cells: Text) -> Array:
    """A spreadsheet's count of days, left when a cell loses its format: 1927 to 2091."""
    return np.round((captured(cells, DAY_NUMBER, "days")[0] - _SERIAL_OF_1970) * DAY, -3)


def _weeks(cells: Text) -> Array:
    year, week, day = captured(cells, _WEEK, "year", "week", "day")
    first = microseconds((year - 1970).astype("M8[Y]")) / DAY
    # Week 1 holds 4 January, and 1 January 1970 was a Thursday.
    first = np.where(matches(cells, "W"), first + 3 - (first + 6) % 7, first)
    return np.asarray((first + 7 * (week - 1) + np.maximum(day, 1) - 1) * DAY)


def _year_first(cells: Text) -> Array:
    date = r"^\d{4}-(0?[1-9]|1[0-2])-\d\d?"
    quick = _convert(cells, date + _TIME, "ISO8601")
    return np.fmax(quick, _convert(cells, rf"(?i){date}(,.{{0,40}}|.{{0,40}}[ap]m)$", "mixed"))


def _convert(cells: Text, pattern: str, form: str) -> Array:
    """Only cells that match reach pandas, which would take "May" or "3-4" for a date."""
    chosen, values = matches(cells, pattern), np.full(len(cells), np.nan)
    if chosen.any():
        text = cells.filter(chosen).to_pylist()
        found = pd.to_datetime(text, format=form, errors="coerce", utc=True)
        values[chosen] = microseconds(found.tz_localize(None).to_numpy())
    return values
