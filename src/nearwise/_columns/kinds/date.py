"""Dates: the place in time as days since 1970, and the place in the day, the week and the year."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.kinds.base import column_kind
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
_PARTS = ("fraction", "sine", "cosine")
_CYCLES_IN_DISTANCE = 0.25  # of the date's squared distance, where nothing says what matters


@column_kind
@dataclass
class DateEncoder(NumberEncoder):
    kind, noun, reads_as = "date", "dates", "date"

    # Each cycle's length and start in days. A week starts on Monday.
    cycles: Annotated[dict[str, tuple[float, float]], "cycles"] = field(default_factory=dict)

    @classmethod
    def fit(cls, column: Column) -> Self:
        days, cycles = column.values[~column.gaps][:: len(column.values) // 20_000 + 1], {}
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
        super().write(out[:, :1], column)
        if self.cycles:
            lengths, starts = np.transpose(list(self.cycles.values()))
            fractions = (out[:, :1] - starts) / lengths % 1
            angles = 2 * np.pi * fractions
            parts = np.stack([fractions, np.sin(angles), np.cos(angles)], axis=-1)
            parts[column.gaps] = 0.5, 0, 0  # the middle of the circle
            out[:, 1:] = parts.reshape(len(out), -1)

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
