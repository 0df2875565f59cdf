"""Cells as text: what counts as a gap, and when two spellings are one category."""

import datetime
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._utils.types import Array

Text: TypeAlias = Any  # an Arrow array of strings, null where a cell is empty

_GAP_WORDS = ("na", "n/a", "n.a.", "nan", "null", "<na>", "#n/a", "#na", "\\n", "?", "")
GAPS = frozenset({*_GAP_WORDS, *map(str.upper, _GAP_WORDS), "NaN", "N/a", "Null", "NaT"})
GAP_WORDS = frozenset(filter(str.isalpha, GAPS))  # those that may be a name or a code
_GAP_SET = pa.array(sorted(GAPS))
# Among words these may be categories ("none", "+" and "-"). Among numbers or dates they are not.
BLANK_PATTERN = r"(?i)^([-–—.*_?]+|none|nil|missing|unknown|na|n\.?[ad]\.?|#[a-z/0]+[!?])$"
PADDING = " \t\r\n\u00a0\u202f\u2009\u3000\u200b\ufeff"
_FEW_LABELS, _MANY_LABELS = 10, 128
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INITIALS = {"y", "n", "m", "f", "w", "t", "u", "no", "ja", "si", "ok"}
_CLOCK = re.compile(r"([0-9]{1,2}):([0-9]{2})(:00)?")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|mrn|identifier)$|^id[\W_]|^(unnamed: 0|index|rownames)$)"
    r"|[a-z]I[Dd]$"
)
IMAGE_NAME = re.compile(r"(?i)\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[bgpn]m|avif|hei[cf])$")
_DATE_NAME = re.compile(
    r"(?i:(^|[\W_])(date|dob|birthday|fecha)($|[\W_])|datum$)|[a-z]Date$|^[Dd]ate[A-Z]"
)


def trim(text: Text) -> Text:
    """Cells without their padding, and null where they spell a gap."""
    text = pc.utf8_trim(text, PADDING)
    gaps = pc.is_in(text, _GAP_SET)
    return pc.if_else(gaps, pa.scalar(None, text.type), text) if gaps.true_count else text


def distinct(text: Text) -> tuple[Array, Text]:
    """Each cell's position among the distinct cells, -1 where null, and those cells."""
    encoded = text.dictionary_encode()
    return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary


def matches(text: Text, pattern: str) -> Array:
    """Which cells hold the pattern."""
    found = pc.match_substring_regex(text, pattern).fill_null(False)
    return found.to_numpy(zero_copy_only=False)


def spell(value: Any) -> str:
    """A value of any type as a person would type it, so 1.0 is "1"."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.time) and not (value.second or value.microsecond or value.tzinfo):
        return value.isoformat("minutes")
    if hasattr(value, "hour") and hasattr(value, "year"):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def plain_label(cell: Any) -> str | None:
    """The label of a cell of text or a whole number, unless it could be a gap."""
    if not isinstance(cell, str | int | np.integer | np.bool_) or isinstance(cell, np.timedelta64):
        return None
    label = str(cell).strip(PADDING)
    return None if label in GAPS else label


def spelled(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's position among the column's distinct values, -1 for a gap, and their text."""
    if isinstance(column.dtype, pd.ArrowDtype) and not _can_factorize(column.dtype.pyarrow_dtype):
        column = pd.Series(pa.array(column).to_pylist(), dtype=object)
    codes, values = pd.factorize(column)
    values = values[: codes.max(initial=-1) + 1]  # pandas 2.2 lists the gap of an Arrow null column
    return codes, [spell(value).strip(PADDING) for value in values.tolist()]


def _can_factorize(kind: pa.DataType) -> bool:
    """Arrow cannot for many of its types, such as UUIDs, structs and small decimals."""
    return bool(
        pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_integer(kind)
    )


def as_text(column: pd.Series) -> Text:
    """A column of any type as text."""
    if len(column) == 1 and isinstance(cell := column.iloc[0], str):  # as a server asks
        return pa.array([spell(cell).strip(PADDING)], pa.string())
    codes, labels = spelled(column)
    return pa.array(labels, pa.string()).take(pa.array(codes, mask=codes < 0))


def fold(label: str) -> str:
    """What spellings of one category or column name share, whatever their case and spacing."""
    folded = " ".join(unicodedata.normalize("NFKC", label).strip(PADDING).casefold().split())
    if folded.endswith(".") and folded[-2:-1].isalpha():
        return folded[:-1]
    return folded[:-2] if folded.endswith(".0") and folded[:-2].lstrip("-").isdigit() else folded


def category_key(labels: Iterable[str]) -> Callable[[str], str]:
    """:func:`fold`, unless case tells these labels apart, as in a and A, or genotypes AA and Aa."""
    labels = list(labels)
    if are_image_names(labels):  # a.jpg and A.JPG may be two files
        return str
    short = all(len(label) <= 2 and label.isalpha() for label in labels)
    return str if short and not {label.lower() for label in labels} <= _INITIALS else fold


def are_image_names(labels: list[str]) -> bool:
    """Whether most of a column's distinct cells end as an image's name does."""
    sample = labels[:: len(labels) // 50 + 1]
    return 2 * sum(bool(IMAGE_NAME.search(label)) for label in sample) > len(sample)


def meant_as_labels(labels: Iterable[str], name: str) -> set[str]:
    """The words for a gap that look like a column's other labels, as NA does beside EU and AS."""
    others = [label for label in labels if label not in GAPS]

    def share(pattern: str) -> float:
        return sum(bool(re.fullmatch(pattern, label)) for label in others) / max(1, len(others))

    if share(r"(?i)[acgt]+|[ivx]+|yes|no|ok") == 1:  # genotypes, stages and answers
        return set()
    fitting = {
        "NA": share(r"[A-Z]{2}|(?i:emea|apac|latam|europe|asia)") >= 0.5,
        "na": share("[a-z]{2}") >= 0.5,
        "NAN": share("[A-Z]{3}") >= 0.5,
        "Null": "name" in name.lower() and share("[A-Z][a-z].*") >= 0.5,
    }
    return {word for word, fits in fitting.items() if fits}


def is_free_text(labels: list[str], n_cells: int) -> bool:
    """Whether the distinct cells of a column are what people wrote, not what they chose from."""
    words = np.array([label.count(" ") + 1 + len(label) // 20 for label in labels])
    varied = len(labels) > min(_MANY_LABELS, max(_FEW_LABELS, n_cells / 2))
    return bool(len(labels)) and bool(words.mean() > (1.5 if varied else 3))


def meaning(label: str) -> float | str:
    """A looser key than :func:`fold`: other programs turn 007 into 7, and TRUE into 1."""
    folded = fold(label)
    if clock := _CLOCK.fullmatch(folded):
        return f"{int(clock[1])}:{clock[2]}"
    try:
        return _TRUTH[folded] if folded in _TRUTH else float(folded.replace(",", "."))
    except ValueError:
        return folded


def names_an_id(name: str) -> bool:
    """Whether a column's name says that it identifies rows."""
    return _ID_NAME.search(name) is not None


def names_a_date(name: str) -> bool:
    """Whether a column's name says that it holds dates. That of an amount "to date" does not."""
    return _DATE_NAME.search(name) is not None and not re.search(r"(?i)to[\W_]?date", name)


def text_of(column: pd.Series) -> Array:
    """Cells as they would be typed, and None for a gap."""
    codes, labels = spelled(column)
    return np.array([*(label or None for label in labels), None], dtype=object)[codes]
