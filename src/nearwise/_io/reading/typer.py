"""Giving each column of a file its type, once, and reading every block by it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.image_files import named_images
from nearwise._columns.kinds.base import parsed_as
from nearwise._columns.names import column_positions, respelled
from nearwise._columns.parsing.codes import are_codes, names_labels
from nearwise._columns.parsing.column import IMAGE_FOLDER
from nearwise._columns.parsing.convention import UNKNOWN, Convention
from nearwise._columns.parsing.dates import read_dates
from nearwise._columns.parsing.guess import Parser, decimal_option
from nearwise._columns.parsing.numbers import COMMA, cast_all
from nearwise._columns.parsing.readings import Readings
from nearwise._columns.parsing.text import (
    GAP_WORDS,
    PADDING,
    Text,
    as_text,
    matches,
    names_a_date,
    names_an_id,
    trim,
)
from nearwise._columns.parsing.ticks import LIKE_A_DECIMAL, are_ticked_numbers
from nearwise._io.formulas import unguard
from nearwise._io.reading import columnar, values
from nearwise._io.reading.block import Block
from nearwise._io.reading.conventions import Conventions
from nearwise._io.reading.labels import Labels
from nearwise._io.reading.source import Source
from nearwise._utils.blocks import slices
from nearwise._utils.messages import listing, warn

_TYPES = ("number", "category", "date", "time", "vector", "text", "id", "ignored")
_COMPACT_DATE = r"^\s*(19|20)\d\d[01]\d[0-3]\d(\d{6})?\s*$"


class Typer:
    """A column's type is guessed in the first block where it has a value, and then kept.

    The options are those of ``read_table``, and ``others``: a type for each column that has none.
    """

    def __init__(
        self,
        source: Source,
        model: Any = None,
        types: Mapping[str, str] | None = None,
        others: str | None = None,
        columns: Iterable[str] | None = None,
        decimal: str | None = None,
        dayfirst: bool | None = None,
        keep_na: bool | None = None,
    ) -> None:
        self.source, self.keep_na = source, keep_na
        self.types, self.kept = _declared(dict(types or {}), model)
        self.others = "text" if source.format == "images" else others
        self.wanted = [columns] if isinstance(columns, str) else columns
        self.conventions = Conventions(source, decimal, dayfirst)
        self.parsers: dict[int, Parser] = {}  # of the wanted columns, by position
        self.labels: dict[str, Labels] = {}

    def frames(self) -> Iterator[pd.DataFrame]:
        """The file's rows, indexed by their position among all of them."""
        if self.source.format == "array":
            yield from self._array_frames()
            return
        done = 0
        for block in filter(len, self.source.blocks(self.types)):
            if not done:
                self._start(block)
            yield self._frame(block, done)
            done += len(block)
        if not done:
            raise ValueError(f"{self.source.name} has no rows below its header.")

    def _array_frames(self) -> Iterator[pd.DataFrame]:
        """Views of the mapped file, which no block could be."""
        frame = columnar.map_array(self.source.path, self.source.name, self.source.is_copy)
        step = len(frame) if self.source.whole else columnar.BLOCK_CELLS // frame.shape[1]
        chosen: Any = column_positions(self.wanted, list(frame.columns))
        chosen = slice(None) if len(chosen) == frame.shape[1] else chosen
        types = respelled(self.types, list(frame.columns[chosen]))
        for rows in slices(len(frame), step):
            chunk = frame.iloc[rows].iloc[:, chosen].copy(deep=False)
            for name, kind in types.items():
                if _reads_as(kind) in ("text", "id", "category"):
                    text = values.strings(as_text(chunk[name]))
                    chunk[name] = pd.Categorical(text) if kind == "category" else text
            yield chunk

    def _start(self, block: Block) -> None:
        self.types, kept = respelled(self.types, block.names), respelled(self.kept, block.names)
        for at in column_positions(self.wanted, block.names):
            name = block.names[at]
            kind = _reads_as(self.types[name]) if name in self.types else self.others
            kind = kind or ("date" if _are_numbered_dates(name, block.columns[at]) else None)
            subject = f"{self.source.name}, column {name!r}"
            self.parsers[at] = Parser(name, subject, kind, kept.get(name, UNKNOWN))
            allowed: Any = kept[name].labels if name in kept else None
            if self.keep_na is not None:
                allowed = GAP_WORDS if self.keep_na else ()
            self.labels[name] = Labels(self.parsers[at], allowed)

    def _frame(self, block: Block, done: int) -> pd.DataFrame:
        """In its ``attrs`` is what the encoder cannot tell from the values."""
        columns, unreadable = {}, {}
        for at, parser in self.parsers.items():
            columns[parser.name] = self._read(parser, block.columns[at], block)
        # Only now has every column shown what it can of the file's conventions.
        for parser in self.parsers.values():
            if isinstance(readings := columns[parser.name], Readings):
                columns[parser.name] = self._values(parser, readings, block)
                if parser.name in self.types and len(readings.strays):
                    unreadable[parser.name] = (done + readings.strays).tolist()
        frame = pd.DataFrame(columns, pd.RangeIndex(done, done + len(block)))
        numbers = (name for name, kind in self.types.items() if kind == "number")
        notes = {
            "conventions": self.conventions.of_file(),
            "labels": {name: sorted(own.found) for name, own in self.labels.items() if own.found},
            "in_utc": sorted(own.name for own in self.parsers.values() if own.is_in_utc),
            "numbers": list(filter(names_labels, numbers)),
            "unreadable": unreadable,
            IMAGE_FOLDER: named_images(frame) and str(self.source.folder),
        }
        frame = frame.copy(deep=False)  # pandas 2 has cached columns, with their old attrs
        frame.attrs = {key: note for key, note in notes.items() if note}
        return frame

    def _values(self, parser: Parser, readings: Readings, block: Block) -> Any:
        if parser.kind == "time":
            return values.times(readings.under(None))
        read = readings.under(self.conventions.settle(parser, readings, block))
        if parser.kind == "date":
            return values.dates(read, readings.offsets)
        return values.numbers(read)

    def _read(self, parser: Parser, cells: pa.Array, block: Block) -> Any:
        """The column's values, or its readings if the file's conventions are yet to choose."""
        if isinstance(cells.type, pa.FixedShapeTensorType):
            cells = cells.storage
        if pa.types.is_large_string(cells.type) or pa.types.is_string_view(cells.type):
            cells = cells.cast(pa.string())
        elif not pa.types.is_string(cells.type):
            if _suits(cells.type, parser.kind):
                parser.is_in_utc |= getattr(cells.type, "tz", None) == "UTC"
                is_plain = self.source.format in ("workbook", "json") and cells.type == pa.float64()
                return values.numbers(values.native(cells)) if is_plain else values.native(cells)
            cells = as_text(_series(cells))
        if parser.kind == "id":
            text = pc.utf8_trim(unguard(cells) if block.separator else cells, PADDING)
            return values.strings(pc.if_else(pc.equal(text, ""), None, text))
        if _are_counts(parser, cells) and (whole := cast_all(cells, pa.float64())) is not None:
            parser.kind = "number"
            return values.numbers(np.asarray(whole))
        if not (readings := parser.read_plain(cells, block.where)):
            text = _clean(cells, guarded=bool(block.separator))
            if parser.kind is None and text.null_count == len(text):
                return np.full(len(text), np.nan)
            parser.kind = parser.kind or self._list_kind(text, parser.subject, block)
            if not (readings := parser.read(text, block.where)):
                return self._read_text(parser, cells, text, block)
        if parser.kind != "time":
            self.conventions.note(parser.name, str(parser.kind), readings)
        return readings

    def _read_text(self, parser: Parser, cells: Text, text: Text, block: Block) -> Any:
        if parser.kind == "vector":
            return values.parse_vectors(text, parser.subject, block.where)
        if parser.kind != "ignored":
            text = self.labels[parser.name].restored(cells, text)
        if parser.kind == "category" and not names_an_id(parser.name):
            text = self.labels[parser.name].unified(text)
        read = values.strings(text)
        return pd.Categorical(read) if self.types.get(parser.name) == "category" else read

    def _list_kind(self, text: Text, subject: str, block: Block) -> str | None:
        """The kind of cells that hold several numbers: [0.1, 0.2], or the ticked options 2,3."""
        known = text.drop_null()
        if matches(known[:8], values.VECTOR).all():
            return "vector"
        if not are_ticked_numbers(known):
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


