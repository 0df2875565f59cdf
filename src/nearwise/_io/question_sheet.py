"""The sheet of suggested pairs, laid out for someone who fills it in by hand."""

import io
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from nearwise._columns.image_files import image_columns, thumbnail
from nearwise._columns.parsing.text import spell
from nearwise._io.atomic import PathLike, write_whole
from nearwise._io.table_writer import CELL_CHARACTERS, SHEET_COLUMNS, write_table
from nearwise._utils.types import Array

ANSWERS = ("yes", "no", "unsure")
_ANSWER_COLUMN = 2
_NARROWEST, _WIDEST = 9, 40  # in characters; longer cells wrap
_PICTURE, _PICTURE_WIDTH, _TALLEST = 160, 24, 135  # in pixels, characters and points
_LONG = 8 * _WIDEST  # characters, of which a row shows no more


def write_sheet(sheet: pd.DataFrame, path: PathLike | None) -> None:
    """Write what ``suggest_pairs`` gave. In a workbook, it has pictures, and a list of answers."""
    if path is None or Path(path).suffix.lower() != ".xlsx":
        write_table(sheet, path)
        return
    if sheet.shape[1] > SHEET_COLUMNS:
        raise ValueError(f"An Excel sheet holds {SHEET_COLUMNS:,} columns. Show fewer.")
    from xlsxwriter import Workbook

    with Workbook(packed := io.BytesIO(), {"in_memory": True}) as book:
        _lay_out(book, sheet)
    with write_whole(path) as stream:
        stream.write(packed.getvalue())


def _lay_out(book: Any, sheet: pd.DataFrame) -> None:
    page = book.add_worksheet("pairs")
    wrapped = {"text_wrap": True, "valign": "top", "align": "left"}
    heading = book.add_format(wrapped | {"bold": True, "bottom": 1})
    # A line before each "a" column holds the two sides of a field together.
    first, second = book.add_format(wrapped | {"left": 1}), book.add_format(wrapped)
    answer = book.add_format(wrapped | {"bg_color": "#FFF2CC", "border": 7})
    caption = book.add_format({"valign": "bottom", "shrink": True})
    pictures = image_columns(sheet.iloc[:, _ANSWER_COLUMN + 1 :])
    for at, (name, column) in enumerate(sheet.items()):
        cells = [_shown(cell) for cell in column.tolist()]
        longest = max(len(str(cell)) for cell in [name, *cells])
        width = min(max(longest + 2, _NARROWEST), _WIDEST)
        style = answer if at == _ANSWER_COLUMN else first if at > 2 and at % 2 else second
        if name in pictures:
            width, style = _PICTURE_WIDTH, caption
            _insert(page, at, pictures[name])
        page.set_column(at, at, width)
        page.write_string(0, at, str(name), heading)
        for row, cell in enumerate(cells, 1):
            # The library's general call would take "=..." for a formula.
            write = page.write_number if isinstance(cell, Real) else page.write_string
            (page.write_blank if cell == "" else write)(row, at, cell, style)
            if pictures or len(str(cell)) > _LONG:  # any other row is fitted to its text
                page.set_row(row, _TALLEST)
    page.freeze_panes(1, _ANSWER_COLUMN + 1)
    choice = {"validate": "list", "source": list(ANSWERS), "error_type": "warning"}
    choice["error_message"] = "Choose yes, no or unsure."
    page.data_validation(1, _ANSWER_COLUMN, max(1, len(sheet)), _ANSWER_COLUMN, choice)


def _insert(page: Any, at: int, paths: Array) -> None:
    """Pictures float above their cells, which every spreadsheet shows, and move with them."""
    for row, path in enumerate(paths, 1):
        if picture := thumbnail(path, _PICTURE, enlarge=True):
            placed = {"x_offset": 4, "y_offset": 2, "object_position": 1, "description": path.name}
            page.insert_image(row, at, "picture.jpg", {"image_data": io.BytesIO(picture), **placed})


def _shown(cell: Any) -> str | float:
    if pd.api.types.is_list_like(cell):
        return f"({len(cell):,} numbers)"
    if pd.isna(cell):
        return ""
    # Excel shows a number of over 11 digits with an exponent.
    if isinstance(cell, int | float) and not isinstance(cell, bool) and abs(cell) < 1e11:
        return cell
    return spell(cell)[:CELL_CHARACTERS]
