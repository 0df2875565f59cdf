"""What a page is made of. Every string is plain text: only the template writes markup."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from nearwise._utils.types import Array

# Positions in the palette of look.css, whose last colour is for all the rest.
BLUE, RED, INK, GREY = 0, 1, 6, 7
SHADES = range(8, 14)  # a ramp that follows it, from dark to light


@dataclass(frozen=True)
class Thumbnail:
    jpeg: str  # in base 64
    name: str


Cell: TypeAlias = str | Thumbnail | tuple[str, str]  # the second part is set small, below


@dataclass(frozen=True)
class Text:
    """A paragraph, unless empty. Its tone is "plain", "lead", "aside", "caution" or "heading"."""

    text: str
    tone: str = "plain"


@dataclass(frozen=True)
class Grid:
    """A table. The first cell of a row names it."""

    head: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    figures: bool = True  # whether the other cells are aligned as numbers
    folded: str = ""  # if given, the table opens on a click on these words


class Bar(NamedTuple):
    label: str
    value: float
    text: str


@dataclass(frozen=True)
class Bars:
    """Bars from zero, on one scale. If some are negative, the two ways differ in colour."""

    rows: list[Bar]

    def place(self, value: float) -> float:
        """How far along the scale a value lies, in percent."""
        ends = [0.0, *(row.value for row in self.rows)]
        return round(100 * (value - min(ends)) / (max(ends) - min(ends) or 1), 1)


class Range(NamedTuple):
    label: str
    value: float
    low: float
    high: float
    text: str


@dataclass(frozen=True)
class Ranges:
    """Estimates with their intervals, on one scale."""

    rows: list[Range]
    zero: bool = False  # whether to mark where nothing changes

    def place(self, value: float) -> float:
        """How far along the scale a value lies, in percent."""
        ends = [end for row in self.rows for end in (row.low, row.high)] + [0.0] * self.zero
        low, high = min(ends), max(ends)
        return round(3 + 94 * (value - low) / (high - low), 1) if high > low else 50.0


class Curve(NamedTuple):
    """``points`` is (n, 2), or (n, 4) with the interval of y for a band. A NaN breaks the line."""

    points: Array
    colour: int = 0  # a position in the palette
    style: str = "line"  # or "marked" with dots, "steps" or "dashed"
    at_risk: Array | None = None  # (n,), counts that are written under the ticks of x


@dataclass(frozen=True)
class Chart:
    """A plot. Its axes carry few words: the user's names go in the title and the key."""

    title: str
    axes: tuple[str, str] | None = None  # their labels; a map has none
    dots: Array | None = None  # (n_dots, 2)
    kinds: Array | None = None  # (n_dots,), positions in the palette
    links: Array | None = None  # (n_links, 2, 2), the ends of segments
    curves: Sequence[Curve] = ()
    guide: Array | None = None  # (2, 2), the ends of a dashed line
    view: Array | None = None  # (2, 2), the lower left and the upper right corner
    size: float | None = None  # of a dot, in 360ths of the width. By default, less in a crowd


@dataclass(frozen=True)
class Hundred:
    """A hundred figures, of which these shares have these colours. The rest are grey."""

    title: str
    shares: dict[int, float]


@dataclass(frozen=True)
class Figures:
    """Charts side by side, with what their colours mean."""

    charts: Sequence[Chart | Hundred]
    key: list[str] | dict[int, str] = field(default_factory=list)  # by position in the palette


@dataclass(frozen=True)
class Example:
    """One row of the data beside its similar cases."""

    title: str
    verdict: str
    grid: Grid
    wrong: bool = False
    notes: tuple[str, ...] = ()


Block: TypeAlias = Text | Grid | Bars | Ranges | Figures | Example


@dataclass(frozen=True)
class Section:
    """``finding`` is its gist, which is repeated at the top of the page."""

    anchor: str
    title: str
    blocks: Sequence[Block | None]
    finding: str = ""
