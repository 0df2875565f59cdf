"""Numbers as people type them: 56,000, 1.234,5, $12, 12%, (7), 61 kg, <0.01."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.readings import Readings, read_distinct
from nearwise._columns.parsing.text import Text, matches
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
_NO_STRAYS = np.empty(0, dtype=np.intp)


def read_numbers(text: Text) -> Readings:
    """Trimmed cells as numbers, with a decimal point and with a decimal comma."""
    plain = cast_all(text, pa.float64())
    if plain is not None:
        values = plain.to_numpy(zero_copy_only=False)
        if not pc.match_substring(text, ".").true_count:
            return Readings(text, {POINT: values, COMMA: values}, _NO_STRAYS)
        head = np.abs(values[:256][np.abs(values[:256]) < 1e15])  # no infinity
        if np.any((head > 0) & (head < 1)) or np.any(np.abs(head.round(3) - head) > 1e-9):
            # No point here can be grouping thousands, which spares the patterns below.
            return Readings(text, {POINT: values, COMMA: np.full(len(text), np.nan)}, _NO_STRAYS)
    return read_distinct(text, _parse)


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
        if matches(cells, LIMIT).any():
            cells = pc.replace_substring_regex(cells, LIMIT, "")
        cells = _without_unit(cells)
        scale[matches(cells, r"%\)?$")] = 100
        for pattern, replacement in _TIDYING:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return {mark: _with_mark(cells, mark) / scale for mark in (POINT, COMMA)}


def _without_unit(cells: Text) -> Text:
    """Take off the unit that most cells share. One in another unit stays, and is reported."""
    if matches(cells, r"\d[^\d.,%/:-]").sum() <= len(cells) / 2:
        return cells
    parts = pc.extract_regex(cells, _UNIT)
    if parts.null_count >= len(cells) / 2:
        return cells
    units = pc.replace_substring_regex(pc.struct_field(parts, "unit"), rf"^{_SPACE}", "")
    units = pc.replace_substring_regex(units, r"(\pL\pL)s$", r"\1")  # 1 year, 2 years
    counts = units.drop_null().value_counts()
    usual = counts[int(np.argmax(counts.field("counts")))]
    if usual["counts"].as_py() <= len(cells) / 2:
        return cells
    shared = pc.equal(units, usual["values"]).fill_null(False)
    return pc.if_else(shared, pc.struct_field(parts, "number"), cells)


def _with_mark(cells: Text, mark: str) -> Array:
    group = COMMA if mark == POINT else POINT
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == POINT else ""
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}']\d{{3}})+{lakhs})"
    number = rf"(?i)^[-+]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity)$"
    readable = matches(cells, number)
    values = np.full(len(cells), np.nan)
    if readable.any():
        cells = cells.filter(readable)
        for old, new in ((group, ""), ("'", ""), (mark, POINT)):
            cells = pc.replace_substring(cells, old, new)
        values[readable] = cells.cast(pa.float64()).to_numpy()
    return values
