"""The tables whose rows are to be matched: one, or two set one below the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.names import find_column, match_columns
from nearwise._columns.parsing.text import text_of
from nearwise._io.reading.images import is_of_images
from nearwise._io.reading.source import open_source
from nearwise._io.tables import read_table
from nearwise._utils.messages import listing, quietly, warn
from nearwise._utils.types import Array
from nearwise._workflows.dataset import Dataset, load_table
from nearwise._workflows.labels import check_lengths, read_labels, with_labels


@dataclass(frozen=True)
class RecordTables:
    """``source`` names each row's table, if there are two."""

    data: Dataset
    source: Array | None
    places: Array  # each row's position in its file

    @property
    def names(self) -> Array:
        """The IDs or, with none, the positions."""
        ids = self.data.ids
        return self.places if ids is None else ids


def load_records(
    path: Path,
    other: Path | None,
    reading: dict[str, Any],
    *,
    source_column: str | None = None,
    ignore: Sequence[str] = (),
    labels: Path | None = None,
    **roles: Any,
) -> RecordTables:
    """``roles`` are those of ``load_table``. A column to ignore may be in either table."""
    for own in filter(is_of_images, filter(None, [path, other])):
        raise ValueError(f"{own} holds images, and matching compares text. Use `nearwise cluster`.")
    if other is None:
        left_out = [*ignore, *filter(None, [source_column])]
        read = labelled_reader(labels, read_as_typed)
        data = load_table(path, reading, ignore=left_out, read=read, labels=labels, **roles)
        named = source_column and find_column(source_column, data.frame.columns, data.source)
        return RecordTables(
            data, text_of(data.frame[named]) if named else None, np.arange(len(data.frame))
        )
    if source_column or labels:
        raise ValueError("--source and --labels are for one table, and two are given.")
    if path.resolve() == other.resolve():
        raise ValueError(f"{path} is given twice. To find its duplicates, give it once.")
    first, second = (load_table(own, reading, read=read_as_typed, **roles) for own in (path, other))
    found = match_columns(first.frame.columns, list(second.frame.columns))
    renamed = second.frame.rename(
        columns={second.frame.columns[at]: name for name, at in found.items()}
    )
    frame = pd.concat([first.frame, renamed], ignore_index=True)
    left_out = [find_column(name, frame.columns, f"{path} with {other}") for name in ignore]
    data = replace(first, frame=frame, ignore=left_out)
    if lone := [name for name in data.X if name not in found]:
        warn(
            f"Column {listing(lone)} is in only one of the tables, so its words are only sought "
            "anywhere in the other's rows. Give columns that hold the same thing the same name."
        )
    names = [own.name if path.name != other.name else str(own) for own in (path, other)]
    sizes = len(first.frame), len(second.frame)
    source = np.repeat(np.array(names, dtype=object), sizes)
    return RecordTables(data, source, np.concatenate([np.arange(size) for size in sizes]))


def labelled_reader(labels: Path | None, read: Any = read_table) -> Any:
    """A reader for ``load_table`` that sets the columns of ``--labels`` beside the table's."""

    def read_both(path: Path, *, types: dict[str, str], **reading: Any) -> pd.DataFrame:
        frame = read(path, types=types, **reading)
        if labels is None:
            return frame
        more = read_labels(labels, types, reading)
        check_lengths(path, len(frame), labels, len(more))
        return with_labels(frame, more)

    return read_both


def read_as_typed(path: Path, *, types: dict[str, str], **reading: Any) -> pd.DataFrame:
    """As ``read_table``, but as text: a mistyped date or telephone number still tells who it is.

    A user who says how to read numbers or dates gets them read so.
    """
    if {"decimal", "dayfirst"} & reading.keys():
        return read_table(path, types=types, **reading)
    with open_source(path, reading.get("sheet"), reading.get("encoding"), whole=False) as source:
        if source.format != "array":
            with quietly():
                names = next((block.names for block in source.blocks()), [])
            types = dict.fromkeys(names, "text")
        return read_table(source.path if source.is_copy else path, types=types, **reading)
