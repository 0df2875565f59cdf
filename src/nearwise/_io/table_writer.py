"""Writing a table in the format that its name asks for."""

import datetime
import gzip
import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import Text, as_text, spell
from nearwise._io.atomic import PathLike, check_writable, current_run, write_whole
from nearwise._io.formulas import guard
from nearwise._io.replacing import check_is_result
from nearwise._utils.messages import listing

Frames = Iterator[pd.DataFrame]

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_PIECE_CELLS = 2**20


def write_table(table: pd.DataFrame | Iterable[pd.DataFrame], path: PathLike | None = None) -> None:
    """Write a frame, or frames one below another, whole or not at all. The index is left out.

    With no path, or "-", CSV goes to standard output.
    """
    write = check_output(path)
    frames = iter([table] if isinstance(table, pd.DataFrame) else table)
    first = next(frames, None)
    if first is None:
        raise ValueError("There are no rows to write.")
    frames = chain([first], frames)
    if path is None or str(path) == "-":
        sys.stdout.flush()
        write(frames, sys.stdout.buffer)  # UTF-8, as in a file, whatever the locale
        sys.stdout.flush()
        return
    check_is_result(Path(path), current_run().columns, map(str, first.columns))
    with write_whole(path) as stream:
        write(frames, stream)


def check_output(path: PathLike | None) -> Callable[[Frames, Any], None]:
    """The writer for this name. Call it before long work, to refuse a bad name early."""
    file = Path(path or "-")
    if str(file) != "-":
        check_writable(file)
    packed = file.suffix.lower() == ".gz"
    suffix = (file.with_suffix("") if packed else file).suffix.lower()
    if suffix in _SEPARATORS:
        return partial(_write_text, separator=_SEPARATORS[suffix], packed=packed)
    if suffix in _WRITERS and not packed:
        return _WRITERS[suffix]
    raise ValueError(
        f"Cannot tell a format to write from the name {path}. End it in .csv, .tsv, .csv.gz, "
        ".tsv.gz, .xlsx, .parquet or .npy."
    )


def _write_text(frames: Frames, stream: Any, separator: str, packed: bool) -> None:
    # The archive has no name and no time inside, so that the same table is the same bytes.
    with gzip.GzipFile("", "wb", 3, stream, mtime=0) if packed else nullcontext(stream) as out:
        out.writelines(_lines(frames, separator))


def _lines(frames: Frames, separator: str) -> Iterator[bytes]:
    for count, frame in enumerate(frames):
        if not count:
            header = _quoted(pa.array([str(name) for name in frame.columns], pa.string()))
            yield (separator.join(header.to_pylist()) + "\n").encode()
        step = max(256, _PIECE_CELLS // frame.shape[1])
        for start in range(0, len(frame), step):
            cells = [_cells(column) for _, column in frame.iloc[start : start + step].items()]
            gap = "" if len(cells) > 1 else "NA"  # an empty line would be no row at all
            rows = pc.binary_join_element_wise(
                *cells, separator, null_handling="replace", null_replacement=gap
            )
            yield ("\n".join(rows.to_pylist()) + "\n").encode()


def _cells(column: pd.Series) -> Text:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        array = column.to_numpy()
        array = array.astype(np.float32) if array.dtype == np.float16 else array
        return pa.array(array, from_pandas=True).cast(pa.string())
    if holds_vectors(column):
        column = column.map(_spell_vector, na_action="ignore")
    return _quoted(as_text(column))


def _spell_vector(vector: Any) -> str:
    return f"[{','.join(map(spell, vector))}]"


def _quoted(text: Text) -> Text:
    """Any separator is quoted, as a spreadsheet in another language splits on another."""
    text = guard(text)
    needed = pc.match_substring_regex(text, '[",;|\t\r\n]')
    if not needed.true_count:
        return text
    wrapped = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(needed, wrapped, text)


def _write_parquet(frames: Frames, stream: Any) -> None:
    import pyarrow.parquet as pq

    # A later chunk may need a wider type than the first (a gap among integers, text in a column
    # that began empty), so the chunks wait on disk until the schema is known.
    with tempfile.TemporaryFile() as spool:
        schemas = []
        for table in map(_arrow_table, frames):
            with pa.ipc.new_stream(spool, table.schema) as writer:
                writer.write_table(table)
            schemas.append(table.schema)
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        schema = pa.schema(
            field.with_type(pa.float64()) if pa.types.is_null(field.type) else field
            for field in schema
        )
        spool.seek(0)
        with pq.ParquetWriter(stream, schema) as out:
            for _ in schemas:
                out.write_table(pa.ipc.open_stream(spool).read_all().cast(schema))


def _arrow_table(frame: pd.DataFrame) -> pa.Table:
    def convert(column: pd.Series) -> pa.Array:
        try:
            cells = pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):  # numbers beside text
            cells = as_text(column)
        if cells.null_count == len(cells):
            return pa.nulls(len(cells))
        return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells

    columns = [convert(column) for _, column in frame.items()]
    return pa.Table.from_arrays(columns, [str(name) for name in frame.columns])


