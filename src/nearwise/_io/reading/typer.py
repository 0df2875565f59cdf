"""Giving each column of a file its type, once, and reading every block by it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.names import column_positions, match_columns
from nearwise._columns.parsing.codes import are_codes, names_labels
from nearwise._columns.parsing.convention import UNKNOWN, Convention
from nearwise._columns.parsing.guess import READERS, Parser, decimal_option
from nearwise._columns.parsing.numbers import COMMA, cast_all
from nearwise._columns.parsing.readings import Readings
from nearwise._columns.parsing.text import (
    PADDING,
    Text,
    as_text,
    commonest_spellings,
    distinct,
    is_free_text,
    matches,
    names_a_date,
    names_an_id,
    trim,
)
from nearwise._columns.parsing.ticks import LIKE_A_DECIMAL, are_ticked_numbers
from nearwise._io.formulas import unguard
from nearwise._io.reading import values
from nearwise._io.reading.block import Block
from nearwise._io.reading.conventions import Conventions
from nearwise._io.reading.gap_words import GapWords
from nearwise._utils.messages import warn

TYPES = ("number", "category", "date", "time", "vector", "text", "id", "ignored")
_COMPACT_DATE = r"^\s*(19|20)\d\d[01]\d[0-3]\d(\d{6})?\s*$"
_MAX_SPELLINGS = 10_000  # a column with more is IDs or free text, and stays as it was typed


class Typer:
    """A column's type is guessed in the first block where it has a value, and then kept."""

    def __init__(
        self, conventions: Conventions, kept: Mapping[str, Convention], keep_na: bool | None
    ) -> None:
        self.source, self.conventions, self.kept = conventions.source, conventions, kept
        self.gap_words = GapWords(keep_na)
        self.declared: dict[str, str] = {}
        self.parsers: dict[str, Parser] = {}
        self.in_utc: set[str] = set()  # the columns whose cells say so
        self.spellings: dict[str, list[str] | None] = {}  # None for free text

    def frames(self, wanted: list[str] | None) -> Iterator[pd.DataFrame]:
        """The file's rows, indexed by their position among all of them."""
        done, chosen = 0, []
        for block in filter(len, self.source.blocks()):
            if not done:
                chosen = column_positions(wanted, block.names)
                self._start(block, chosen)
            yield self._frame(block, chosen, done)
            done += len(block)
        if not done:
            raise ValueError(f"{self.source.name} has no rows below its header.")

    def _start(self, block: Block, chosen: list[int]) -> None:
        self.declared = _respelled(self.source.types, block.names)
        self.conventions.kept = kept = _respelled(self.kept, block.names)
        self.gap_words.allowed = {name: set(own.labels) for name, own in kept.items()}
        for name, cells in ((block.names[at], block.columns[at]) for at in chosen):
            kind = self.declared.get(name) or ("date" if _are_numbered_dates(name, cells) else None)
            subject = f"{self.source.name}, column {name!r}"
            self.parsers[name] = Parser(name, subject, kind, kept.get(name, UNKNOWN))

    def _frame(self, block: Block, chosen: list[int], done: int) -> pd.DataFrame:
        """In its ``attrs`` is what the encoder cannot tell from the values."""
        columns = {
            block.names[at]: self._read(block.names[at], block.columns[at], block) for at in chosen
        }
        # Only now has every column shown what it can of the file's conventions.
        unreadable = {}
        for name, readings in columns.items():
            if isinstance(readings, Readings):
                columns[name] = self._values(name, readings, block)
                if name in self.declared and len(readings.strays):
                    unreadable[name] = (done + readings.strays).tolist()
        frame = pd.DataFrame(columns, pd.RangeIndex(done, done + len(block)))
        notes = {
            "conventions": self.conventions.of_file(),
            "labels": {name: sorted(words) for name, words in self.gap_words.found.items()},
            "in_utc": sorted(self.in_utc),
            "numbers": [
                name
                for name, kind in self.declared.items()
                if kind == "number" and names_labels(name)
            ],
            "unreadable": unreadable,
        }
        frame.attrs = {key: note for key, note in notes.items() if note}
        return frame

    def _values(self, name: str, readings: Readings, block: Block) -> Any:
        parser = self.parsers[name]
        self.in_utc |= {name} if parser.is_in_utc else set()
        if parser.kind == "time":
            return values.times(readings.under(None))
        read = readings.under(self.conventions.settle(name, str(parser.kind), readings, block))
        return (
            values.dates(read, readings.offsets) if parser.kind == "date" else values.numbers(read)
        )

    def _read(self, name: str, cells: pa.Array, block: Block) -> Any:
        parser = self.parsers[name]
        if isinstance(cells.type, pa.FixedShapeTensorType):
            cells = cells.storage
        if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
            cells = cells.cast(pa.string())
        elif not pa.types.is_string(cells.type):
            if _suits(cells.type, parser.kind):
                self.in_utc |= {name} if getattr(cells.type, "tz", None) == "UTC" else set()
                is_plain = self.source.format in ("workbook", "json") and cells.type == pa.float64()
                return values.numbers(values.native(cells)) if is_plain else values.native(cells)
            cells = as_text(_series(cells))
        if (read := self._plain_numbers(parser, cells)) is not None:
            return read
        if parser.kind == "id":
            text = pc.utf8_trim(unguard(cells) if block.separator else cells, PADDING)
            return values.strings(pc.if_else(pc.equal(text, ""), None, text))
        text = _clean(cells, guarded=bool(block.separator))
        if parser.kind is None:
            if text.null_count == len(text):
                return np.full(len(text), np.nan)
            parser.kind = self._list_kind(text, parser.subject, block)
        if readings := parser.read(text, block.where):
            if parser.kind != "time":
                self.conventions.note(name, str(parser.kind), readings.evidence())
            return readings
        if parser.kind == "vector":
            return values.parse_vectors(text, parser.subject, block.where)
        if parser.kind != "ignored":
            text = self.gap_words.restored(name, cells, text, parser.subject, name in self.declared)
        if parser.kind == "category" and not names_an_id(name):
            text = self._unify(name, text)
        read = values.strings(text)
        return pd.Categorical(read) if self.declared.get(name) == "category" else read

    def _list_kind(self, text: Text, subject: str, block: Block) -> str | None:
        """The kind of cells that hold several numbers: [0.1, 0.2], or the ticked options 2,3."""
        if matches(text.drop_null()[:8], values.VECTOR).all():
            return "vector"
        if not are_ticked_numbers(text):
            return None
        decimals, mark = matches(text, LIKE_A_DECIMAL), self.conventions.given["number"]
        doubtful = decimals.sum() == matches(text, r"\D").sum()
        if doubtful and mark is None:
            row = int(decimals.argmax())
            warn(
                f"{subject}: {text[row].as_py()!r} in {block.where(row)} is taken for two "
                f"ticked options. If it is a number, add {decimal_option(COMMA)}."
            )
        return None if doubtful and mark == COMMA else "category"

    def _plain_numbers(self, parser: Parser, cells: Text) -> Any:
        """The short way for numbers as programs write them, or None."""
        if parser.kind not in (None, "number") or (plain := cast_all(cells, pa.float64())) is None:
            return None
        read = plain.to_numpy(zero_copy_only=False)
        fractions = (read[:64] > np.floor(read[:64])).any()
        if not ((parser.kind or fractions) and self.conventions.has_points(parser.name, cells)):
            # Integers mean the same in every convention, but 007 and long ones may be codes.
            if fractions or not np.fmax.reduce(np.abs(read)) < 1e15:
                return None
            if not plain.cast(pa.int64(), safe=False).cast(pa.string()).equals(cells):
                return None
        elif parser.kind is None and are_codes(cells[:2000], parser.name):
            return None
        parser.kind = "number"
        return values.numbers(read)

    def _unify(self, name: str, text: Text) -> Text:
        """Yes beside yes: all take the commonest spelling of the block that first had one."""
        codes, cells = distinct(text)
        if name not in self.spellings and len(cells):
            free = is_free_text(cells[:1000].to_pylist(), len(text) - text.null_count)
            self.spellings[name] = None if free else []
        known = self.spellings.get(name)
        if known is None or max(len(cells), len(known)) > _MAX_SPELLINGS:
            return text
        labels = cells.to_pylist()
        counts = np.bincount(codes + 1)[1:] - np.arange(len(labels)) / len(text)  # ties: the first
        unified = commonest_spellings(
            labels + known, np.append(counts, [np.inf] * len(known)), name
        )
        unified, self.spellings[name] = unified[: len(labels)], list(dict.fromkeys(unified))
        if unified == labels:
            return text
        return pc.take(pa.array(unified), pa.array(codes, mask=codes < 0))


