"""A sheet of an Excel or OpenDocument workbook."""

import datetime
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nearwise._columns.names import match_columns
from nearwise._columns.parsing.text import PADDING, spell
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import HEAD_ROWS, read_header
from nearwise._utils.messages import either, listing, warn

_LIKE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,20})(\d{1,20})"[^>/]{0,200}>')
# zipfile raises RuntimeError for a password, and for a version or a compression that it lacks.
_ZIP_DAMAGE = (EOFError, OSError, RuntimeError, UnicodeError, zipfile.BadZipFile, zlib.error)


def sheet_block(path: Path, name: str, sheet: str | int | None) -> Block:
    """The sheet that is named or numbered from 1, or else the first that holds a table."""
    try:
        if zipfile.is_zipfile(path):
            _check_size(path, name)
        with path.open("rb") as stream:  # by content, whatever the file is called
            cells, top = _read_sheet(CalamineWorkbook.from_filelike(stream), name, sheet)
    except (CalamineError, *_ZIP_DAMAGE) as error:
        raise ValueError(
            f"{name} is damaged, has a password or is not a workbook ({error}). Save it again."
        ) from None
    head = [[spell(cell).strip(PADDING) for cell in row] for row in cells[:HEAD_ROWS]]
    names, start = read_header(head, name)
    columns = list(zip(*cells[start:], strict=True)) or [()] * len(names)
    return Block(names, list(map(_column, columns)), lambda at: f"row {top + start + at + 1}")


def _check_size(path: Path, name: str) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        if not any(re.match(r"(?i)xl[/\\]|content\.xml", part.filename) for part in parts):
            raise ValueError(f"{name} is a zip archive, not a table. Unpack it first.")
        size = sum(part.file_size for part in parts)
        limits.check_packing(size, path.stat().st_size, name)
        if size > limits.MAX_WORKBOOK_BYTES:
            raise ValueError(
                f"{name} unpacks to more than {limits.MAX_WORKBOOK_BYTES / 2**30:g} GB, the limit "
                "for a workbook. Save it as CSV."
            )
        for part in parts:
            if re.search(r"(?i)sheets[/\\][^/\\]+\.xml$", part.filename):
                with archive.open(part) as stream:
                    _check_extent(stream, name)


def _check_extent(sheet: IO[bytes], name: str) -> None:
    """The whole rectangle is laid out in memory, however few of its cells are filled.

    The size that a sheet declares is no guide: programs leave it out, or count formatted cells.
    """
    letters, height, n_filled, rest = b"", 0, 0, b""
    while piece := sheet.read(2**22):
        piece, mark, rest = (rest + piece).rpartition(b">")
        rest = rest[-1000:]
        if cells := _FILLED_CELL.findall(piece + mark):
            columns, rows = map(set, zip(*cells, strict=True))
            letters = max(letters, *columns, key=lambda column: (len(column), column))
            height, n_filled = max(height, *map(int, rows)), n_filled + len(cells)
    width = sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1]))
    most = min(max(limits.FREE_SHEET_CELLS, limits.MAX_SPREAD * n_filled), limits.MAX_SHEET_CELLS)
    if width * height > most:
        raise ValueError(
            f"{name} has a sheet that reaches cell {letters.decode()}{height}, past the limit of "
            f"{most:,} cells. Delete the rows and columns outside the table, or save it as CSV."
        )


def _read_sheet(book: Any, name: str, wanted: str | int | None) -> tuple[list[list[Any]], int]:
    """The cells, and the number of empty rows above them."""
    if not (titles := book.sheet_names):
        raise ValueError(f"{name} has no sheets. Save it again.")
    if wanted is None:
        sheet = _first_table(book, name)
    elif isinstance(wanted, str) and (found := match_columns([wanted], titles)):
        sheet = book.get_sheet_by_index(found[wanted])
    elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        sheet = book.get_sheet_by_index(int(wanted) - 1)
    else:
        raise ValueError(
            f"{name} has no sheet {wanted!r}. It has {listing(titles, 12)}, counted from 1."
        )
    return sheet.to_python(), sheet.start[0] if sheet.start else 0


def _first_table(book: Any, name: str) -> Any:
    sizes = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = book.get_sheet_by_name(about.name)
            sizes[about.name] = sheet.height * sheet.width, min(sheet.height, sheet.width)
    tables = [title for title, (_, side) in sizes.items() if side > 1]
    chosen = tables[0] if tables else max(sizes, key=sizes.__getitem__, default=book.sheet_names[0])
    if len(tables) > 1:
        warn(
            f"{name} has the sheets {listing(tables)}. Reading {chosen!r}; "
            f"{either('sheet=', '--sheet')} picks another."
        )
    return book.get_sheet_by_name(chosen)


def _column(cells: tuple[Any, ...]) -> pa.Array:
    kinds = {type(cell) for cell in cells if cell != ""}
    if kinds and kinds <= {int, float}:
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    if kinds == {datetime.timedelta}:
        return pa.array([None if cell == "" else cell for cell in cells])
    return pa.array([cell if isinstance(cell, str) else _as_text(cell) for cell in cells], "string")


def _as_text(cell: Any) -> str:
    """A typed cell among text. The number 1.234 must not read as a thousand and more."""
    text = spell(cell)
    return text + "0" if _LIKE_THOUSANDS.fullmatch(text) else text
