"""The tables whose rows are to be matched: one, or several set one below the other."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.names import find_column, match_columns
from nearwise._columns.parsing.text import text_of
from nearwise._io.reading.images import is_of_images
from nearwise._io.tables import read_table, read_whole
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array
from nearwise._workflows.dataset import Dataset, read_dataset


class RecordTables(NamedTuple):
    """``source`` names each row's table, if there are several."""

    data: Dataset
    source: Array | None
    places: Array  # each row's position in its file

    @property
    def names(self) -> Array:
        """The IDs or, with none, the positions."""
        ids = self.data.ids
        return self.places if ids is None else ids


def load_records(given: dict[str, Any]) -> RecordTables:
    """The ``table`` and ``other`` tables of a command. A column to ignore may be in any."""
    paths, column = [given["table"], *given["other"]], given["source_column"]
    for own in filter(is_of_images, paths):
        raise ValueError(f"{own} holds images, and matching compares text. Use `nearwise cluster`.")
    if len(paths) == 1:
        left_out = [*given["ignore"], *filter(None, [column])]
        data = read_dataset(given | {"ignore": left_out}, read_as_typed)
        source = column and text_of(data.frame[find_column(column, data.frame.columns)])
        return RecordTables(data, source, np.arange(len(data.frame)))
    if column or given.get("labels"):
        raise ValueError("--source and --labels are for one table, and several are given.")
    for twice in np.array(paths)[pd.Index([own.resolve() for own in paths]).duplicated()]:
        raise ValueError(f"{twice} is given twice. To find its duplicates, give it once.")
    each = (given | {"table": own, "ignore": ()} for own in paths)
    first, *rest = (read_dataset(own, read_as_typed) for own in each)
    frames = [first.frame]
    for own in (table.frame for table in rest):
        known = dict.fromkeys(name for frame in frames for name in frame)
        found = match_columns(list(known), list(own.columns))
        frames.append(own.rename(columns={own.columns[at]: name for name, at in found.items()}))
    frame = pd.concat(frames, ignore_index=True)
    left_out = [find_column(name, frame.columns, listing(paths)) for name in given["ignore"]]
    data = replace(first, frame=frame, ignore=left_out)
    if lone := [name for name in data.X if sum(name in own for own in frames) == 1]:
        warn(
            f"Column {listing(lone)} is in only one of the tables, so it says little of a link. "
            "Give columns that hold the same thing the same name."
        )
    is_clear = len({own.name for own in paths}) == len(paths)
    names, sizes = [own.name if is_clear else str(own) for own in paths], list(map(len, frames))
    source = np.repeat(np.array(names, dtype=object), sizes)
    return RecordTables(data, source, np.concatenate([np.arange(size) for size in sizes]))


def read_previous(path: Path, tables: RecordTables) -> pd.Series:
    """The entities that ``match`` wrote: by ID or, if tables share IDs, by source and ID."""
    id_column = str(tables.data.id_column)
    types = dict.fromkeys([id_column, "source", "entity"], "id")
    frame = read_table(path, types=types, columns=list(types))
    ids = text_of(frame[find_column(id_column, frame.columns, path)])
    entity = text_of(frame[find_column("entity", frame.columns, path)])
    if tables.source is None or (pd.Index(ids).is_unique and pd.Index(tables.names).is_unique):
        return pd.Series(entity, ids)
    source = text_of(frame[find_column("source", frame.columns, path)])
    if (gone := set(source) - set(tables.source)) and set(tables.source) - set(source):
        raise ValueError(
            f"{path} is about {listing(gone)}, which is not among the tables. They share IDs, so "
            "give each table the name that it had."
        )
    return pd.Series(entity, [source, ids])


def find_row(tables: RecordTables, name: str) -> int:
    """The row that has this ID or, where tables share it, this ``table:ID``."""
    names = pd.Series(tables.names).astype(str)
    full = names if tables.source is None else tables.source + ":" + names
    if len(rows := np.flatnonzero((names == name) | (full == name))) != 1:
        problem = f"fits {listing(full[rows])}. Give one of those" if len(rows) else "fits no row"
        raise ValueError(f"The ID {name!r} {problem}.")
    return int(rows[0])


def read_as_typed(path: Path, *, types: dict[str, str], **reading: Any) -> pd.DataFrame:
    """As ``read_table``, but as text: a mistyped date or telephone number still tells who it is.

    A user who says how to read numbers or dates gets them read so.
    """
    if {"decimal", "dayfirst"} & reading.keys():
        return read_table(path, types=types, **reading)
    named = {name: "id" for name, kind in types.items() if kind != "ignored"}
    return read_whole(path, types=named, others="text", **reading)
