"""Giving each column of a file its type, once, and reading every block by it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.names import match_columns, positions_of
from nearwise._columns.parsing.guess import READERS, decimal_option, guess, report_strays
from nearwise._columns.parsing.marks import Marks
from nearwise._columns.parsing.numbers import COMMA, cast_all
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
from nearwise._columns.parsing.ticks import LIKE_A_DECIMAL, are_ticked_numbers
from nearwise._io.formulas import unguard
from nearwise._io.reading import values
from nearwise._io.reading.block import Block
from nearwise._io.reading.conventions import Conventions
from nearwise._io.reading.gap_words import GapWords
from nearwise._io.reading.source import Source
from nearwise._utils.messages import warn

TYPES = ("number", "category", "date", "time", "vector", "text", "ignored")
_COMPACT_DATE = r"^\s*(19|20)\d\d[01]\d[0-3]\d(\d{6})?\s*$"
_MAX_SPELLINGS = 10_000  # a column with more is IDs or free text, and stays as it was typed


class Typer:
    """A column's type is guessed in the first block where it has a value, and then kept."""

    def __init__(
        self,
        source: Source,
        types: Mapping[str, str],
        conventions: Conventions,
        keep_na: bool | None,
    ) -> None:
        self.source, self.types, self.conventions = source, types, conventions
        self.gap_words = GapWords(keep_na)
        self.marks: dict[str, Marks] = {}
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
                self.gap_words.follow(self.conventions.kept)
                chosen = positions_of(wanted, block.names)
                named = ((block.names[at], block.columns[at]) for at in chosen)
                dated = (name for name, cells in named if _are_numbered_dates(name, cells))
                self.kinds = dict.fromkeys(dated, "date") | self.declared
            frame = pd.DataFrame(
                self._columns(block, chosen), pd.RangeIndex(done, done + len(block))
            )
            if found_in_file := self.conventions.of_file():
                frame.attrs["conventions"] = found_in_file
            if labels := self.gap_words.found:
                frame.attrs["labels"] = {name: sorted(words) for name, words in labels.items()}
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
        kind = self.kinds.get(name)
        if isinstance(cells.type, pa.FixedShapeTensorType):
            cells = cells.storage
        if not pa.types.is_string(cells.type):
            if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
                cells = cells.cast(pa.string())
            elif _suits(cells.type, kind):
                read = values.native(cells)
                plain = self.source.format in ("workbook", "json") and pa.types.is_floating(
                    cells.type
                )
                return values.numbers(read) if plain else read
            else:
                cells = as_text(_series(cells))
        if (read := self._plain_numbers(name, kind, cells)) is not None:
            return read
        text = _clean(cells, guarded=bool(block.separator))
        subject, readings = f"{self.source.name}, column {name!r}", None
        if kind is None:
            if text.null_count == len(text):
                return np.full(len(text), np.nan)
            kind, readings = self._guess(name, text, subject, block)
            self.kinds[name] = kind
        if kind in READERS:
            readings = readings or READERS[kind](text)
            report_strays(readings, kind, subject, block.where, name in self.declared)
            if kind == "time":
                return values.times(readings.under(None))
            if kind == "number":
                readings = self.marks.setdefault(name, Marks(subject)).checked(
                    readings, block.where
                )
            self.conventions.note(name, kind, readings.evidence())
            return readings
        if kind == "vector":
            return self._vectors(text, subject, block)
        if kind != "ignored":
            text = self.gap_words.restored(name, cells, text, subject, name in self.declared)
        if kind == "category" and not names_an_id(name):
            text = self._unify(name, text)
        read = values.strings(text)
        return pd.Categorical(read) if self.declared.get(name) == "category" else read

    def _guess(
        self, name: str, text: Text, subject: str, block: Block
    ) -> tuple[str, Readings | None]:
        if matches(text.drop_null()[:8], values.VECTOR).all():
            return "vector", None
        if are_ticked_numbers(text):
            decimals, mark = matches(text, LIKE_A_DECIMAL), self.conventions.given["number"]
            doubtful = decimals.sum() == matches(text, r"\D").sum()
            if doubtful and mark is None:
                row = int(decimals.argmax())
                warn(
                    f"{subject}: {text[row].as_py()!r} in {block.where(row)} is taken for two "
                    f"ticked options. If it is a number, add {decimal_option(COMMA)}."
                )
            if not (doubtful and mark == COMMA):
                return "category", None
        return guess(text, subject, name, block.where)

    def _plain_numbers(self, name: str, kind: str | None, cells: Text) -> Any:
        """The short way for numbers as programs write them, or None."""
        if kind not in (None, "number") or (plain := cast_all(cells, pa.float64())) is None:
            return None
        read = plain.to_numpy(zero_copy_only=False)
        fractions = (read[:64] > np.floor(read[:64])).any()
        if not ((kind or fractions) and self.conventions.has_points(name, cells)):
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
