"""A sheet of an Excel or OpenDocument workbook."""

import re
import zipfile
from pathlib import Path
from typing import IO, Any
from xml.parsers import expat

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from nearwise._columns.names import match_columns
from nearwise._io.reading import formats, limits, values
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import read_header
from nearwise._io.reading.merged import Merge, head_of, unmerge
from nearwise._utils.messages import either, listing, warn

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,20})(\d{1,20})"[^>/]{0,200}>')


def sheet_block(path: Path, name: str, sheet: str | int | None) -> Block:
    """The sheet that is named or numbered from 1, or else the first that holds a table."""
    damage = CalamineError, expat.ExpatError, OverflowError
    with formats.damage_explained(name, *damage), path.open("rb") as stream:
        if zipfile.is_zipfile(path):
            _check_size(path, name)
        book = CalamineWorkbook.from_filelike(stream)  # by content, whatever the file is called
        cells, top = _read_sheet(book, _title(book, name, sheet), path)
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


def _title(book: Any, name: str, wanted: str | int | None) -> str:
    titles: list[str] = book.sheet_names
    if not titles:
        raise ValueError(f"{name} has no sheets. Save it again.")
    if wanted is None:
        return _first_table(book, name)
    if isinstance(wanted, str) and (found := match_columns([wanted], titles)):
        return titles[found[wanted]]
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        return titles[int(wanted) - 1]
    raise ValueError(
        f"{name} has no sheet {wanted!r}. It has {listing(titles, 12)}, counted from 1."
    )


def _first_table(book: Any, name: str) -> str:
    shown = (own for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible)
    titles: list[str] = [own.name for own in shown if own.typ == SheetTypeEnum.WorkSheet]
    if len(titles) < 2:  # nothing need be read to choose
        return str((titles or book.sheet_names)[0])
    sheets = (book.get_sheet_by_name(title, load_merged_cells=False) for title in titles)
    sizes = {own.name: (own.height, own.width) for own in sheets}
    tables = [title for title in titles if min(sizes[title]) > 1]
    if len(tables) > 1:
        warn(
            f"{name} has the sheets {listing(tables)}. Reading {tables[0]!r}; "
            f"{either('sheet=', '--sheet')} picks another."
        )
    return tables[0] if tables else max(titles, key=lambda title: max(sizes[title]))


def _read_sheet(book: Any, title: str, path: Path) -> tuple[list[list[Any]], int]:
    """The cells, and the number of empty rows above them."""
    is_excel = not (zipfile.is_zipfile(path) and zipfile.Path(path, "content.xml").exists())
    sheet = book.get_sheet_by_name(title, load_merged_cells=is_excel)  # refused for OpenDocument
    cells, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    if cells and (ranges := sheet.merged_cell_ranges if is_excel else _spans(path, title)):
        unmerge(cells, [Merge(a - top, b - left, c - top, d - left) for (a, b), (c, d) in ranges])
    return cells, top


def _spans(path: Path, title: str) -> list[tuple[tuple[int, int], tuple[int, int]]]:
    """The first and last cell of each merged range in OpenDocument, which the library omits."""
    found, sheet, row, next_row, column = [], "", 0, 0, 0

    def opened(tag: str, about: dict[str, str]) -> None:
        nonlocal sheet, row, next_row, column

        def count(what: str) -> int:
            return int(about.get(f"table:number-{what}", 1))

        if tag == "table:table":
            sheet, next_row = about.get("table:name", ""), 0
        elif tag == "table:table-row":
            row, next_row, column = next_row, next_row + count("rows-repeated"), 0
        elif tag.endswith("table-cell") and sheet == title:
            last = row + count("rows-spanned") - 1, column + count("columns-spanned") - 1
            if last != (row, column):
                found.append(((row, column), last))
            column += count("columns-repeated")

    parser = expat.ParserCreate()
    parser.StartElementHandler = opened
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        parser.ParseFile(content)
    return found
