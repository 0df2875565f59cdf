"""A table as fields of plain text, in which case, accents and punctuation no longer differ."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from anyascii import anyascii
from scipy import sparse

from nearwise._columns.inputs import as_table, chosen_columns
from nearwise._columns.names import match_columns
from nearwise._columns.parsing import dates
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.guess import READERS
from nearwise._columns.parsing.text import (
    Text,
    as_text,
    distinct,
    matches,
    names_an_id,
    spell,
    trim,
)
from nearwise._utils.messages import listing, progress
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Table
from nearwise._utils.words import name_words

MOST_FIELDS = 100
MOST_CHARACTERS = 2000  # of a cell, the rest is not compared
_SURVEYED = 300
_READABLE = 0.8  # of a column's cells, for it to hold numbers or dates
_PHONE = re.compile(r"phone|\b(tel|mobile|cell|fax|telefon\w*|телефон)\d*\b")
# What is typed where nothing is known, as it reads once it is tidied.
_PLACEHOLDERS = "|".join(
    [
        r"none|unknown|unk|missing|null|nil|n-a|tbd|tba|x{3,}",
        r"(un|not )(known|given|listed|specified)",
        r"not (available|applicable|provided)|no (name|address|e-?mail|phone|fixed abode)",
        r"(no|none|noemail|unknown|test)-(no|none|noemail|unknown|test|email|example)-(com|org)",
        r"(0001|1753|1800|1900|1970)-01-01|1899-12-3[01]|(2999|9999)-12-31|0?123-?45-?67890?",
        *(f"({digit}[ -]?){{{5 if digit in '09' else 7},}}" for digit in "0123456789"),
    ]
)
_TIDYING = (
    (r"['’`]", ""),
    (r"(\d)\.0+(\s|$)", r"\1\2"),
    (r"([\pL\pN])\+", r"\1 plus "),  # S9+ is not S9
    (r"[^\pL\pN\pM\s]+", "-"),
    (r"[\s-]*\s[\s-]*", " "),
    (rf"^[ -]*({_PLACEHOLDERS})[ -]*$|^[ -]|[ -]$", ""),
)


@stored("record field")
@dataclass(frozen=True)
class Field:
    """One column. Its texts hold only letters, digits, spaces, and "-" for any punctuation."""

    name: Annotated[str, "name"]
    kind: Annotated[str, "kind"]  # "text", "number" or "date"
    convention: Annotated[str | None, "convention"]  # a decimal mark, a date's order, or "phone"
    last_year: Annotated[int | None, "last_year"]  # that a year of two digits stands for
    texts: Annotated[Array, "texts: array[values]"]  # a gap is ""
    numbers: Annotated[Array, "numbers: float[values]"]  # NaN where a text is no number or date
    codes: Annotated[Array, "codes: int[_]"]  # each row's position among the values

    @property
    def spread(self) -> float:
        """The numbers' median deviation, and 0 for text."""
        known = self.numbers[self.codes]
        known = known[np.isfinite(known)]
        return float(np.median(np.abs(known - np.median(known))) or 1.0) if len(known) else 0.0

    def take(self, rows: Array) -> Self:
        """These rows, and only their values."""
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        return replace(self, texts=self.texts[kept], numbers=self.numbers[kept], codes=codes)

    def followed_by(self, other: Self) -> Self:
        """These rows, and then the other's."""
        texts, numbers = np.append(self.texts, other.texts), np.append(self.numbers, other.numbers)
        return self._holding(texts, numbers, np.append(self.codes, len(self.texts) + other.codes))

    def read(self, cells: pd.Series) -> Self:
        """Other cells, read as this column's were."""
        codes, text = distinct(_trimmed(cells))
        text, numbers = self._normalized(text), np.full(len(text), np.nan)
        convention, last_year = self.convention, self.last_year
        if self.kind != "text" and len(text):
            readings = READERS[self.kind](text)
            # Typing errors give false evidence, so the convention that reads most cells is taken.
            counts = {name: np.isfinite(read).sum() for name, read in readings.values.items()}
            if len(set(counts.values())) > 1:
                convention = max(counts, key=counts.__getitem__)
            numbers = readings.under(convention)
            short = readings.each(dates.has_two_digit_year, False) & np.isfinite(numbers)
            if self.kind == "date" and short.any():
                years = dates.years_of(numbers[short])
                last_year = last_year or dates.settle_century(years, self.name)[0]
                numbers = np.where(short, dates.up_to_year(numbers, last_year), numbers)
            numbers = numbers / (dates.DAY if self.kind == "date" else 1)
            numbers = np.where(np.abs(numbers) < 1e15, numbers, np.nan)
            text = _respelled(text, numbers, self.kind)
        texts = np.append(self._plain(text).to_numpy(zero_copy_only=False), "")
        field = self._holding(texts, np.append(numbers, np.nan), codes)
        return replace(field, convention=convention, last_year=last_year)

    def _normalized(self, text: Text) -> Text:
        return _national_numbers(_in_latin(text)) if self.convention == "phone" else _in_latin(text)

    @staticmethod
    def _plain(text: Text) -> Text:
        text = pc.utf8_lower(pc.utf8_slice_codeunits(text, 0, MOST_CHARACTERS))
        is_ascii = not pc.string_is_ascii(text).false_count
        for pattern, replacement in _TIDYING:
            if is_ascii:  # Unicode's classes take longer to compile than a small table to read
                pattern = pattern.replace(r"\pL\pN", "a-z0-9").replace(r"\pM", "")
            text = pc.replace_substring_regex(text, pattern, replacement)
        return text

    def _holding(self, texts: Array, numbers: Array, codes: Array) -> Self:
        """With each value once."""
        merged = distinct(pa.array(texts, pa.large_string()))[0].astype(np.int64)
        merged = pd.factorize(2 * merged + (numbers < 0))[0].astype(np.int32)
        first = np.unique(merged, return_index=True)[1]
        return replace(self, texts=texts[first], numbers=numbers[first], codes=merged[codes])