def _write_array(frames: Frames, stream: Any) -> None:
    def header(n_rows: int, matrix: np.ndarray) -> bytes:
        about = np.lib.format.header_data_from_array_1_0(matrix)
        about |= {"shape": (n_rows, matrix.shape[1]), "fortran_order": False}
        np.lib.format.write_array_header_1_0(out := io.BytesIO(), about)
        return out.getvalue()  # NumPy pads it so that the row count can grow in place

    first = _matrix(next(frames))
    stream.write(header(0, first))
    n_rows = 0
    for matrix in chain([first], map(_matrix, frames)):
        stream.write(np.ascontiguousarray(matrix, first.dtype).data)
        n_rows += len(matrix)
    stream.seek(0)
    stream.write(header(n_rows, first))


def _matrix(frame: pd.DataFrame) -> np.ndarray:
    if words := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(
            f"A .npy file holds only numbers, and column {listing(words)} does not. Write .csv or "
            ".parquet."
        )
    single = all(dtype == np.float32 for dtype in frame.dtypes)
    return frame.to_numpy(np.float32 if single else np.float64, na_value=np.nan)


def _write_workbook(frames: Frames, stream: Any) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, "table.xlsx")
        options = {"constant_memory": True, "tmpdir": folder, "remove_timezone": True}
        options |= {"default_date_format": "yyyy-mm-dd hh:mm:ss", "use_zip64": True}
        try:
            with Workbook(draft, options) as book:
                _fill_sheet(book, frames)
        except FileCreateError as error:
            raise error.args[0] from None
        stream.write(draft.read_bytes())


def _fill_sheet(book: Any, frames: Frames) -> None:
    sheet, clock = book.add_worksheet(), book.add_format({"num_format": "hh:mm:ss"})
    sheet.freeze_panes(1, 0)
    done = 0
    for frame in frames:
        if max(done, 1) + len(frame) > SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
            raise ValueError(
                f"An Excel sheet holds {SHEET_ROWS:,} rows and {SHEET_COLUMNS:,} columns, and "
                "this table has more. Write .csv or .parquet."
            )
        header = [] if done else [tuple(map(str, frame.columns))]
        for row in chain(header, frame.itertuples(index=False, name=None)):
            for at, value in enumerate(row):
                _write_cell(sheet, done, at, value, clock)
            done += 1


def _write_cell(sheet: Any, row: int, at: int, value: Any, clock: Any) -> None:
    """Each kind has its own call: the library's general one takes "=..." for a formula."""
    if isinstance(value, list | tuple | np.ndarray):
        value = _spell_vector(value)
    if pd.isna(value):
        return
    if isinstance(value, bool | np.bool_):
        sheet.write_boolean(row, at, bool(value))
    elif (isinstance(value, float | np.floating) and np.isfinite(value)) or (
        isinstance(value, int | np.integer) and abs(int(value)) < 10**15  # Excel keeps 15 digits
    ):
        sheet.write_number(row, at, value)
    elif isinstance(value, pd.Timestamp) and value.year > 1900:
        sheet.write_datetime(row, at, value.tz_convert("UTC") if value.tz else value)
    elif isinstance(value, datetime.time) and not value.tzinfo:
        sheet.write_datetime(row, at, value, clock)
    elif len(text := spell(value)) <= CELL_CHARACTERS:
        sheet.write_string(row, at, text)
    else:
        raise ValueError(
            f"Row {row + 1} has a cell longer than Excel's {CELL_CHARACTERS:,} characters. Write "
            ".csv or .parquet."
        )


_SEPARATORS = {".csv": ",", "": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_WRITERS = {
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".npy": _write_array,
    ".xlsx": _write_workbook,
}
