"""Reading a table whole, in chunks or as a sample of its rows."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.parsing.column import holds_vectors
from nearwise._io.atomic import PathLike
from nearwise._io.reading.source import open_source
from nearwise._io.reading.typer import Typer
from nearwise._io.table_writer import check_output, write_table
from nearwise._utils.checks import check_count, make_rng
from nearwise._utils.types import Seed

__all__ = ["check_output", "read_chunks", "read_table", "read_whole", "sample_table", "write_table"]


def read_table(
    path: PathLike,
    *,
    model: Any = None,
    types: Mapping[str, str] | None = None,
    columns: Iterable[str] | None = None,
    sheet: str | int | None = None,
    decimal: str | None = None,
    dayfirst: bool | None = None,
    keep_na: bool | None = None,
    encoding: str | None = None,
    max_rows: int | None = None,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Read CSV, TSV, Excel, Parquet, Feather, JSON lines, Stata or .npy, as people save them.

    Parameters
    ----------
    path : str or path
        The format is told from the content. It may be compressed, or a folder of Parquet parts. "-"
        is standard input. A folder of images gives the columns ``path`` and, if it has subfolders,
        ``folder``.
    model : fitted estimator, optional
        Read the columns as this model's training table was read, instead of guessing again.
    types : dict, optional
        Column name to "number", "category", "date", "time", "vector", "text" (as typed), "id" (the
        same, and ``NA`` is no gap) or "ignored" (kept, not checked). It overrides ``model``. Absent
        columns are passed over.
    columns : list of str, optional
        Read only these, in the file's order. Absent ones are passed over.
    sheet : str or int, optional
        A workbook's sheet, by name or counted from 1. By default the first that holds a table.
    decimal : {".", ","}, optional
        The decimal mark, for cells such as 1,234 that can be read in two ways.
    dayfirst : bool, optional
        Whether 01/02/2024 is in February.
    keep_na : bool, optional
        Whether NA, NaN and null are labels in columns of text. By default they are gaps, except
        that NA beside codes such as EU and AS is a label, with a warning.
    encoding : str, optional
        Needed only for text that is not UTF-8, UTF-16 or Windows-1252.
    max_rows : int, optional
        Read an even sample of this many rows, in one pass, so the file may be larger than memory.
        The index then gives each row's position in the file.
    random_state : int, optional
        Chooses that sample.

    Returns
    -------
    DataFrame of shape (n_rows, n_columns)
        Numbers, dates, times of day, text and vectors, with gaps as missing values. Dates that are
        written with an offset from UTC keep it.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import nearwise as nw
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "visits.csv")
    ...     _ = path.write_text("ID;Weight;CRP\\n007;61,5;<0,5\\n012;82;3,25\\n")
    ...     nw.read_table(path).to_dict("list")
    {'ID': ['007', '012'], 'Weight': [61.5, 82.0], 'CRP': [0.5, 3.25]}
    """
    options = {"model": model, "types": types, "columns": columns, "sheet": sheet}
    options |= {"decimal": decimal, "dayfirst": dayfirst, "keep_na": keep_na, "encoding": encoding}
    if max_rows is None:
        return read_whole(path, **options)
    check_count("max_rows", max_rows)
    rng = make_rng(random_state)
    return sample_table(path, max_rows, max_cells=2**62, random_state=rng, **options)[0]


def read_whole(path: PathLike, **options: Any) -> pd.DataFrame:
    """All the frames of :func:`read_chunks`, as one."""
    return _join(list(read_chunks(path, whole=True, **options)))


def read_chunks(
    path: PathLike,
    *,
    whole: bool = False,
    sheet: str | int | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Iterator[pd.DataFrame]:
    """The rows of :func:`read_table` in frames of bounded size, indexed by their position.

    ``whole`` is whether they are all to be held in memory. ``options`` are the :class:`Typer`'s.
    """
    with open_source(path, sheet, encoding, whole) as source:
        yield from Typer(source, **options).frames()


def sample_table(
    path: PathLike,
    max_rows: int | None = None,
    *,
    max_cells: int = 100_000_000,
    first: Any = (),
    random_state: Any = None,
    **options: Any,
) -> tuple[pd.DataFrame, int]:
    """Rows drawn evenly in one pass, in the file's order, and the number of rows in the file.

    A table within both limits comes whole. The index gives each row's position in the file, and
    ``options`` are those of :func:`read_table`. Rows at the positions ``first`` go in before any.
    """
    rng = np.random.default_rng(random_state)
    parts: list[pd.DataFrame] = []
    keys: list[np.ndarray] = []  # the rows with the smallest random keys are an even sample
    bar, size, n_rows = 1.0, 0, 0

    def thin() -> float:
        cut = np.partition(np.concatenate(keys), size)[size]
        for at, key in enumerate(keys):
            parts[at], keys[at] = _rows(parts[at], key < cut), key[key < cut]
        return float(cut)

    for chunk in read_chunks(path, **options):
        size = size or max(1, min(max_rows or max_cells, max_cells // max(1, _width(chunk))))
        n_rows += len(chunk)
        key = rng.random(len(chunk)) - chunk.index.isin(first)
        parts.append(chunk if bar == 1 else _rows(chunk, key < bar))
        keys.append(key[key < bar])
        if sum(map(len, keys)) > 1.25 * size:
            bar = thin()
    if sum(map(len, keys)) > size:
        thin()
    return _join([part for part in parts if len(part)]), n_rows


def _join(frames: list[pd.DataFrame]) -> pd.DataFrame:
    if len(frames) == 1:
        return frames[0]
    last = frames[-1].dtypes
    for name in last.index[[dtype.kind not in "iuf" for dtype in last]]:
        for frame in frames:  # a column has no type until its first value
            if frame[name].dtype.kind == "f" and frame[name].isna().all():
                frame[name] = pd.Series(index=frame.index, dtype=last[name])
    whole = pd.concat(frames)
    for name in last.index[[isinstance(dtype, pd.CategoricalDtype) for dtype in last]]:
        whole[name] = _in_order(whole[name], [frame[name].dtype for frame in frames])
    whole.attrs = frames[-1].attrs
    for frame in frames[:-1]:
        for name, rows in frame.attrs.get("unreadable", {}).items():
            whole.attrs.setdefault("unreadable", {}).setdefault(name, []).extend(rows)
    return whole


def _in_order(cells: pd.Series, dtypes: list[Any]) -> pd.Series:
    """Chunks with different categories join as plain values. Make those categories again."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or not dtypes[-1].ordered:
        return cells.astype("category")
    own = [dtype.categories for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype)]
    levels = pd.Index([*chain(*sorted(own, key=len, reverse=True)), *cells.dropna().unique()])
    levels = levels.unique().sort_values() if levels.dtype.kind in "iufM" else levels.unique()
    return cells.astype(pd.CategoricalDtype(levels, ordered=True))


def _vector_columns(frame: pd.DataFrame) -> list[str]:
    objects = frame.columns[(frame.dtypes == np.dtype(object)).to_numpy()]
    return [name for name in objects if holds_vectors(frame[name])]


def _width(frame: pd.DataFrame) -> int:
    """The numbers in a row, each vector's counted."""
    lengths = [len(frame[name].dropna().iloc[0]) for name in _vector_columns(frame)]
    return frame.shape[1] + sum(lengths)


def _rows(frame: pd.DataFrame, chosen: np.ndarray) -> pd.DataFrame:
    """Vectors are copied: a view would keep its whole block in memory."""
    frame = frame[chosen]
    for name in _vector_columns(frame):
        frame = frame.assign(**{name: frame[name].map(np.copy, na_action="ignore")})
    return frame
