"""Dates and times of day: on a line, and on circles so that 23:50 lies beside 00:10."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import cos, sin, tau
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.kinds.base import ColumnEncoder, column_kind
from nearwise._columns.kinds.number import NumberEncoder
from nearwise._columns.parsing.column import Column
from nearwise._math.linalg import reciprocal
from nearwise._utils.types import Array

# Each cycle's length, where one starts, and the span and the distinct places that it takes to show.
_CYCLES = {
    "day": (1.0, 0.0, 2.0, 3),
    "week": (7.0, 4.0, 14.0, 3),
    "year": (365.2425, 0.0, 330.0, 4),
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_PARTS = ("fraction", "sine", "cosine")
_CYCLES_IN_DISTANCE = 0.25  # of the date's squared distance, where nothing says what matters


@column_kind
@dataclass
class DateEncoder(NumberEncoder):
    """The instant as days since 1970, then the local clock's place in the day, week and year."""

    kind, noun, reads_as = "date", "dates", "date"

    # Each cycle's length and start in days. A week starts on Monday.
    cycles: Annotated[dict[str, tuple[float, float]], "cycles"] = field(default_factory=dict)

    @classmethod
    def fit(cls, column: Column) -> Self:
        local = (column.values + column.offsets)[~column.gaps]
        days, cycles = local[:: len(local) // 20_000 + 1], {}
        for name, (length, start, span, places) in _CYCLES.items():
            hours_or_days = np.floor((days - start) % length * (24 if length == 1 else 1) + 1e-6)
            if length > 7:  # New Year's Day wanders over a few days of this cycle
                hours_or_days = (hours_or_days + 5) % 365 // 30
            if np.ptp(days) >= span and len(np.unique(hours_or_days)) >= places:
                cycles[name] = length, start
        return cls(NumberEncoder.fit(column).fill, cycles)

    def names(self, name: str) -> list[str]:
        return [name, *(f"{name} {cycle} {part}" for cycle in self.cycles for part in _PARTS)]

    def write(self, out: Array, column: Column) -> None:
        gaps = np.isnan(column.values)
        out[:, 0] = np.where(gaps, self.fill, column.values)
        if self.cycles:
            lengths, starts = np.transpose(list(self.cycles.values()))
            _write_turns(
                out[:, 1:], ((column.values + column.offsets)[:, None] - starts) / lengths % 1
            )
            out[gaps, 1:] = (0.5, 0, 0) * len(lengths)  # the middle of the circle

    def write_cell(self, out: Array, cell: Any) -> bool:
        if isinstance(cell, str) and _ISO_DATE.fullmatch(cell):
            with suppress(ValueError):
                cell = datetime.fromisoformat(cell)
        if not isinstance(cell, datetime) or cell.tzinfo is not None or cell != cell:
            return False
        days = datetime.__sub__(cell, datetime(1970, 1, 1)) / timedelta(1)
        turns = [(days - start) / length % 1 for length, start in self.cycles.values()]
        out[:] = days, *(x for turn in turns for x in (turn, sin(tau * turn), cos(tau * turn)))
        return True

    def levels_of(self, width: int) -> Array:
        """The places in the cycles. A date itself will not come again."""
        return np.eye(width)[:, 1 :: len(_PARTS)]

    def quantities(self, width: int) -> Array:
        return np.arange(width) == 0

    def scales(self, spreads: Array) -> Array:
        cyclic = np.tile([0, 1, 1], len(self.cycles)) * np.sqrt(
            _CYCLES_IN_DISTANCE / max(1, len(self.cycles))
        )
        return np.append(reciprocal(spreads[:1]), cyclic)

    def describe(self) -> list[dict[str, Any]]:
        cycles = [
            {"type": "cycle", "length": length, "start": start, "part": part, "fill": fill}
            for length, start in self.cycles.values()
            for part, fill in zip(_PARTS, (0.5, 0.0, 0.0), strict=True)
        ]
        return [{"fill": float(self.fill[0])}, *cycles]


@column_kind
@dataclass
class TimeEncoder(ColumnEncoder):
    kind, noun, reads_as = "time", "times of day", "time"

    fill: Annotated[float, "fill"]  # a fraction of a day

    @classmethod
    def fit(cls, column: Column) -> Self:
        # A time that occurs: halfway between the two middle ones of a night shift is noon.
        return cls(float(np.quantile(column.values[~column.gaps], 0.5, method="lower")))

    def names(self, name: str) -> list[str]:
        return [name, f"{name} sine", f"{name} cosine"]

    def write(self, out: Array, column: Column) -> None:
        _write_turns(out, np.where(column.gaps, self.fill, column.values)[:, None])

    def describe(self) -> list[dict[str, Any]]:
        _write_turns(fills := np.empty((1, 3)), np.array([[self.fill]]))
        return [{"part": p, "fill": f} for p, f in zip(_PARTS, fills[0].tolist(), strict=True)]


def _write_turns(out: Array, fractions: Array) -> None:
    """The ``_PARTS`` of each column of fractions of a turn."""
    angles = 2 * np.pi * fractions
    out[:, 0::3], out[:, 1::3], out[:, 2::3] = fractions, np.sin(angles), np.cos(angles)
