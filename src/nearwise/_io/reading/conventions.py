"""Settling what 1.234 and 01/02/2024 mean in one file."""

import warnings
from collections import defaultdict
from contextlib import suppress
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.convention import UNKNOWN, Convention
from nearwise._columns.parsing.dates import DAY_FIRST, MONTH_FIRST
from nearwise._columns.parsing.guess import READERS, decimal_option, presume_decimal
from nearwise._columns.parsing.numbers import COMMA, POINT
from nearwise._columns.parsing.readings import Readings, only
from nearwise._columns.parsing.text import Text, matches, trim
from nearwise._io.reading.block import Block
from nearwise._io.reading.source import Source
from nearwise._utils.messages import either, progress, quietly, warn


class Conventions:
    """An option decides; then the column's own cells, the file's other columns and the model."""

    def __init__(self, source: Source, decimal: str | None, dayfirst: bool | None) -> None:
        if decimal not in (None, POINT, COMMA):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
        order = None if dayfirst is None else DAY_FIRST if dayfirst else MONTH_FIRST
        self.source = source
        self.kept: dict[str, Convention] = {}  # the model's, by this file's names
        self.given = {"number": decimal, "date": order}
        self.in_column: dict[str, set[str]] = defaultdict(set)
        self.in_file: dict[str, set[str]] = defaultdict(set)
        self.settled: dict[str, str] = {}
        self.kinds: dict[str, str] = {}
        self.looked_ahead = False

    def note(self, column: str, kind: str, evidence: set[str]) -> None:
        """Keep what a column's cells show."""
        self.kinds[column] = kind
        self.in_column[column] |= evidence
        self.in_file[kind] |= evidence

    def known(self, column: str, kind: str) -> str | None:
        """What the options and the cells read so far say."""
        shown = self.in_column[column] or self.in_file[kind]
        return self.given[kind] or self.settled.get(column) or only(shown)

    def of_file(self) -> dict[str, str]:
        """The convention for numbers and that for dates, where the file has just one."""
        found = {}
        for kind, given in self.given.items():
            used = {way for column, way in self.settled.items() if self.kinds[column] == kind}
            if way := given or only(self.in_file[kind] | used):
                found[kind] = way
        return found

    def settle(self, column: str, kind: str, readings: Readings, block: Block) -> str | None:
        """The convention to read these cells by. A toss-up is refused."""
        if (way := self._own(column, kind)) or not len(readings.ambiguous()):
            return way
        if not (self.known(column, kind) or _are_plain(kind, readings, block)):
            self._look_ahead()
        if not (way := self._own(column, kind)):
            borrowed = self.known(column, kind)
            way = borrowed or self._presume(column, kind, readings, block)
            if borrowed:
                self._tell_of_borrowing(column, kind, readings, block, borrowed)
        self.settled[column] = way
        return way

    def has_points(self, column: str, cells: Text) -> bool:
        """Whether a column is sure to be read with decimal points, and nothing need be said."""
        if self.known(column, "number") != POINT:
            return False
        return bool(self._own(column, "number")) or (
            self.kept.get(column, UNKNOWN).way != COMMA
            and bool(pc.ends_with(cells[:64], "00").false_count)
        )

    def _own(self, column: str, kind: str) -> str | None:
        return self.given[kind] or self.settled.get(column) or only(self.in_column[column])

    def _tell_of_borrowing(
        self, column: str, kind: str, readings: Readings, block: Block, way: str
    ) -> None:
        """Another column may tip a toss-up, but must not overturn a reading unsaid."""
        alone = None
        with quietly(), suppress(ValueError):
            alone = self._presume(column, kind, readings, block)
        if alone == way:
            return
        other = next(name for name, shown in self.in_column.items() if way in shown)
        how = {POINT: "a decimal point", COMMA: "a decimal comma"}.get(way, f"the {way}")
        cell = readings.shown(readings.ambiguous()[:1], block.where)
        said = f"{self.source.name}, column {column!r}: {cell} is read with {how}, as in {other!r}."
        if alone is None:
            progress("%s", said)
        else:
            warn(f"{said} Alone it would be read otherwise. {_remedy(kind)}.")

    def _look_ahead(self) -> None:
        """Seek evidence in later blocks: a file in date order may take long to reach a 13th."""
        if self.looked_ahead or not self.source.streams:
            return
        self.looked_ahead = True
        with warnings.catch_warnings(action="ignore"):  # the real reading gives them
            for block in islice(self.source.blocks(), 1, None):
                for column, cells in zip(block.names, block.columns, strict=True):
                    kind = self.kinds.get(column)
                    if kind and not self.in_file[kind] and pa.types.is_string(cells.type):
                        self.note(column, kind, READERS[kind](trim(cells)).evidence())
                if all(self.in_file[kind] for kind in set(self.kinds.values())):
                    return

    def _presume(self, column: str, kind: str, readings: Readings, block: Block) -> str:
        if _are_plain(kind, readings, block):
            return POINT
        subject, rows = f"{self.source.name}, column {column!r}", readings.ambiguous()
        cell = readings.shown(rows[:1], block.where)
        mixed = len(self.in_column[column]) > 1
        kept = self.kept.get(column, UNKNOWN).way
        if kind == "date" and not mixed and kept in (DAY_FIRST, MONTH_FIRST):
            return kept
        if kind == "number" and not mixed:
            cells = readings.text.take(rows)
            if kept == COMMA:
                if not matches(cells, r",|00\D*$").all():
                    warn(
                        f"{subject}: the point of {cell} is taken to group thousands, as in the "
                        f"model's table. If it marks decimals, add {decimal_option(POINT)}."
                    )
                return COMMA
            if block.separator == ";" and not matches(cells, r"^[^,]*$|,000\D*$").all():
                warn(
                    f"{subject}: the comma of {cell} is taken to mark decimals. If it groups "
                    f"thousands, add {decimal_option(POINT)}."
                )
                return COMMA
            if presume_decimal(readings, subject, block.where) or kept == POINT:
                return POINT
        cause = ", and the column mixes both" if mixed else ""
        raise ValueError(f"{subject}: {cell} can be read in two ways{cause}. {_remedy(kind)}.")


def _are_plain(kind: str, readings: Readings, block: Block) -> bool:
    """Whether the doubt is only about the likes of 1.234 in a comma-separated file."""
    cells = readings.text.take(readings.ambiguous())
    return kind == "number" and block.separator == COMMA and not matches(cells, COMMA).any()


def _remedy(kind: str) -> str:
    if kind == "number":
        return f"Add {decimal_option(POINT, COMMA)}"
    orders = either("dayfirst=True or False", "--dayfirst or --monthfirst")
    return f"Add {orders}, or write dates as 2024-01-31"
