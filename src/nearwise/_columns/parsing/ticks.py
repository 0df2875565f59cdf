"""Telling the options that someone ticked, 2,3 or "bus; train", from numbers and from labels."""

import re
from collections.abc import Iterable

from nearwise._columns.parsing.text import PADDING, Text, fold, matches

MAX_OPTIONS = 64
LIKE_A_DECIMAL = r"^\d+,\d+$"
NUMBER_MARKS = ",;|."  # a spreadsheet with decimal commas stores 2,3 as 2.3
_NUMBERED = r"^\d\d?( ?[,;|] ?\d\d?)*$"


def options_in(label: str, marks: str) -> list[str]:
    """The options of one cell, which any of the marks separate."""
    parts = (part.strip(PADDING) for part in re.split(f"[{re.escape(marks)}]", label))
    return [part for part in parts if part]


def separators_of(labels: list[str]) -> str | None:
    """The marks between the options, if these distinct cells are a few options in several mixes."""
    numbered = all(re.match(_NUMBERED, label) for label in labels)
    marks = NUMBER_MARKS if numbered else next((m for m in ";|," if m in "".join(labels)), "")
    if not marks or len(_every(cells := _split(labels[:500], marks))) > MAX_OPTIONS:
        return None
    cells += _split(labels[500:], marks)
    options, mixes = _every(cells), [cell for cell in cells if len(cell) > 1]
    if not mixes or len(options) > MAX_OPTIONS or any(len({*c}) < len(c) for c in mixes):
        return None
    if numbered:
        return marks
    # The parts of "Paris, Texas" neither stand alone nor change places.
    free = _every(c for c in cells if len(c) == 1) | (
        {c[0] for c in mixes} & {c[-1] for c in mixes}
    )
    worded = not any(option.isdecimal() for option in options)
    return (
        marks
        if worded and len(mixes) > 2 and len(free & _every(mixes)) > len(options) / 2
        else None
    )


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


def _every(cells: Iterable[list[str]]) -> set[str]:
    return {option for cell in cells for option in cell}
