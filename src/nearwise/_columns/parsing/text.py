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
# The label of a survey's code that stands for no value.
NO_ANSWER = (
    r"(?i)refus|declin|n.?t know|no (answer|response|opinion|data)|missing|unknown|inapplicable|"
    r"not (appl|ask|answer|ascert|stat|record|avail|in univ|sure)|skip|prefer not|\b(dk|n/?a|niu)\b"
)
PADDING = " \t\r\n\u00a0\u202f\u2009\u3000\u200b\ufeff"
MAX_LEVELS = 128  # more are too many for a flag each
SEQUENCES = (list, tuple, set, np.ndarray)
_FEW_LABELS = 10
# Yes and no as people, programs and the spreadsheets of other languages write them.
_FLAG_PAIRS = """1/0 true/false yes/no y/n t/f on/off present/absent positive/negative pos/neg
checked/unchecked ja/nein ja/nee oui/non si/no sí/no sim/não wahr/falsch vrai/faux verdadero/falso
vero/falso waar/onwaar verdadeiro/falso да/нет истина/ложь 是/否"""
_PAIRS = [pair.split("/") for pair in _FLAG_PAIRS.split()]
FLAGS = {word: digit for pair in _PAIRS for word, digit in zip(pair, "10", strict=True)}
_TRUTH = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_INITIALS = {"y", "n", "m", "f", "w", "t", "u", "no", "ja", "si", "ok"}
_DOTTED = re.compile(r"\d{3}\.(\d\d+|[1-9])")
_CLOCK = re.compile(r"([0-9]{1,2}):([0-9]{2})(:00)?")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|mrn|identifier)$|^id[\W_]|^(unnamed: 0|index|rownames)$)"
    r"|[a-z]I[Dd]$"
)
_DIAGNOSIS_NAME = re.compile(
    r"(?i)(^|[\W_])icd[\W_]?(9|10|11|o)?(cm)?[\W_]?(codes?|\d\d?)?$|^proc(edure)?[\W_]?\d\d?$|"
    r"^((primary|principal|main|secondary|admit[a-z]*|discharge)[\W_]?)?(dx|diag|diagnos[ie]s)"
    r"[\W_]?(codes?|\d\d?)?$"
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


def rewritten(text: Text, rules: Iterable[tuple[str, str]]) -> Text:
    """The cells after each pattern in turn has been replaced."""
    for pattern, replacement in rules:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def spell(value: Any) -> str:
    """A value of any type as a person would type it, so 1.0 is "1"."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.time) and not (value.second or value.microsecond or value.tzinfo):
        return value.isoformat("minutes")
    if hasattr(value, "hour") and hasattr(value, "year"):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, SEQUENCES) and all(isinstance(item, str) for item in value):  # tags
        return "; ".join(sorted(value) if isinstance(value, set) else value)
    return str(value)


def spelled(column: pd.Series) -> tuple[Array, list[str]]:
    """Each cell's position among the column's distinct values, -1 for a gap, and their text."""
    # Arrow cannot factorize many of its types, such as UUIDs, structs and small decimals.
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "Uiu":
        column = pd.Series(pa.array(column).to_pylist(), dtype=object)
    # Lists cannot be hashed, and one instant in two zones would be one value.
    if column.dtype == object and isinstance(first_cell(column), (*SEQUENCES, datetime.datetime)):
        column = column.map(spell, na_action="ignore")
    codes, values = pd.factorize(column)
    values = values[: codes.max(initial=-1) + 1]  # pandas 2.2 lists the gap of an Arrow null column
    return codes, [spell(value).strip(PADDING) for value in values.tolist()]


def first_cell(column: pd.Series) -> Any:
    """The first that is neither a gap nor an empty list. Failing that, the last."""
    cell = None
    for cell in column:
        if len(cell) if isinstance(cell, SEQUENCES) else not pd.isna(cell):
            break
    return cell


def as_text(column: pd.Series) -> Text:
    """A column of any type as text."""
    if isinstance(column.dtype, pd.StringDtype):
        cells = pa.table({"": column})[0].combine_chunks()
        return pc.utf8_trim(cells.cast(pa.string()), PADDING)
    codes, labels = spelled(column)
    return pa.array(labels, pa.string()).take(pa.array(codes, mask=codes < 0))


def fold(label: str) -> str:
    """What spellings of one category or column name share, whatever their case and spacing."""
    folded = " ".join(unicodedata.normalize("NFKC", label).strip(PADDING).casefold().split())
    if folded.endswith(".") and folded[-2:-1].isalpha():
        return folded[:-1]
    return folded[:-2] if folded.endswith(".0") and folded[:-2].lstrip("-").isdigit() else folded


def commonest_spellings(labels: list[str], counts: Array, name: str) -> list[str]:
    """For each of a column's labels, the commonest one of its category."""
    key, first = _category_key(labels, name), dict[str, str]()
    keys = list(map(key, labels))
    for _, label, own in sorted(zip((-counts).tolist(), labels, keys, strict=True)):
        first.setdefault(own, label)
    return [first[own] for own in keys]


def _category_key(labels: list[str], name: str) -> Callable[[str], str]:
    """What makes two labels one category: :func:`fold`, with exceptions.

    Case tells genotypes apart (AA and Aa), a zero tells codes apart (428 and 428.0), and True is 1.
    """
    if are_image_names(labels):  # a.jpg and A.JPG may be two files
        return str
    if all(len(label) <= 2 and label.isalpha() for label in labels):
        return fold if {label.lower() for label in labels} <= _INITIALS else str
    if are_flags(labels):
        return lambda label: FLAGS.get(fold(label), label)
    is_dotted = names_a_diagnosis(name) or any(map(_DOTTED.fullmatch, labels))
    return (lambda label: fold(label + "#" * label.endswith(".0"))) if is_dotted else fold


def are_flags(labels: list[str]) -> bool:
    """Whether all are words for yes or no. Neither M and F nor T, F and N are."""
    if len(labels) > len(FLAGS) or not (words := set(map(fold, labels))) <= FLAGS.keys():
        return False
    paired = {word for pair in _PAIRS if words.issuperset(pair) for word in pair}
    return bool(paired) and all(word in paired or word in _TRUTH for word in words)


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
    varied = len(labels) > min(MAX_LEVELS, max(_FEW_LABELS, n_cells / 2))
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


def names_a_diagnosis(name: str) -> bool:
    """Whether a column's name says that it holds codes of diagnoses, as dx1 and icd9 do."""
    return _DIAGNOSIS_NAME.search(name) is not None


def names_a_date(name: str) -> bool:
    """Whether a column's name says that it holds dates. That of an amount "to date" does not."""
    return _DATE_NAME.search(name) is not None and not re.search(r"(?i)to[\W_]?date", name)


def text_of(column: pd.Series) -> Array:
    """Cells as they would be typed, and None for a gap."""
    codes, labels = spelled(column)
    return np.array([*(label or None for label in labels), None], dtype=object)[codes]
