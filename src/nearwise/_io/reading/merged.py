"""Merged cells. A workbook stores the value in the first cell only, but it holds for them all."""

from collections import Counter
from typing import Any, NamedTuple

from nearwise._columns.parsing.text import PADDING, spell
from nearwise._io.reading.layout import HEAD_ROWS, Rows, find_header, is_number

Cells = list[list[Any]]


class Merge(NamedTuple):
    """The first and last row and column, counted from the first of the sheet's cells."""

    top: int
    left: int
    bottom: int
    right: int


def head_of(cells: Cells) -> Rows:
    """The first rows, as text."""
    return [[spell(cell).strip(PADDING) for cell in row] for row in cells[:HEAD_ROWS]]


def unmerge(cells: Cells, merges: list[Merge]) -> None:
    """Fill the merged cells, and make one row of a header that has several."""
    n_filled = [len(row) - row.count("") for row in cells]
    budget, done = 2 * len(cells) * len(cells[0]), []
    for top, left, bottom, right in merges:
        if not (0 <= top < len(cells) and 0 <= left < len(cells[0])) or cells[top][left] == "":
            continue
        if n_filled[top] == 1 and right > left:  # a title or a note, across the table
            continue
        merge = Merge(top, left, min(bottom, len(cells) - 1), min(right, len(cells[0]) - 1))
        width = merge.right + 1 - left
        if (budget := budget - max(0, width * (merge.bottom + 1 - top))) < 0:
            raise OverflowError("its merged cells overlap")
        for row in range(top, merge.bottom + 1):
            if n_filled[row]:  # where every cell is two rows high, there is still one record
                cells[row][left : merge.right + 1] = [cells[top][left]] * width
        done.append(merge)
    if done:
        _join_header(cells, [merge for merge in done if merge.top < HEAD_ROWS])


def _join_header(cells: Cells, merges: list[Merge]) -> None:
    """The lowest row names the columns. Names that repeat there get their group's in front."""
    head = head_of(cells)
    if not any(map(any, head)):
        return
    first = last = find_header(head)
    while last + 1 < len(head) and _goes_on(head, last, merges):
        last += 1
    across = {merge.top for merge in merges if merge.right > merge.left}
    while first - 1 in across:  # groups over few columns, which passed for a title
        first -= 1
    names = head[last]
    for groups in reversed(head[first:last]):
        counts = Counter(names)
        names = [
            f"{group} {name}".strip() if group != name and (counts[name] > 1 or not name) else name
            for group, name in zip(groups, names, strict=True)
        ]
    if last > first:
        cells[: last + 1] = [*([""] * len(names) for _ in range(last)), names]


def _goes_on(head: Rows, row: int, merges: list[Merge]) -> bool:
    """Whether the next row belongs to the header too."""
    here, below = [merge for merge in merges if merge.top <= row <= merge.bottom], head[row + 1]
    if not any(below):
        return False
    if any(merge.bottom > row for merge in here):
        return True
    groups = [range(merge.left, merge.right + 1) for merge in here if merge.right > merge.left]
    if not groups or not all(below[at] for group in groups for at in group):
        return False
    if any(name and not above for above, name in zip(head[row][1:], below[1:], strict=True)):
        return True
    has_numbers = [any(map(is_number, cells)) for cells in head[row + 1 :]]
    return not has_numbers[0] and any(has_numbers)
