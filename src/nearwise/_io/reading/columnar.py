"""Parquet and Arrow files, and NumPy arrays, whose values are typed already."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from nearwise._columns.parsing.readings import Where
from nearwise._columns.parsing.text import PADDING
from nearwise._io.reading import limits
from nearwise._io.reading.block import Block
from nearwise._io.reading.formats import damage_explained
from nearwise._io.reading.layout import distinct_names, natural_order
from nearwise._io.reading.values import is_list
from nearwise._utils.messages import listing

BLOCK_CELLS = 2**22
_ROW_NUMBERS = ("__index_level_", "__null_dask_index__")  # as pandas and Dask name a bare index
_NO_KEY = "__HIVE_DEFAULT_PARTITION__"


def parquet_blocks(path: Path, name: str, whole: bool) -> Iterator[Block]:
    """Blocks of bounded size, however large the file's row groups are."""
    with _open_parquet(path, name) as file:
        cells, n_bytes = _size(file)
        limits.check_whole(n_bytes if whole else 0, name)
        least = 1024 if len(file.schema_arrow) > 2000 else 1  # each column of a block costs calls
        size = max(least, BLOCK_CELLS * file.metadata.num_rows // max(cells, 1))
        yield from _blocks(file.iter_batches(size), file.schema_arrow, file.metadata.num_rows, name)


def arrow_blocks(path: Path, name: str, whole: bool) -> Iterator[Block]:
    """An Arrow or Feather file, in the batches in which it was written."""
    from pyarrow.dataset import dataset

    # It has no checksums, and a damaged length makes Arrow ask for petabytes.
    with damage_explained(name, pa.ArrowException), pa.OSFile(str(path)) as stream:
        file, n_bytes = pa.ipc.open_file(stream), 0
        limits.check_columns(len(file.schema), name)
        batches = map(file.get_batch, range(file.num_record_batches))
        for block in _blocks(batches, file.schema, dataset(path, format="ipc").count_rows(), name):
            n_bytes += sum(column.nbytes for column in block.columns)
            limits.check_whole(n_bytes if whole else 0, name)
            yield block


def folder_blocks(folder: Path, name: str, whole: bool) -> Iterator[Block]:
    """The parts that Spark, Dask or Arrow write. A subfolder such as year=2024 gives a column."""
    parts, n_bytes = _parts(folder, name), 0
    for part in parts if whole else ():
        with _open_parquet(folder / part, f"{name}/{part}") as file:
            n_bytes += _size(file)[1]
        limits.check_whole(n_bytes, name)
    names: list[str] = []
    for part in parts:
        steps = (step.partition("=") for step in part.parts[:-1] if "=" in step)
        keys = {unquote(key): None if cell == _NO_KEY else unquote(cell) for key, _, cell in steps}
        for block in parquet_blocks(folder / part, f"{name}/{part}", whole=False):
            columns = dict(zip(block.names, block.columns, strict=True))
            for key, cell in keys.items():
                columns.setdefault(key, pa.repeat(pa.scalar(cell, pa.string()), len(block)))
            names = names or list(columns)
            if odd := sorted(set(names) ^ set(columns)):
                raise ValueError(
                    f"{name} is not one table: {part} and {parts[0]} differ in the column "
                    f"{listing(odd)}. Name one file."
                )
            where = partial(_in_part, part, block.where)
            yield Block(names, [columns[column] for column in names], where, is_last=False)


def _parts(folder: Path, name: str) -> list[Path]:
    """In order, with part.2 before part.10. The writers' own files start with _ or a point."""
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise ValueError(
            f"{name} is a Delta Lake or Iceberg table, whose parts may hold deleted rows. "
            "Export it as Parquet."
        )
    parts = []
    for root, inner, files in os.walk(folder):
        inner[:] = [step for step in inner if "=" in step or step[0] not in "._"]
        for part in (Path(root, file) for file in sorted(files) if file[0] not in "._"):
            with part.open("rb") if part.is_file() else io.BytesIO() as stream:
                is_parquet = stream.read(4) == b"PAR1" or part.suffix == ".parquet"
            if not is_parquet:
                raise ValueError(
                    f"{name} is a folder, and {part.relative_to(folder)} in it is not a part of a "
                    "Parquet table. Name one table."
                )
            parts.append(part.relative_to(folder))
    if not parts:
        raise ValueError(f"{name} is a folder with no Parquet parts. Name one table.")
    return sorted(parts, key=natural_order)


def _in_part(part: Path, where: Where, position: int) -> str:
    return f"{where(position)} of {part}"


@contextmanager
def _open_parquet(path: Path, name: str) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile  # slow to import, and most tables are text

    # In nanoseconds, Spark's and Impala's dates overflow beyond 2262, as 9999-12-31 does.
    options = {"buffer_size": 2**16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    with damage_explained(name, pa.ArrowInvalid), ParquetFile(path, **options) as file:
        limits.check_columns(len(file.schema_arrow), name)
        yield file


def _size(file: Any) -> tuple[int, int]:
    """About how many cells the file holds, and how many bytes in memory.

    Vectors are measured in the first rows: where the file's own counts are damaged, asking for
    them ends the process.
    """
    about, fields = file.metadata, file.schema_arrow
    lists = [field.name for field in fields if is_list(field.type)]
    head = next(file.iter_batches(256, columns=lists), None) if lists else None
    lengths = [pc.max(pc.list_value_length(c)).as_py() or 0 for c in head.columns] if head else []
    n_bytes = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    cells = max(about.num_rows * (len(fields) + sum(lengths)), n_bytes // 8)
    return cells, max(4 * cells, n_bytes)


def _blocks(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, n_rows: int, name: str
) -> Iterator[Block]:
    fields, (ordered, ranges) = schema.names, _pandas_notes(schema)
    kept = [at for at, field in enumerate(fields) if not field.startswith(_ROW_NUMBERS)]
    counters = {key: steps for key, steps in ranges.items() if len(steps) == n_rows}
    if not kept:
        raise ValueError(f"{name} is empty.")
    names = distinct_names([*(fields[at].strip(PADDING) for at in kept), *counters], name)
    done = 0
    for batch in batches:
        batch.validate(full=True)  # text that is not UTF-8 would fail later, obscurely
        columns = [_declared(batch.column(at), ordered.get(fields[at])) for at in kept]
        columns += [pa.array(steps[done : done + len(batch)]) for steps in counters.values()]
        yield Block(names, columns, partial(_row, done), is_last=False)
        done += len(batch)


def _pandas_notes(schema: pa.Schema) -> tuple[dict[str, bool], dict[str, range]]:
    """Whether each categorical column is ordered, and each named index that counts evenly.

    Of such an index pandas saves only the ends and the step.
    """
    ordered, ranges = {}, {}
    with suppress(ValueError, LookupError, TypeError):  # bad notes; the data may be sound
        for column in schema.pandas_metadata["columns"]:
            if column["pandas_type"] == "categorical":
                ordered[column["field_name"]] = bool(column["metadata"]["ordered"])
        for index in schema.pandas_metadata["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None:
                ranges[str(index["name"])] = range(index["start"], index["stop"], index["step"])
    return ordered, ranges


def _declared(cells: pa.Array, ordered: bool | None) -> pa.Array:
    """Parquet keeps the categories of text only. Those of numbers are put in rising order."""
    if ordered is None or not pa.types.is_primitive(cells.type):
        return cells
    levels = cells.drop_null().unique().sort()
    return pa.DictionaryArray.from_arrays(pc.index_in(cells, levels), levels, ordered=ordered)


def _row(done: int, position: int) -> str:
    return f"row {done + position + 1}"


def map_array(path: Path, name: str, copy: bool) -> pd.DataFrame:
    """A frame over a .npy file, with the columns x0, x1, ...

    It stays on disk, unless the file is about to be deleted, which Windows forbids while it is
    mapped.
    """
    try:
        array = np.load(path, mmap_mode="c", allow_pickle=False)
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError, TypeError):
        raise ValueError(
            f"{name} is damaged, or holds Python objects. Save an array of numbers."
        ) from None
    if copy or not array.dtype.isnative:
        size, fits = array.nbytes, array.nbytes <= limits.MAX_WHOLE_BYTES
        array = np.array(array if fits else (), array.dtype.newbyteorder("="))  # ends the mapping
        limits.check_whole(size, name)
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim == 2):
        raise ValueError(f"{name} holds an array of shape {array.shape}, not rows and columns.")
    if not array.size:
        raise ValueError(f"{name} is empty.")
    if array.dtype.names:
        return pd.DataFrame(array)
    array = array[:, None] if array.ndim == 1 else array
    limits.check_columns(array.shape[1], name)
    return pd.DataFrame(array, columns=[f"x{at}" for at in range(array.shape[1])], copy=False)
