"""Numbers as people type them: 56,000, 1.234,5, $12, 12%, (7), 61 kg, <0.01."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.readings import Readings, read_distinct
from nearwise._columns.parsing.text import PADDING, Text, matches, rewritten
from nearwise._utils.types import Array

POINT, COMMA = ".", ","

# A result beyond what an assay measures, or a capped age: its number is the nearest value known.
LIMIT = r"^(?:=?[<>≤≥⩽⩾＜＞]=?|(?i:(?:less|more|greater) than|under|over|below|above) )\pZ*|\b\+$"
_SPACE = r"[ \x{a0}\x{202f}\x{2009}]"
_MONEY = r"(?:(?:US|R|A|C)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|kr\.?|zł)"
_TIDYING = (
    (r"[−–]", "-"),
    (rf"^([-+(]?){_SPACE}*{_MONEY}{_SPACE}*|{_SPACE}*{_MONEY}(\)?)$", r"\1\2"),
    (rf"{_SPACE}*%(\)?)$", r"\1"),
    (r"^\(([\d.,].*)\)$|^([\d.,]+)-$", r"-\1\2"),  # negatives, as accountants write them
    (rf"^([-+]){_SPACE}+", r"\1"),
    (rf"{_SPACE}|’", "'"),
)
_FULL_WIDTH = "[０-９]"
# With no space before it, a letter may as well be part of a code, as in 2B.
_UNIT = (
    rf"^(?P<number>[-+−]?[\d.,]*\d)(?P<unit>{_SPACE}[\pL°][\pL°/²³]{{0,9}}[23]?"
    r"|[kmµ]?g|[kcm]m|lbs?|m[lLs]|mmHg|min|yrs?|°[CF]?)$"
)


def read_numbers(text: Text) -> Readings:
    """Trimmed cells as numbers, with a decimal point and with a decimal comma."""
    return read_plain_numbers(text) or read_distinct(text, _parse)


def read_plain_numbers(text: Text) -> Readings | None:
    """The short way, if all cells are numbers as programs write them."""
    if (plain := cast_all(text, pa.float64())) is None:
        return None
    points = plain.to_numpy(zero_copy_only=False)
    head = np.abs(points[:256][np.abs(points[:256]) < 1e15])  # no infinity
    # The likes of 0.5 and 1.2345 show that no point here is grouping thousands.
    are_decimals = ((head > 0) & (head < 1)) | (np.abs(head.round(3) - head) > 1e-9)
    if are_decimals.any() and pc.match_substring(text[:256], ".").true_count:
        return Readings(text, {POINT: points, COMMA: np.full(len(text), np.nan)})
    dots = np.asarray(pc.find_substring(text, "."))
    if not (dots >= 0).any():
        return Readings(text, {POINT: points, COMMA: points})
    has_three = np.asarray(pc.binary_length(text)) - dots == 4
    may_group = has_three & (np.abs(points) >= 1) & (np.abs(points) < 1000)
    commas = np.select([dots < 0, may_group], [points, np.round(1000 * points)], np.nan)
    return Readings(text, {POINT: points, COMMA: commas})


def captured(cells: Text, pattern: str, *groups: str) -> list[Array]:
    """The numbers in these groups of a pattern: NaN where it does not match, 0 for an empty one."""
    parts = pc.extract_regex(cells, pattern)
    digits = (pc.utf8_lpad(pc.struct_field(parts, group), 1, "0") for group in groups)
    return [np.asarray(pc.replace_substring(own, ",", ".").cast(pa.float64())) for own in digits]


def cast_all(text: Text, kind: pa.DataType) -> pa.Array | None:
    """The cells as this type, if Arrow reads them all."""
    try:
        text[:16].cast(kind)  # Arrow is slow to fail on many cells
        return text.cast(kind)
    except pa.ArrowInvalid:
        return None


def _parse(cells: Text) -> dict[str, Array]:
    scale = np.ones(len(cells))
    if matches(cells, r"[^\d.,]").any():
        if matches(cells, _FULL_WIDTH).any():
            cells = pc.if_else(matches(cells, _FULL_WIDTH), pc.utf8_normalize(cells, "NFKC"), cells)
        cells = _without_unit(pc.replace_substring_regex(cells, LIMIT, ""))
        scale[matches(cells, r"%\)?$")] = 100
        cells = rewritten(cells, _TIDYING)
    return {mark: _with_mark(cells, mark) / scale for mark in (POINT, COMMA)}


def _without_unit(cells: Text) -> Text:
    """Take off the unit that most cells share. One in another unit stays, and is reported."""
    parts = pc.extract_regex(cells, _UNIT)
    if parts.null_count >= len(cells) / 2:
        return cells
    units = singular(pc.utf8_ltrim(pc.struct_field(parts, "unit"), PADDING))
    shared = pc.equal(units, Counter(units.drop_null().to_pylist()).most_common(1)[0][0])
    if shared.true_count <= len(cells) / 2:
        return cells
    return pc.if_else(shared.fill_null(False), pc.struct_field(parts, "number"), cells)


def singular(units: Text) -> Text:
    """So that 1 year and 2 years are in one unit."""
    return pc.replace_substring_regex(units, r"(\pL\pL)s$", r"\1")


def _with_mark(cells: Text, mark: str) -> Array:
    group = COMMA if mark == POINT else POINT
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == POINT else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}']\d{{3}})+{lakhs})"
    number = rf"(?i)^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    cells = pc.if_else(matches(cells, number), cells, None)
    for old, new in ((group, ""), ("'", ""), (mark, POINT)):
        cells = pc.replace_substring(cells, old, new)
    return np.asarray(cells.cast(pa.float64()))