def read_fields(X: Table, ignore: Any, source: Array, n_jobs: int | None) -> list[Field]:
    """The columns that can be compared. ``source`` is each row's table."""
    frame = as_frame(X)
    names = list(frame.columns)
    left_out = chosen_columns("ignore", ignore, names, as_table(X)[0])
    used = [name for at, name in enumerate(names) if at not in left_out]
    if len(used) > MOST_FIELDS:
        raise ValueError(
            f"The table has {len(used):,} columns, and matching compares at most {MOST_FIELDS}. "
            "Ignore those that do not say who or what a row is."
        )
    used, fields = [name for name in used if not holds_vectors(frame[name])], []

    def read(cells: pd.Series) -> Field:
        blank = Field(str(cells.name), *_kind(cells), None, *np.empty((3, 0)))
        return _read_each_source(blank, cells, source)

    for field in run_threads(read, [frame[name] for name in used], n_jobs):
        if reason := _useless(field, source):
            progress(f"Column {field.name!r} is ignored: {reason}.")
        else:
            fields.append(field)
    if not fields:
        raise ValueError(
            f"Nothing tells the rows apart. No column can be compared: {listing(names)} hold only "
            "IDs, gaps or one value, or are ignored."
        )
    return fields


def read_like(
    frame: pd.DataFrame, fields: list[Field], names: list[str], by_name: bool, source: Array
) -> list[Field]:
    """Another table's fields. ``names`` are all the columns of the table that gave ``fields``."""
    if not by_name:
        if frame.shape[1] != len(names):
            raise ValueError(
                f"X has {frame.shape[1]} features, but RecordMatcher is expecting {len(names)} "
                "features as input."
            )
        frame = frame.set_axis(names, axis=1)
    found = match_columns([field.name for field in fields], list(frame.columns))
    if absent := [field.name for field in fields if field.name not in found]:
        raise ValueError(f"The table lacks the column {listing(absent)}, which the model needs.")
    return [_read_each_source(field, frame.iloc[:, found[field.name]], source) for field in fields]


def as_frame(X: Table) -> pd.DataFrame:
    """A frame whose columns have text for names."""
    table, given = as_table(X)
    if sparse.issparse(table):
        raise ValueError(
            "Matching compares the cells as they were typed, so it takes no sparse matrix. Give it "
            "the text, or use PairClassifier."
        )
    frame = pd.DataFrame(table)
    return frame.set_axis(given or [f"x{at}" for at in range(frame.shape[1])], axis=1)


