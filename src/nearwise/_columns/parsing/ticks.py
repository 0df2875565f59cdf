"""Telling sets of options or codes (2,3, "bus; train", I10|E11.9) from numbers and labels."""

import re
from collections import Counter, defaultdict

from nearwise._columns.parsing.text import PADDING, Text, fold, matches

MAX_OPTIONS = 64  # that each get a flag
LIKE_A_DECIMAL = r"^\d+,\d+$"
NUMBER_MARKS = ",;|."  # a spreadsheet with decimal commas stores 2,3 as 2.3
_CODE = r"[a-z]{0,4}\d[\w.-]{1,9}"
_NUMBERED = r"^\d\d?( ?[,;|] ?\d\d?)*$"


def options_in(label: str, marks: str) -> list[str]:
    """The options of one cell, which any of the marks separate."""
    padding = PADDING + "[]{}'\"" * (label[:1] + label[-1:] in ("[]", "{}"))  # as Python and SQL do
    parts = (part.strip(padding) for part in re.split(f"[{re.escape(marks)}]", label))
    return [part for part in parts if part]


def separators_of(labels: list[str]) -> str | None:
    """The marks between the options, if these distinct cells are the same options in many mixes."""
    labels = labels[:: len(labels) // 1000 + 1]
    numbered, whole = all(re.match(_NUMBERED, label) for label in labels), "".join(labels)
    marks = NUMBER_MARKS if numbered else next((m for m in ";|,\n/+ " if m in whole), "")
    if not marks or len(whole) > 500 * len(labels):
        return None
    cells = _split(labels, marks)
    counts = Counter(option for cell in cells for option in cell)
    mixes = [cell for cell in cells if cell[1:]]
    n_repeating = sum(len({*cell}) < len(cell) for cell in mixes)
    if numbered:
        return marks if mixes and len(counts) <= MAX_OPTIONS and not n_repeating else None
    if len(mixes) < 3 or n_repeating > len(mixes) / 5:
        return None
    code = "(?=[a-z])" * (marks in "/+") + _CODE  # 120/80 is no list
    n_codes = sum(count for option, count in counts.items() if re.fullmatch(code, option))
    if n_codes < 0.9 * counts.total():  # among words, spaces and commas may as well be prose
        is_prose = marks in "/+ " or (marks in ",\n" and len(counts) > MAX_OPTIONS)
        if is_prose or any(option.isdecimal() for option in counts):
            return None
    # The parts of "Paris, Texas" and of the postcode "SW1A 1AA" keep their places.
    places = defaultdict(set)
    for cell in cells:
        for at, option in enumerate(cell):
            places[option].add((at == 0, at == len(cell) - 1))
    n_free = sum(len(places[option]) > 1 for cell in mixes for option in cell)
    is_ragged = n_codes >= 0.9 * counts.total() and len({len(cell) for cell in cells}) > 2
    return marks if n_free > sum(map(len, mixes)) / (10 if is_ragged else 2) else None


def are_ticked_numbers(text: Text) -> bool:
    """Whether trimmed cells such as 2,3 are numbered options, and not numbers."""
    known = text.drop_null()
    if not matches(known[:200], _NUMBERED).all() or not (several := matches(known, "[,;|]")).any():
        return False
    labels = known.unique().to_pylist()
    if separators_of(labels) != NUMBER_MARKS:
        return False
    if not matches(known, LIKE_A_DECIMAL)[several].all():  # 1,2,3 is no number, but may be a slip
        return bool(several.sum() > max(1, len(known) / 100))
    cells = [[int(option) for option in cell] for cell in _split(labels, ",")]
    pairs, alone = [c for c in cells if len(c) == 2], {c[0] for c in cells if len(c) == 1}
    options = alone.union(*pairs)
    return (
        len(known) > len(labels) > len(pairs)
        and not any(re.search(r"(^|,)0", label) for label in labels if "," in label)
        and len(options) > 0.7 * max(options)
        and {second for _, second in pairs} != {5}  # halves
        and (options == alone or all(first < second for first, second in pairs))
    )


def _split(labels: list[str], marks: str) -> list[list[str]]:
    return [options_in(fold(label), marks) for label in labels]