def _respelled(by_name: Mapping[str, Any], names: list[str]) -> dict[str, Any]:
    """Keyed by this file's spelling of its columns."""
    return {names[at]: by_name[name] for name, at in match_columns(by_name, names).items()}


def _series(cells: pa.Array) -> pd.Series:
    """Integers stay exact beside gaps."""
    if isinstance(cells.type, pa.BaseExtensionType):
        return pd.Series(values.native(cells))
    return cells.to_pandas(integer_object_nulls=True)


def _clean(cells: Text, guarded: bool) -> Text:
    """Trimmed text. Where cells repeat, as categories do, each is looked at once."""
    head = cells[:512]
    if len(cells) < 4096 or len(head.unique()) > len(head) / 4:
        return trim(unguard(cells) if guarded else cells)
    coded = cells.dictionary_encode()
    cleaned = trim(unguard(coded.dictionary) if guarded else coded.dictionary)
    return cells if cleaned.equals(coded.dictionary) else cleaned.take(coded.indices)


def _are_numbered_dates(name: str, cells: pa.Array) -> bool:
    """Whether 45322, a spreadsheet's count of days, or 20240131 are dates.

    The first needs a name that says so. Of the second, few numbers would all be dates by chance.
    """
    kind = cells.type
    if not (pa.types.is_integer(kind) or kind in (pa.float64(), pa.string(), pa.large_string())):
        return False
    if not (named := names_a_date(name)):
        first = next((cell for cell in cells[:64] if cell.is_valid), "")
        if not re.search(_COMPACT_DATE, str(first).removesuffix(".0")) or names_an_id(name):
            return False
    text = trim(cells.cast(pa.string()))
    if not (matches(text, r"^\d{5}").any() if named else len(text.drop_null().unique()) > 2):
        return False
    return not len(READERS["date"](text).strays)


def _suits(held: pa.DataType, kind: str | None) -> bool:
    """Whether values that the format has typed are of the kind wanted."""
    if kind == "number":
        return pa.types.is_primitive(held) and not (
            pa.types.is_date(held) or pa.types.is_timestamp(held) or pa.types.is_time(held)
        )
    if kind == "date":
        return pa.types.is_date(held) or pa.types.is_timestamp(held)
    if kind == "category" and pa.types.is_dictionary(held):
        return True
    return kind in (None, "ignored") or pa.types.is_nested(held)
