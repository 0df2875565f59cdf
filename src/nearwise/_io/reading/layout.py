"""Finding the table among what people put around it: titles, units, totals and notes."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.text import GAPS, PADDING, Text, spell
from nearwise._io.formulas import unguard_name
from nearwise._io.reading.block import Block
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array

Rows = list[list[str]]  # the first rows of a file, each cell trimmed
HEAD_ROWS = 120

_NUMBER = re.compile(r"[-+−(]?[$€£]?[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?[%)]?")
_TOTAL = re.compile(r"(?i)((grand )?totals?|totale?|sum|summe|gesamt):?")
_NOTE = re.compile(
    r"(?i)[*†‡©(\[]|[^:]{1,30}: |n ?= ?\d|\d+ (rows|records)"
    r"|(sources?|notes?|quelle|exported|generated|created|printed|downloaded|copyright|page|end of"
    r"|last updated?|data (from|as of))\b"
)
_FOOTER_ROWS = 10


def is_number(cell: str) -> bool:
    """Whether a cell looks like a number."""
    return _NUMBER.fullmatch(cell) is not None


def find_header(rows: Rows) -> int:
    """The position of the table's first row, below any title or row of group names."""
    filled = {at: cells for at, row in enumerate(rows) if (cells := _filled(row))}
    sizes = sorted(len(cells) for cells in filled.values())
    # A low rank would be a title's size in a short table, and the top one a ragged row's.
    width = sizes[min(len(sizes) - 1, len(sizes) * 3 // 4)]
    comments = {at for at in filled if rows[at][0].startswith("#") and len(filled[at]) < width}
    places = sorted(filled.keys() - comments or filled)
    start = next((at for at in places if len(filled[at] | {0}) > width / 2), places[0])
    for above, below in pairwise(places[places.index(start) :]):
        unnamed = filled[below] - filled[above] - {min(filled[below])}  # an index has no name
        if not (unnamed or below > above + 1) or any(map(is_number, rows[below])):
            return above
        if not any(is_number(cell) for row in rows[below + 1 :] for cell in row):
            return above
    return start


def _filled(row: list[str]) -> set[int]:
    return {at for at, cell in enumerate(row) if cell}


def read_header(rows: Rows, name: str) -> tuple[list[str], int]:
    """The column names ("" where there is none), and the position of the first row of data."""
    if not any(map(any, rows)):
        raise ValueError(f"{name} is empty.")
    start = find_header(rows)
    header, below = rows[start], [at for at in range(start + 1, len(rows)) if any(rows[at])]
    if _is_data(header, [rows[at] for at in below[:20]]):
        used = set().union(*map(_filled, rows[start:]))
        names = [""] * max(len(header), max(used) + 1)
        for count, at in enumerate(sorted(used)):
            names[at] = f"x{count}"
        warn(f"{name} has no header row, so its columns are named x0, x1 and so on.")
        return names, start
    names = [unguard_name(" ".join(cell.split())) for cell in header]
    names[0] = names[0].removeprefix("# ")  # as NumPy writes a header
    may_have_units = len(below) > 1 and names[:3] != ["a", "b", "similar"]  # no sheet of pairs has
    if may_have_units and _are_units(rows[below[0]], [rows[at] for at in below[1:21]]):
        shown = listing(filter(None, rows[below[0]]), 3)
        warn(f"{name}: the row below the header ({shown}) is taken for units, and left out.")
        start = below[0]
    return distinct_names(names, name), start + 1


def _numeric_columns(body: Rows, width: int) -> list[int]:
    def is_numeric(at: int) -> bool:
        cells = [row[at] for row in body if at < len(row) and row[at] not in GAPS]
        return sum(map(is_number, cells)) > 0.75 * len(cells)

    return [at for at in range(min(width, 200)) if is_numeric(at)]


def _is_data(header: list[str], body: Rows) -> bool:
    """Whether the first row has numbers wherever the others do, and they are not names."""
    numeric = _numeric_columns(body or [header], len(header))
    cells = [header[at] for at in numeric if header[at] not in GAPS]
    if not cells or not all(map(is_number, cells[1:] or cells)):
        return False
    numbers = [cell for cell in header if is_number(cell)]
    if numbers == [str(count) for count in range(len(numbers))]:  # as pandas names an array's
        return False
    if all(re.fullmatch(r"(19|20)\d\d", cell) for cell in numbers):
        return False
    enough = 3 if header[0] and not is_number(header[0]) else 10
    if len(numbers) >= enough and all(re.fullmatch(r"\d+\.?\d*", cell) for cell in numbers):
        steps = np.diff([float(cell) for cell in numbers])
        even = steps[0] > 0 and np.allclose(steps, steps[0])
        if even or abs(np.sign(steps).sum()) == len(steps) >= 9:  # days or wavelengths, say
            return False
    return len(numbers) >= len(numeric) - sum(cell in GAPS for cell in header)


def _are_units(row: list[str], body: Rows) -> bool:
    if any(map(is_number, row)):
        return False
    words = [row[at] for at in _numeric_columns(body, len(row)) if row[at]]
    if not words or not GAPS.isdisjoint(words):
        return False
    return len(words) == len(_filled(row[:200])) or len(set(words)) > 1


def distinct_names(names: list[str], name: str) -> list[str]:
    """Names that repeat get a number, as pandas gives them: a, a.1, a.2."""
    taken, copies, renamed = set(names), dict.fromkeys(names, -1), list(names)
    for at, column in enumerate(names):
        copies[column] += 1
        if column and copies[column]:
            while f"{column}.{copies[column]}" in taken:
                copies[column] += 1
            renamed[at] = f"{column}.{copies[column]}"
            taken.add(renamed[at])
    if changed := [new for old, new in zip(names, renamed, strict=True) if old != new]:
        warn(f"{name} has columns of the same name. The later ones are named {listing(changed)}.")
    return renamed


def natural_order(path: object) -> tuple[str, str]:
    """A key that sorts 2.jpg before 10.jpg."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path)), str(path)


def tidy(blocks: Iterable[Block], name: str) -> Iterator[Block]:
    """The blocks without the rows and columns that hold no data."""
    kept: list[int] | None = None
    for block in blocks:
        block = block.without(_rows_of(block, [""] * len(block.names)))
        if len(block.names) > 1 and (repeats := _rows_of(block, block.names)).any():
            first = block.where(int(repeats.argmax()))
            warn(f"{name}: {first} repeats the header, and is left out.")
            block = block.without(repeats)
        if block.is_last:
            block = _without_footer(block, name)
        unnamed = [at for at, column in enumerate(block.names) if not column]
        used = {at for at in unnamed if not _equal(block.columns[at], "").all()}
        if kept is None:
            kept = [at for at, column in enumerate(block.names) if column or at in used]
        elif late := used - set(kept):
            warn(f"{name}: column {min(late) + 1} has no name and starts empty, and is left out.")
        names = [block.names[at] or f"Unnamed: {at}" for at in kept]
        yield replace(block, names=names, columns=[block.columns[at] for at in kept])


def _equal(cells: Text, word: str) -> Array:
    if not pa.types.is_string(cells.type):
        return cells.is_null().to_numpy(zero_copy_only=False) & (not word)
    same = pc.equal(pc.utf8_trim(cells, PADDING), word).fill_null(not word)
    return same.to_numpy(zero_copy_only=False)


def _rows_of(block: Block, words: list[str]) -> Array:
    """Which rows hold just these words. The first column usually settles it."""
    found = np.ones(len(block), dtype=bool)
    for cells, word in zip(block.columns, words, strict=True):
        rows = np.flatnonzero(found)
        if not len(rows):
            break
        found[rows] = _equal(cells if found.all() else cells.take(rows), word)
    return found


def _is_note(label: str, block: Block, column: int, row: int, width: int) -> bool:
    """Whether the only cell of a late row is unlike its column. A name with no data is not."""
    if label.startswith("# "):
        return True
    if width < 3 or " " not in label:
        return False
    start = max(0, row - HEAD_ROWS)
    others = [cells[start:row] for at, cells in enumerate(block.columns[:20]) if at != column]
    in_table = ~np.all([_equal(cells, "") for cells in others], axis=0)  # notes come in runs
    cells = block.columns[column][start:row].filter(in_table).drop_null().to_pylist()
    above = [text for cell in cells if (text := spell(cell).strip(PADDING)) not in GAPS]
    if _NOTE.match(label):
        return not any(map(_NOTE.match, above))
    if all(re.search(r"\d", cell) and " " not in cell for cell in above):  # numbers or codes
        return True
    return len(label.split()) > 2 + 1.5 * max(len(cell.split()) for cell in above)


def _without_footer(block: Block, name: str) -> Block:
    unwanted = np.zeros(len(block), dtype=bool)
    width = sum(map(bool, block.names))
    for row in range(len(block) - 1, max(0, len(block) - 1 - _FOOTER_ROWS), -1):
        values = [column[row].as_py() for column in block.columns]
        cells = ["" if value is None else spell(value).strip(PADDING) for value in values]
        first, *rest = sorted(_filled(cells))
        label = cells[first]
        if not rest and width > 1 and _is_note(label, block, first, row, width):
            what = "a note"
        elif (
            _TOTAL.fullmatch(label)
            and rest
            and all(is_number(cells[at]) for at in rest)
            and _equal(block.columns[first], label).sum() == 1
        ):
            what = "a row of totals"
        else:
            break
        warn(f"{name}: {block.where(row)} ({label[:40]!r}) is taken for {what}, and left out.")
        unwanted[row] = True
    return block.without(unwanted)
