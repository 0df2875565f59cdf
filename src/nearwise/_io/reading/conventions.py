"""Settling what 1.234 and 01/02/2024 mean in one file."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from itertools import islice

import pyarrow as pa

from nearwise._columns.names import match_columns
from nearwise._columns.parsing.dates import DAY_FIRST, MONTH_FIRST
from nearwise._columns.parsing.guess import READERS, decimal_option, presume_decimal
from nearwise._columns.parsing.numbers import COMMA, POINT
from nearwise._columns.parsing.readings import Readings, only
from nearwise._columns.parsing.text import matches, trim
from nearwise._io.reading.block import Block
from nearwise._io.reading.source import Source
from nearwise._utils.messages import either, warn


class Conventions:
    """An option decides; then the column's own cells, the file's other columns and the model."""

    def __init__(
        self, source: Source, decimal: str | None, dayfirst: bool | None, kept: Mapping[str, str]
    ) -> None:
        if decimal not in (None, POINT, COMMA):
            raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
        order = None if dayfirst is None else DAY_FIRST if dayfirst else MONTH_FIRST
        self.source, self.kept = source, kept
        self.given = {"number": decimal, "date": order}
        self.in_column: dict[str, set[str]] = defaultdict(set)
        self.in_file: dict[str, set[str]] = defaultdict(set)
        self.settled: dict[str, str] = {}
        self.kinds: dict[str, str] = {}
        self.looked_ahead = False

    def match(self, names: list[str]) -> None:
        """Key the model's conventions by this file's spelling of its columns."""
        found = match_columns(self.kept, names)
        self.kept = {names[at]: self.kept[name] for name, at in found.items()}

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
        way = self.known(column, kind)
        if way is None and len(rows := readings.ambiguous()):
            commas = kind == "number" and matches(readings.text.take(rows), COMMA).any()
            if kind == "number" and block.separator == COMMA and not commas:
                way = POINT
            else:
                self._look_ahead()
                way = self.known(column, kind) or self._presume(column, kind, readings, block)
            self.settled[column] = way
        return way

    def _look_ahead(self) -> None:
        """Seek evidence in later blocks: a file in date order may take long to reach a 13th."""
        if self.looked_ahead or self.source.format == "workbook":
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
        subject, rows = f"{self.source.name}, column {column!r}", readings.ambiguous()
        cell = f"{readings.cell(rows[0])} in {block.where(rows[0])}"
        mixed = len(self.in_column[column]) > 1
        kept = self.kept.get(column)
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
        orders = either("dayfirst=True or False", "--dayfirst or --monthfirst")
        remedy = (
            f"Add {decimal_option(POINT, COMMA)}"
            if kind == "number"
            else f"Add {orders}, or write dates as 2024-01-31"
        )
        cause = ", and the column mixes both" if mixed else ""
        raise ValueError(f"{subject}: {cell} can be read in two ways{cause}. {remedy}.")