def _declared(types: dict[str, str], model: Any) -> tuple[dict[str, str], dict[str, Convention]]:
    """The types that are given or that the model knows, and the conventions of its table."""
    if wrong := [kind for kind in types.values() if parsed_as(kind) not in _TYPES]:
        raise ValueError(f"A column's type is one of {listing(_TYPES, 8)}, not {wrong[0]!r}.")
    if model is None:
        return types, {}
    if not hasattr(model, "encoder_"):
        raise ValueError("model must be fitted, and take raw tables, as MetricClassifier does.")
    own = model.encoder_.column_types
    overridden = respelled(types, list(own))
    labelled = (name for name, kind in own.items() if parsed_as(kind) == "category")
    kept = dict.fromkeys(labelled, UNKNOWN) | model.encoder_.conventions
    return types | {name: kind for name, kind in own.items() if name not in overridden}, kept


def _reads_as(kind: str) -> str:
    """A kind that makes more of its labels than a flag each, as free text does, gets them whole."""
    return "text" if kind != "category" == parsed_as(kind) else parsed_as(kind)


def _series(cells: pa.Array) -> pd.Series:
    """Integers stay exact beside gaps."""
    if isinstance(cells.type, pa.BaseExtensionType):
        return pd.Series(values.native(cells))
    return cells.to_pandas(integer_object_nulls=True)


def _are_counts(parser: Parser, cells: Text) -> bool:
    """Whether numbers are digits alone, which mean the same in every convention."""
    if parser.kind not in (None, "number") or not pc.all(pc.ascii_is_decimal(cells)).as_py():
        return False
    return parser.kind is not None or not are_codes(cells, parser.name)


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
    return not len(read_dates(text).strays)


def _suits(held: pa.DataType, kind: str | None) -> bool:
    """Whether values that the format has typed are of the kind wanted."""
    is_date = pa.types.is_date(held) or pa.types.is_timestamp(held)
    if kind == "number":
        return pa.types.is_primitive(held) and not (is_date or pa.types.is_time(held))
    if kind == "date":
        return bool(is_date)
    if kind == "category" and pa.types.is_dictionary(held):
        return True
    return kind in (None, "ignored") or pa.types.is_nested(held)