def _read_each_source(like: Field, cells: pd.Series, source: Array) -> Field:
    """Each table may write its dates and decimals in its own way."""
    if not source.any():
        return like.read(cells)
    every = first = like.read(cells[source == 0])
    for side in range(1, source.max() + 1):
        every = every.followed_by(first.read(cells[source == side]))
    return replace(every, codes=every.codes[np.argsort(np.argsort(source, kind="stable"))])


def _trimmed(cells: pd.Series) -> Text:
    if pd.api.types.infer_dtype(cells) != "string":
        return trim(as_text(cells))
    return trim(pa.array(cells.to_numpy(object), pa.string(), from_pandas=True))


def _kind(cells: pd.Series) -> tuple[str, str | None]:
    known = cells.dropna()
    text = _in_latin(_trimmed(known.iloc[:: len(known) // _SURVEYED + 1]).drop_null())
    found, best = "text", _READABLE * len(text)
    is_dialled = matches(text, r"^\+\d{1,3}[ (-]*\d{2}").any()
    is_dialled |= bool(_PHONE.search(name_words(cells.name)))
    if is_dialled and matches(text, r"^\W*(\d[\s()./-]*){7}").sum() > len(text) / 2:
        return "text", "phone"
    digits = matches(text, r"\d").sum()  # spares the readers a column of names
    for kind in ("number", "date"):
        if digits > best and (count := np.isfinite(READERS[kind](text).under(None)).sum()) > best:
            found, best = kind, count
    return found, None


def _in_latin(text: Text) -> Text:
    """Letters and digits of any script in ASCII. Chinese characters stay: many sound alike."""
    foreign = pc.invert(pc.string_is_ascii(text))
    cells = [unicodedata.normalize("NFKC", cell) for cell in text.filter(foreign).to_pylist()]
    table = {
        ord(sign): anyascii(sign)
        for sign in set("".join(cells))
        if unicodedata.category(sign)[0] in "LMN" and "CJK" not in unicodedata.name(sign, "")
    }
    latin = pa.array([cell.translate(table) for cell in cells], text.type)
    return pc.replace_with_mask(text, foreign, latin) if cells else text


def _national_numbers(text: Text) -> Text:
    """Telephone numbers without country code, trunk prefix or extension."""
    from phonenumbers import COUNTRY_CODE_TO_REGION_CODE

    countries = "|".join(map(str, COUNTRY_CODE_TO_REGION_CODE))
    text = pc.replace_substring_regex(text, r"(?i)(\.0|(x|ext\.?|#) ?\d+)$|[^\d+]", "")
    text = pc.replace_substring_regex(text, rf"^((\+|00)({countries}))?0*", "")
    return pc.utf8_slice_codeunits(text, -10)  # so that North America's 1 and Russia's 8 go too


def _respelled(text: Text, numbers: Array, kind: str) -> Text:
    """One spelling for each number or date. What cannot be read stays as it was typed."""
    chosen = np.isfinite(numbers)
    if kind == "date":
        moments = np.round(numbers[chosen] * 86_400).astype("datetime64[s]").astype(str)
        spelled = [moment.removesuffix("T00:00:00").replace("T", " ") for moment in moments]
    else:
        chosen &= ~matches(text, r"^\d+$")
        spelled = [spell(round(number, 9)) for number in numbers[chosen].tolist()]
    return pc.replace_with_mask(text, pa.array(chosen), pa.array(spelled, text.type))


def _useless(field: Field, source: Array) -> str:
    """Why a column would only mislead, if it would."""
    filled = (field.texts != "")[field.codes]
    if not filled.any():
        return "it is empty"
    if len(source) < 10 or not filled.all():
        return ""
    sides = [field.codes[source == side] for side in np.unique(source)]
    if field.kind == "number" and all((np.diff(field.numbers[own]) == 1).all() for own in sides):
        return "it only counts the rows"
    if names_an_id(field.name) and np.bincount(field.codes).max() == 1:
        return "it is an ID, and no two rows share one"
    if not any(map(np.ptp, sides)):
        return "it holds one value" + " in each table" * (len(sides) > 1)
    return ""
