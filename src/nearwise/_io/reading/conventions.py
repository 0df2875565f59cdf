"""Settling what 1.234 and 01/02/2024 mean in one file."""

import warnings
from contextlib import nullcontext
from itertools import islice

import pyarrow as pa

from nearwise._columns.parsing.dates import DAY_FIRST, MONTH_FIRST
from nearwise._columns.parsing.guess import READERS, Parser, decimal_option, presume_decimal
from nearwise._columns.parsing.numbers import COMMA, POINT
from nearwise._columns.parsing.readings import Readings, only
from nearwise._columns.parsing.text import matches, trim
from nearwise._io.reading.block import Block
from nearwise._io.reading.source import Source
from nearwise._utils.messages import either, progress, quietly, warn


class Conventions:
    """An option decides; then the column's own cells, the file's other columns and the model."""

    def __init__(self, source: Source, decimal: str | None, dayfirst: bool | None) -> None:
        if decimal not in (None, POINT, COMMA):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
        order = None if dayfirst is None else DAY_FIRST if dayfirst else MONTH_FIRST
        self.given = {"number": decimal, "date": order}
        self.source, self.looked_ahead = source, False
        self.kinds: dict[str, str] = {}
        self.in_column: dict[str, set[str]] = {}
        self.in_file: dict[str, dict[str, str]] = {"number": {}, "date": {}}  # way: who showed it
        self.settled: dict[str, str] = {}

    def note(self, column: str, kind: str, readings: Readings) -> None:
        """Keep what a column's cells show."""
        self.kinds[column], evidence = kind, readings.evidence()
        self.in_column[column] = self.in_column.get(column, set()) | evidence
        self.in_file[kind] = dict.fromkeys(evidence, column) | self.in_file[kind]

    def of_file(self) -> dict[str, str]:
        """The convention for numbers and that for dates, where the file has just one."""
        found = {}
        for kind, given in self.given.items():
            used = {way for column, way in self.settled.items() if self.kinds[column] == kind}
            if way := given or only(used.union(self.in_file[kind])):
                found[kind] = way
        return found

    def settle(self, parser: Parser, readings: Readings, block: Block) -> str | None:
        """The convention to read these cells by. A toss-up is refused."""
        column, kind = parser.name, str(parser.kind)
        if not self._own(column) and len(readings.ambiguous()):
            is_clear = only(self.in_file[kind]) or _are_plain(kind, readings, block)
            if not (is_clear or block.is_last or self.looked_ahead):
                self._look_ahead()
            self.settled[column] = self._own(column) or self._decide(parser, readings, block)
        return self._own(column)

    def _own(self, column: str) -> str | None:
        given = self.given[self.kinds[column]]
        return given or self.settled.get(column) or only(self.in_column[column])

    def _look_ahead(self) -> None:
        """Seek evidence in later blocks: a file in date order may take long to reach a 13th."""
        self.looked_ahead = True
        with warnings.catch_warnings(action="ignore"):  # the real reading gives them
            for block in islice(self.source.blocks(), 1, None):
                for column, cells in zip(block.names, block.columns, strict=True):
                    kind = self.kinds.get(column)
                    if kind and not self.in_file[kind] and pa.types.is_string(cells.type):
                        self.note(column, kind, READERS[kind](trim(cells)))
                if all(self.in_file[kind] for kind in self.kinds.values()):
                    return

    def _decide(self, parser: Parser, readings: Readings, block: Block) -> str:
        """Another column may tip a toss-up, but must not overturn a reading unsaid."""
        kind, is_mixed = str(parser.kind), len(self.in_column[parser.name]) > 1
        borrowed, alone = only(self.in_file[kind]), None
        if _are_plain(kind, readings, block):
            alone = POINT
        elif not is_mixed:
            with quietly() if borrowed else nullcontext():
                alone = _presume(parser, readings, block)
        if alone and borrowed in (None, alone):
            return alone
        said = f"{parser.subject}: {readings.shown(readings.ambiguous()[:1])}"
        if not borrowed:
            cause = ", and the column mixes both" if is_mixed else ""
            raise ValueError(f"{said} can be read in two ways{cause}. {_remedy(kind)}.")
        how = {POINT: "a decimal point", COMMA: "a decimal comma"}.get(borrowed, f"the {borrowed}")
        said += f" is read with {how}, as in {self.in_file[kind][borrowed]!r}."
        if alone:
            warn(f"{said} Alone it would be read otherwise. {_remedy(kind)}.")
        else:
            progress("%s", said)
        return borrowed


def _presume(parser: Parser, readings: Readings, block: Block) -> str | None:
    """What the model's table, or else custom, makes of the cells. None if it is a toss-up."""
    kept, rows = parser.convention.way, readings.ambiguous()
    if parser.kind == "date":
        return kept if kept in (DAY_FIRST, MONTH_FIRST) else None
    cells = readings.text.take(rows)
    if kept == COMMA:
        if not matches(cells, r",|00\D*$").all():
            warn(
                f"{parser.subject}: the point of {readings.shown(rows[:1])} is taken to group "
                f"thousands, as in the model's table. If it marks decimals, add "
                f"{decimal_option(POINT)}."
            )
        return COMMA
    if block.separator == ";" and not matches(cells, r"^[^,]*$|,000\D*$").all():
        warn(
            f"{parser.subject}: the comma of {readings.shown(rows[:1])} is taken to mark decimals. "
            f"If it groups thousands, add {decimal_option(POINT)}."
        )
        return COMMA
    return presume_decimal(readings, parser.subject) or (POINT if kept == POINT else None)


def _are_plain(kind: str, readings: Readings, block: Block) -> bool:
    """Whether the doubt is only about the likes of 1.234 in a comma-separated file."""
    cells = readings.text.take(readings.ambiguous())
    return kind == "number" and block.separator == COMMA and not matches(cells, COMMA).any()


def _remedy(kind: str) -> str:
    if kind == "number":
        return f"Add {decimal_option(POINT, COMMA)}"
    orders = either("dayfirst=True or False", "--dayfirst or --monthfirst")
    return f"Add {orders}, or write dates as 2024-01-31"
