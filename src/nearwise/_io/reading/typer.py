"""Giving each column of a file its type, once, and reading every block by it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.names import match_columns, positions_of
from nearwise._columns.parsing.guess import READERS, guess, report_strays
from nearwise._columns.parsing.numbers import POINT, cast_all
from nearwise._columns.parsing.readings import Readings
from nearwise._columns.parsing.text import (
    Text,
    as_text,
    category_key,
    distinct,
    is_free_text,
    matches,
    names_a_date,
    names_an_id,
    trim,
)
from nearwise._io.formulas import unguard
from nearwise._io.reading import values
from nearwise._io.reading.block import Block
from nearwise._io.reading.conventions import Conventions
from nearwise._io.reading.source import Source

TYPES = ("number", "category", "date", "time", "vector", "text", "ignored")
_MAX_SPELLINGS = 10_000  # a column with more is IDs or free text, and stays as it was typed


class Typer:
    """A column's type is guessed in the first block where it has a value, and then kept."""

    def __init__(self, source: Source, types: Mapping[str, str], conventions: Conventions) -> None:
        self.source, self.types, self.conventions = source, types, conventions
        self.declared: dict[str, str] = {}
        self.kinds: dict[str, str] = {}
        self.spellings: dict[str, dict[str, str] | None] = {}  # None for free text

    def frames(self, wanted: list[str] | None) -> Iterator[pd.DataFrame]:
        """The file's rows, indexed by their position among all of them."""
        done, chosen = 0, []
        for block in self.source.blocks():
            if not len(block):
                continue
            if not done:
                found = match_columns(self.types, block.names)
                self.declared = {block.names[at]: self.types[name] for name, at in found.items()}
                self.conventions.match(block.names)
                self.kinds, chosen = dict(self.declared), positions_of(wanted, block.names)
            frame = pd.DataFrame(
                self._columns(block, chosen), pd.RangeIndex(done, done + len(block))
            )
            if found_in_file := self.conventions.of_file():
                frame.attrs["conventions"] = found_in_file
            done += len(block)
            yield frame
        if not done:
            raise ValueError(f"{self.source.name} has no rows below its header.")

    def _columns(self, block: Block, chosen: list[int]) -> dict[str, Any]:
        columns = {
            block.names[at]: self._read(block.names[at], block.columns[at], block) for at in chosen
        }
        # Only now has every column shown what it can of the file's conventions.
        for name, readings in columns.items():
            if isinstance(readings, Readings):
                kind = self.kinds[name]
                read = readings.under(self.conventions.settle(name, kind, readings, block))
                columns[name] = values.dates(read) if kind == "date" else values.numbers(read)
        return columns

    def _read(self, name: str, cells: pa.Array, block: Block) -> Any:
        if name not in self.kinds and names_a_date(name) and _are_numbered_dates(cells):
            self.kinds[name] = "date"
        kind = self.kinds.get(name)
        if not pa.types.is_string(cells.type):
            if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
                cells = cells.cast(pa.string())
            elif _suits(cells.type, kind):
                read = values.native(cells)
                plain = self.source.format == "workbook" and pa.types.is_floating(cells.type)
                return values.numbers(read) if plain else read
            else:
                cells = as_text(cells.to_pandas(integer_object_nulls=True))
        if (read := self._plain_numbers(name, kind, cells)) is not None:
            return read
        text = _clean(cells, guarded=bool(block.separator))
        subject, readings = f"{self.source.name}, column {name!r}", None
        if kind is None:
            if text.null_count == len(text):
                return np.full(len(text), np.nan)
            kind = "vector"
            if not matches(text.drop_null()[:8], values.VECTOR).all():
                kind, readings = guess(text, subject, name, block.where)
            self.kinds[name] = kind
        if kind in READERS:
            readings = readings or READERS[kind](text)
            report_strays(readings, kind, subject, block.where, name in self.declared)
            if kind == "time":
                return values.times(readings.under(None))
            self.conventions.note(name, kind, readings.evidence())
            return readings
        if kind == "vector":
            return self._vectors(text, subject, block)
        if kind == "category" and not names_an_id(name):
            text = self._unify(name, text)
        read = values.strings(text)
        return pd.Categorical(read) if self.declared.get(name) == "category" else read

    def _plain_numbers(self, name: str, kind: str | None, cells: Text) -> Any:
        """The short way for numbers as programs write them, or None."""
        if kind not in (None, "number") or (plain := cast_all(cells, pa.float64())) is None:
            return None
        read = plain.to_numpy(zero_copy_only=False)
        fractions = (read[:64] > np.floor(read[:64])).any()
        if not ((kind or fractions) and self.conventions.known(name, "number") == POINT):
            # Integers mean the same in every convention, but 007 and long ones may be codes.
            if fractions or not np.fmax.reduce(np.abs(read)) < 1e15:
                return None
            if not plain.cast(pa.int64(), safe=False).cast(pa.string()).equals(cells):
                return None
        self.kinds[name] = "number"
        return values.numbers(read)

    def _vectors(self, text: Text, subject: str, block: Block) -> Any:
        parsed = values.parse_vectors(text)
        if isinstance(parsed, int):
            raise ValueError(
                f"{subject} holds vectors such as [0.1, 0.2], but for {block.where(parsed)}. "
                "Correct that cell."
            )
        return values.vectors(parsed)

    def _unify(self, name: str, text: Text) -> Text:
        """Yes beside yes: all take the commonest spelling of the block that first had one."""
        codes, cells = distinct(text)
        if name not in self.spellings and len(cells):
            free = is_free_text(cells[:1000].to_pylist(), len(text) - text.null_count)
            self.spellings[name] = None if free else {}
        known = self.spellings.get(name)
        if known is None or max(len(cells), len(known)) > _MAX_SPELLINGS:
            return text
        labels = cells.to_pylist()
        keys = list(map(category_key([*labels, *known.values()]), labels))
        for code in np.argsort(-np.bincount(codes + 1)[1:], kind="stable"):
            known.setdefault(keys[code], labels[code])
        unified = [known[key] for key in keys]
        if unified == labels:
            return text
        return pc.take(pa.array(unified), pa.array(codes, mask=codes < 0))


def _clean(cells: Text, guarded: bool) -> Text:
    """Trimmed text. Where cells repeat, as categories do, each is looked at once."""
    head = cells[:512]
    if len(cells) < 4096 or len(head.unique()) > len(head) / 4:
        return trim(unguard(cells) if guarded else cells)
    coded = cells.dictionary_encode()
    cleaned = trim(unguard(coded.dictionary) if guarded else coded.dictionary)
    return cells if cleaned.equals(coded.dictionary) else cleaned.take(coded.indices)


def _are_numbered_dates(cells: pa.Array) -> bool:
    """Whether all cells are dates, if 45322 (a spreadsheet's count of days) and 20240131 are."""
    if pa.types.is_integer(cells.type) or pa.types.is_float64(cells.type):
        cells = cells.cast(pa.string())
    if not pa.types.is_string(cells.type) or not matches(text := trim(cells), r"^\d{5}").any():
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
