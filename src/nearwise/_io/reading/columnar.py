"""Parquet files and NumPy arrays, whose values are typed already."""

from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nearwise._columns.parsing.text import PADDING
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.layout import distinct_names
from nearwise._io.reading.values import is_list

BLOCK_CELLS = 2**22


def parquet_blocks(path: Path, name: str, whole: bool) -> Iterator[Block]:
    """Blocks of bounded size, however large the file's row groups are."""
    try:
        with pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
            about, fields = file.metadata, file.schema_arrow.names
            limits.check_columns(len(fields), name)
            groups = [about.row_group(at) for at in range(about.num_row_groups)]
            n_bytes = sum(group.total_byte_size for group in groups)
            cells = max(about.num_rows * _row_width(file), n_bytes // 8)
            if whole:
                limits.check_whole(max(4 * cells, n_bytes), name)
            # pandas saves the row numbers of a filtered frame under such a name.
            kept = [at for at, field in enumerate(fields) if not field.startswith("__index_level_")]
            if not kept:
                raise ValueError(f"{name} is empty.")
            names = distinct_names([fields[at].strip(PADDING) for at in kept], name)
            least = 1024 if len(fields) > 2000 else 1  # each column of a block costs some calls
            size = max(least, BLOCK_CELLS * about.num_rows // max(cells, 1))
            done, ordered = 0, _categoricals(file.schema_arrow)
            for batch in file.iter_batches(size):
                batch.validate(full=True)  # text that is not UTF-8 would fail later, obscurely
                columns = [_declared(batch.column(at), ordered.get(fields[at])) for at in kept]
                yield _block(names, columns, done)
                done += len(batch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError, UnicodeError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{name} is a damaged Parquet file ({reason}). Save it again.") from None


def _categoricals(schema: pa.Schema) -> dict[str, bool]:
    """The columns that pandas saved as categories, and whether each is ordered."""
    try:
        columns = (schema.pandas_metadata or {}).get("columns", ())
        declared = (column for column in columns if column["pandas_type"] == "categorical")
        return {column["field_name"]: bool(column["metadata"]["ordered"]) for column in declared}
    except (ValueError, LookupError, TypeError):  # only a note by the writer: the data are sound
        return {}


def _declared(cells: pa.Array, ordered: bool | None) -> pa.Array:
    """Parquet keeps the categories of text only. Those of numbers are put in rising order."""
    if ordered is None or not pa.types.is_primitive(cells.type):
        return cells
    levels = cells.drop_null().unique().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels, ordered=ordered)


def _row_width(file: pq.ParquetFile) -> int:
    """The values in a row, with each vector's counted as in the first rows.

    The file's own counts are not asked for: where they are damaged, Arrow ends the process.
    """
    fields = file.schema_arrow
    lists = [field.name for field in fields if is_list(field.type)]
    head = next(file.iter_batches(256, columns=lists), None) if lists else None
    lengths = [pc.max(pc.list_value_length(c)).as_py() or 0 for c in head.columns] if head else []
    return len(fields) + sum(lengths)


def _block(names: list[str], columns: list[pa.Array], done: int) -> Block:
    return Block(names, columns, lambda position: f"row {done + position + 1}")


def map_array(path: Path, name: str) -> pd.DataFrame:
    """A frame over a .npy file, which stays on disk. Its columns are x0, x1, ..."""
    try:
        array = np.load(path, mmap_mode="c", allow_pickle=False)
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError):
        raise ValueError(
            f"{name} is damaged, or holds Python objects. Save an array of numbers."
        ) from None
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise ValueError(f"{name} holds an array of shape {array.shape}, not rows and columns.")
    if not array.dtype.isnative:
        limits.check_whole(array.nbytes, name)
        array = array.astype(array.dtype.newbyteorder())
    if array.dtype.names:
        return pd.DataFrame(array)
    array = array[:, None] if array.ndim == 1 else array
    limits.check_columns(array.shape[1], name)
    return pd.DataFrame(array, columns=[f"x{at}" for at in range(array.shape[1])], copy=False)
