"""A sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from pathlib import Path
from typing import IO, Any

import python_calamine
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nearwise._columns.names import match_columns
from nearwise._io.reading import formats, limits, values
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import read_header
from nearwise._io.reading.merged import Merge, head_of, unmerge
from nearwise._utils.messages import either, listing, warn

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,20})(\d{1,20})"[^>/]{0,200}>')
# Recent releases load merged cells on request, and refuse that for OpenDocument's files.
_MERGES_ON_REQUEST = hasattr(python_calamine, "MergedCellsNotLoaded")
_SPANNING = re.compile(rb'number-rows-spanned="(?!1")')


def sheet_block(path: Path, name: str, sheet: str | int | None) -> Block:
    """The sheet that is named or numbered from 1, or else the first that holds a table."""
    try:
        is_excel = True
        if zipfile.is_zipfile(path):
            _check_size(path, name)
            is_excel = not zipfile.Path(path, "content.xml").exists()
        with path.open("rb") as stream:  # by content, whatever the file is called
            cells, top = _read_sheet(CalamineWorkbook.from_filelike(stream), name, sheet, is_excel)
    except BaseException as error:
        # Rust's panics, as on a date far beyond the calendar, have no class that can be imported.
        known = isinstance(error, (CalamineError, OverflowError, UnicodeError, *formats.DAMAGE))
        if not known and type(error).__name__ != "PanicException":
            raise
        raise ValueError(
            f"{name} is damaged, has a password or is not a workbook ({error}). Save it again."
        ) from None
    names, start = read_header(head_of(cells), name)
    columns = list(zip(*cells[start:], strict=True)) or [()] * len(names)
    return Block(
        names, list(map(values.of_objects, columns)), lambda at: f"row {top + start + at + 1}"
    )


def _check_size(path: Path, name: str) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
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
            elif part.filename == "content.xml":
                with archive.open(part) as stream:
                    _warn_of_merges(stream, name)


def _warn_of_merges(content: IO[bytes], name: str) -> None:
    """The library tells where cells are merged in Excel's files, but not in OpenDocument's."""
    rest = b""
    while piece := content.read(2**22):
        if _SPANNING.search(rest + piece.rpartition(b">")[0]):
            warn(f"{name} has merged cells, which fill their first row only. Save it as .xlsx.")
            return
        rest = piece.rpartition(b">")[2][-1000:]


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


def _sheet(book: Any, title: str, merges: bool) -> Any:
    request = {"load_merged_cells": merges} if _MERGES_ON_REQUEST else {}
    return book.get_sheet_by_name(title, **request)


def _read_sheet(
    book: Any, name: str, wanted: str | int | None, is_excel: bool
) -> tuple[list[list[Any]], int]:
    """The cells, and the number of empty rows above them."""
    if not (titles := book.sheet_names):
        raise ValueError(f"{name} has no sheets. Save it again.")
    if wanted is None:
        sheet = _first_table(book, name, is_excel)
    elif isinstance(wanted, str) and (found := match_columns([wanted], titles)):
        sheet = _sheet(book, titles[found[wanted]], is_excel)
    elif str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        sheet = _sheet(book, titles[int(wanted) - 1], is_excel)
    else:
        raise ValueError(
            f"{name} has no sheet {wanted!r}. It has {listing(titles, 12)}, counted from 1."
        )
    cells, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    if cells and is_excel and (ranges := sheet.merged_cell_ranges):
        unmerge(cells, [Merge(a - top, b - left, c - top, d - left) for (a, b), (c, d) in ranges])
    return cells, top


def _first_table(book: Any, name: str, is_excel: bool) -> Any:
    sizes = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            sheet = _sheet(book, about.name, False)
            sizes[about.name] = sheet.height * sheet.width, min(sheet.height, sheet.width)
    tables = [title for title, (_, side) in sizes.items() if side > 1]
    chosen = tables[0] if tables else max(sizes, key=sizes.__getitem__, default=book.sheet_names[0])
    if len(tables) > 1:
        warn(
            f"{name} has the sheets {listing(tables)}. Reading {chosen!r}; "
            f"{either('sheet=', '--sheet')} picks another."
        )
    return _sheet(book, chosen, is_excel)
