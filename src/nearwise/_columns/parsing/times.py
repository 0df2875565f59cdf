"""Times of day as people type them, read as fractions of a day on their own clock."""

import numpy as np

from nearwise._columns.parsing.dates import clock_seconds, without_zone
from nearwise._columns.parsing.numbers import captured
from nearwise._columns.parsing.readings import Readings, read_distinct
from nearwise._columns.parsing.text import Text, matches
from nearwise._utils.types import Array

_SECONDS = 86_400
_CLOCK = (
    r"(?i)^T?(?P<hour>\d\d?)(?:[:.h](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-5]\d(?:[.,]\d+)?))?)?"
    r"[\s\pZ]*(?:[ap]\.? ?m\.?|h|hrs|uhr)?$"
)
# 8.30 alone is a number, 8 h a length of time, and 08:00-12:00 a span.
_MARKED = r"(?i)^T?\d\d?(:\d\d(:|[^-+]*$)|h\d\d|[\d.]*[\s\pZ]*([ap]\.? ?m|uhr))"
_FRACTION = r"^(?P<day>0(?:[.,]\d+)?)$"  # a spreadsheet's time that has lost its format


def read_times(text: Text) -> Readings:
    """Trimmed cells as times of day, which can be read in one way only."""
    return read_distinct(text, lambda cells: dict.fromkeys(("clock", "same"), _parse(cells)))


def are_times(readings: Readings) -> bool:
    """Whether cells that read as times are not ratios (1:20, 1:80) or durations (25:30)."""
    beyond = matches(readings.text.take(readings.strays), r"^\d+:\d+").any()
    return not (beyond or matches(readings.text.drop_null(), r"^1:\d0$").all())


def _parse(cells: Text) -> Array:
    seconds = np.where(matches(cells, _MARKED), clock_seconds(without_zone(cells), _CLOCK), np.nan)
    seconds = np.fmax(seconds, np.round(captured(cells, _FRACTION, "day")[0] * _SECONDS))
    seconds[matches(cells, r"(?i)^(12 )?noon$")] = _SECONDS / 2
    seconds[matches(cells, r"(?i)^(12 )?midnight$")] = 0
    return np.asarray(seconds % _SECONDS / _SECONDS)
