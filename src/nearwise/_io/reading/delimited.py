"""CSV and its kin, a block of lines at a time."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, TextIO

import pyarrow as pa
from pyarrow import csv as arrow_csv

from nearwise._columns.parsing.readings import Where
from nearwise._columns.parsing.text import PADDING
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import HEAD_ROWS, Rows, find_header, is_number, read_header
from nearwise._utils.messages import either, warn

BLOCK_CHARACTERS = 2**23
_SEPARATORS = "\t;|,"  # a comma is last, as it also turns up inside the others' cells
_NO_SEPARATOR = "\x1f"
_HEAD_CHARACTERS = 2**17


def delimited_blocks(stream: TextIO, name: str) -> Iterator[Block]:
    """The blocks of a text whose lines end in "\\n"."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_ROW_CHARACTERS))
    head = _head(stream, name)
    # Roughly at first, since cutting a line into millions of cells takes much memory.
    limits.check_columns(max(map(head.partition("\n")[0].count, _SEPARATORS + " ")) // 2, name)
    separator = _find_separator(head)
    records = list(islice(_records(head, separator), HEAD_ROWS))
    rows = [[cell.strip(PADDING) for cell in row] for _, row in records]
    if rows and re.fullmatch("(?i)sep=.?", "".join(rows[0])):
        rows[0] = []
    limits.check_columns(max(map(len, rows), default=0), name)
    skipped = 0
    if separator == " " and _have_row_names(rows[1:], len(rows[0])):
        rows[0].insert(0, "")
        # Unless it is told not to, R numbers the rows. That is no column of the table.
        skipped = all(row[:1] == [str(at + 1)] for at, row in enumerate(rows[1:-1]))
    names, start = read_header(rows, name)
    # Between commas, a first cell without quotation marks may as well be half of 56,000.
    if (separator != "," or '\n"' in head) and _have_row_names(rows[start:], len(names)):
        names.insert(0, "")
    width = max(len(names), _usual_width(rows[start:]))
    line = records[start - 1][0] + 1 if start else 1
    text = "".join(head.split("\n", line - 1)[line - 1 :])
    # Each column of a block costs some calls, so a wide table gets longer blocks.
    size = min(max(BLOCK_CHARACTERS, BLOCK_CHARACTERS * width // 2000), 16 * BLOCK_CHARACTERS)
    ahead = stream.read(size)
    while True:
        text, ahead = text + ahead, stream.read(size)
        if len(ahead) < size // 8:  # totals and notes at the end stay with the rows above them
            text, ahead = text + ahead, ""
        end = _end_of_rows(text, separator, not ahead, name, line)
        columns = _regular(text[:end], width, separator)
        if columns is None or any(c.null_count < len(c) for c in columns[len(names) :]):
            columns = _ragged(text[:end], names, separator, name, line)
        where = _lines_of(text, separator, line)
        yield Block(names[skipped:], columns[skipped : len(names)], where, separator, not ahead)
        if not ahead:
            return
        text, line = text[end:], line + text.count("\n", 0, end)


def _head(stream: TextIO, name: str) -> str:
    """The first whole lines: enough to show the layout, even of a very wide table."""
    head = stream.read(_HEAD_CHARACTERS).lstrip("\ufeff")
    while line := stream.readline(limits.MAX_ROW_CHARACTERS + 1):
        head += line
        if head.count("\n") >= 8 or len(head) > 64 * _HEAD_CHARACTERS:
            break
    if len(head) - head.rfind("\n", 0, -1) - 1 > limits.MAX_ROW_CHARACTERS:
        raise _too_long(name, head.count("\n", 0, -1) + 1)
    if head.count("\0") > len(head) / 100:
        raise ValueError(
            f"{name} is not text, or is UTF-16 with no byte-order mark. Save it as CSV, Excel "
            f"or Parquet, or name its encoding with {either('encoding=', '--encoding')}."
        )
    if re.match(r'(?i)\s*(<\?xml|<!doctype|<html|<table|\[\s*[{\[]|\{\s*"|%PDF)', head):
        raise ValueError(f"{name} holds HTML, XML, JSON or PDF. Save it as CSV, Excel or Parquet.")
    return head


def _too_long(name: str, line: int) -> ValueError:
    return ValueError(
        f"{name}: the row at line {line} is longer than {limits.MAX_ROW_CHARACTERS:,} characters, "
        "which is the limit. Look for a quotation mark that is never closed."
    )


def _records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's last line, counted from 1, and its cells."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        yield reader.line_num, row


def _usual_width(rows: Rows) -> int:
    widths = Counter(len(row) for row in rows if any(row))
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _have_row_names(rows: Rows, width: int) -> bool:
    """R's write.table starts each row with a name that the header has no cell for."""
    rows = [row for row in rows if any(row)]
    longer = all(len(row) == width + 1 and row[-1] for row in rows)
    return longer and len({row[0] for row in rows}) == len(rows) > 1


def _as_r_writes(head: str) -> bool:
    """Whether spaces part a table that has quoted names, or else row names beside its numbers."""
    is_quoted = re.match(r'"[^"\n]*"( "[^"\n]*")*\n', head)
    if not (is_quoted or re.match(r"[^\n,;|\t]+\n", head)):
        return False
    header, *body = (row for _, row in islice(_records(head, " "), HEAD_ROWS))
    if not (body := [row for row in body if row]):
        return False
    has_row_names = _have_row_names(body, len(header))
    if is_quoted:
        return has_row_names or {len(row) for row in body} == {len(header)} != {1}
    columns = list(zip(*body, strict=False))[1:]
    numeric = any(all(is_number(cell) or cell == "NA" for cell in cells) for cells in columns)
    return has_row_names and len(header) > 1 and numeric and not re.search(r"[;|\t]", head)


def _find_separator(head: str) -> str:
    """The one that cuts the most lines, the header among them, into the same number of cells."""
    if hint := re.match(r'(?i)"?sep=([^\w\n"])"?[,;\t]*\n', head):
        return hint[1]
    if _as_r_writes(head):
        return " "
    best, best_score = _NO_SEPARATOR, 0.0
    for separator in _SEPARATORS + " ":
        if separator not in head or (separator == " " and best_score):
            continue
        records = islice(_records(head, separator), HEAD_ROWS)
        rows = [row for _, row in records if any(map(str.strip, row)) and row[0][:2] != "# "]
        width = _usual_width([row for row in rows if len(row) > 1])
        if not width:
            continue
        start = find_header(rows)
        numbers = [is_number(cell.strip()) for cell in rows[start]]
        share = sum(len(row) == width for row in rows) / len(rows)
        if separator == " " and (share < 1 or not any(map(is_number, rows[-1]))):
            continue
        if len(rows[start]) < 2 or (start and any(numbers) and len(rows[start - 1]) == 1):
            share /= 4  # no header: perhaps the cells of one column, with decimal commas
            if separator == "," and (width == 2 or len(rows[start]) < 2):
                continue
        if share > best_score:
            best, best_score = separator, share
    return best


def _end_of_rows(text: str, separator: str, last: bool, name: str, line: int) -> int:
    """Where the last whole row ends: a line break inside quotation marks ends none."""
    end = len(text) if last else text.rfind("\n") + 1
    if '"' in text and text.count('"', 0, end) % 2:
        opens = rf"(?:(?<![^\n{re.escape(separator)}])|(?<={re.escape(separator)} ))"
        rows = re.compile(rf'(?:(?:[^"\n]++|{opens}"(?:[^"]++|"")*+"|(?!{opens})")*+(?:\n|\Z))*+')
        closed = rows.match(text, 0, end).end()  # type: ignore[union-attr]
        if closed < end and last:
            line += text.count("\n", 0, closed)
            raise ValueError(f"{name}: a quotation mark in line {line} is never closed. Remove it.")
        end = closed
    if len(text) - end > limits.MAX_ROW_CHARACTERS:
        raise _too_long(name, line + text.count("\n", 0, end))
    return end


def _lines_of(text: str, separator: str, first: int) -> Where:
    """Names rows by their last lines, which are only counted once a message needs one."""
    ends = cache(lambda: [end for end, row in _records(text, separator) if row])
    return lambda position: f"line {first - 1 + ends()[position]}"


def _regular(text: str, width: int, separator: str) -> list[pa.Array] | None:
    """The columns by Arrow's quick parser, which takes only rows of one length."""
    if separator == " " or ('"' in text and f'{separator} "' in text):
        return None
    # In Arrow's own memory: its reading thread would need the GIL to let go of Python's bytes.
    data, names = pa.scalar(text, pa.large_string()).as_buffer(), [str(at) for at in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]


def _ragged(text: str, names: list[str], separator: str, name: str, line: int) -> list[pa.Array]:
    """Short rows end in gaps. A long row is refused, since its cells may all have shifted."""
    width, named = len(names), max(at for at, column in enumerate(names) if column) + 1
    rows: list[Any] = []
    short = []
    for end, row in _records(text, separator):
        if not row:
            continue
        if len(row) < named and row[0].startswith(("# ", "##", "```")):
            row = []
        elif any(cell.strip(PADDING) for cell in row[width:]):
            raise ValueError(
                f"{name}: line {line - 1 + end} has {len(row)} cells, but the header has {named}. "
                f"Name every column, and put quotation marks around cells that hold {separator!r}."
            )
        elif len(row) < named and any(cell.strip(PADDING) for cell in row):
            short.append(line - 1 + end)
        if (len(rows) + 1) * width > 20 * len(text) + 2**22:
            raise ValueError(f"{name}: most lines are far shorter than the header. Check the file.")
        rows.append(row if len(row) == width else row[:width] + [""] * (width - len(row)))
    if short:
        more = f" and {len(short) - 1} more have" if len(short) > 1 else " has"
        warn(
            f"{name}: line {short[0]}{more} fewer cells than the header's {named}. The last "
            "columns are read as missing there: check that no cell in between was left out."
        )
    columns = zip(*rows, strict=True) if rows else [()] * width
    return [pa.array(cells, pa.string()) for cells in columns]
