"""Times of day as people type them, read as fractions of a day on their own clock."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.dates import without_zone
from nearwise._columns.parsing.readings import Readings, read_distinct
from nearwise._columns.parsing.text import Text, matches
from nearwise._utils.types import Array

_SECONDS = 86_400
_CLOCK = (
    r"(?i)^T?(?P<hour>\d\d?)(?:[:.h](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"[\s\pZ]*(?:(?P<half>[ap])\.? ?m\.?|h|hrs|uhr)?$"
)
# 8.30 alone is a number, 8 h a length of time, and 08:00-12:00 a span.
_MARKED = r"(?i)^T?\d\d?(:\d\d(:|[^-+]*$)|h\d\d|[\d.]*[\s\pZ]*([ap]\.? ?m|uhr))"
_FRACTION = r"^0([.,]\d+)?$"  # what a spreadsheet shows when a time loses its format


def read_times(text: Text) -> Readings:
    """Trimmed cells as times of day, which can be read in one way only."""
    return read_distinct(text, lambda cells: dict.fromkeys(("clock", "same"), _parse(cells)))


def are_times(readings: Readings) -> bool:
    """Whether cells that read as times are not ratios (1:20, 1:80) or durations (25:30)."""
    beyond = matches(readings.text.take(readings.strays), r"^\d+:\d+").any()
    return not (beyond or matches(readings.text.drop_null(), r"^1:\d0$").all())


def _parse(cells: Text) -> Array:
    values = np.full(len(cells), np.nan)
    marked, cells = matches(cells, _MARKED), without_zone(cells)
    marked &= matches(cells, _CLOCK)
    values[marked] = _seconds(pc.extract_regex(cells.filter(marked), _CLOCK)) / _SECONDS
    fractions = matches(cells, _FRACTION)
    values[fractions] = np.round(_numbers(cells.filter(fractions)) * _SECONDS) / _SECONDS % 1
    values[matches(cells, r"(?i)^(12 )?noon$")] = 0.5
    values[matches(cells, r"(?i)^(12 )?midnight$")] = 0
    return values


def _seconds(parts: pa.StructArray) -> Array:
    """Since midnight, or NaN for an hour that no clock has."""
    hour, minute, second = (_numbers(parts.field(name)) for name in ("hour", "minute", "second"))
    morning, evening = (matches(parts.field("half"), f"(?i){half}") for half in "ap")
    wrong = morning & (hour > 12)
    hour = np.where(morning | evening, hour % 12 + 12 * evening + 24 * (hour > 23), hour)
    local = 3600 * hour + 60 * minute + second
    return np.where(wrong | (local > _SECONDS), np.nan, local % _SECONDS)


def _numbers(digits: Text) -> Array:
    """No digits at all are 0."""
    digits = pc.utf8_lpad(pc.replace_substring(digits, ",", "."), 1, "0")
    return digits.cast(pa.float64()).to_numpy()
