"""What stands beside a column's numbers: a currency, a percent sign, a unit, < or >."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from nearwise._columns.parsing.numbers import LIMIT, singular
from nearwise._columns.parsing.readings import Readings
from nearwise._columns.parsing.text import Text, distinct, matches
from nearwise._utils.messages import progress, warn
from nearwise._utils.types import Array

_FEW = 12
_NOT_UNIT = rf"{LIMIT}|(?i:inf(inity)?$|(^|[\d.])e([-+\d]|$))|[\p{{Nd}}\pZ.,'’()+−–．，－-]"
_SAME = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "￥": "¥", "INR": "₹"}
_SAME |= {"C$": "CAD", "A$": "AUD", "SEK": "kr", "％": "%", "＄": "$"}


class Marks:
    """Checks one column, whose blocks must all be in the unit of the first."""

    def __init__(self, subject: str) -> None:
        self.subject = subject
        self.unit: str | None = None
        self.has_warned = False

    def checked(self, readings: Readings) -> Readings:
        """The readings, with a gap wherever a number is in another unit than most."""
        if readings.distinct is None or not matches(readings.distinct, r"[^\d.,-]").any():
            return readings
        values = readings.under(None)
        limits = readings.each(lambda cells: matches(cells, LIMIT), False) & ~np.isnan(values)
        if limits.any() and not self.has_warned:
            self.has_warned, example = True, readings.shown(np.flatnonzero(limits)[:1])
            progress("%s: a limit, such as %s, is read as its number.", self.subject, example)
        odd, usual = self._odd_rows(readings.each(_units, ""), np.abs(values))
        if not odd.any():
            return readings
        warn(
            f"{self.subject} mixes units: most {f'are in {usual}' if usual else 'have none'}"
            f", unlike {readings.shown(np.flatnonzero(odd))}: read as missing. Convert them."
        )
        readings = readings.mapped(lambda read: np.where(odd, np.nan, read))
        return replace(readings, strays=np.union1d(readings.strays, np.flatnonzero(odd)))

    def _odd_rows(self, units: Array, sizes: Array) -> tuple[Array, str | None]:
        """A bare 70 among kilograms is kilograms, and 0.14 among percentages is 14%. 14 is not."""
        counts, percents = sizes > 0, sizes[(units == "%") & (sizes > 0)]
        if len(percents) or self.unit == "%":
            top = percents.max() if len(percents) else 1
            counts &= (units != "") | (sizes > min(max(1, top), 10 * top))
        else:
            counts &= units != ""
        if self.unit is None and counts.any():
            self.unit = pd.Series(units[counts]).mode().iloc[-1]
        return counts & (units != self.unit), self.unit


def _units(cells: Text) -> Array:
    codes, rest = distinct(pc.utf8_trim(cells, "0123456789.,-"))  # few are left for the patterns
    units = singular(pc.replace_substring_regex(rest, _NOT_UNIT, ""))
    named = [_SAME.get(unit, unit) for unit in units.to_pylist()]
    return np.array(named, dtype=object)[codes]


def count_levels(readings: Readings) -> int | None:
    """If limits name the steps of a scale, as in <50 and >=50 or 0, 1, 2, 3+: the other steps."""
    if readings.distinct is None or not matches(readings.distinct, LIMIT).any():
        return None
    values = readings.under(None)
    limited = matches(readings.text, LIMIT) & ~np.isnan(values)
    plain, limits = np.unique(values[~limited & ~np.isnan(values)]), readings.text.filter(limited)
    if not len(limits):
        return None
    steps = np.union1d(plain, values[limited])
    is_count = np.ptp(steps) <= _FEW and (steps == steps.round()).all()
    merges = np.isin(values[limited], plain).any() or matches(limits, r"\+$").any()
    return len(plain) if len(plain) < len(limits.unique()) or (is_count and merges) else None
