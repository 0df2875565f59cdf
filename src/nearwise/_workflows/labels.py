"""``--labels``: a second table, whose rows go beside the first's. An array has no room for IDs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from nearwise._columns.image_files import holds_image_names
from nearwise._columns.parsing.column import IMAGE_FOLDER
from nearwise._io.reading.images import SUBFOLDER
from nearwise._io.tables import read_table
from nearwise._utils.messages import listing


def read_labels(path: Path, types: dict[str, str], reading: dict[str, Any]) -> pd.DataFrame:
    """The table of labels. The one column of a .npy file is named "label"."""
    if path.suffix.lower() != ".npy":
        return read_table(path, types=types, **reading)
    labels = read_table(path)
    return (
        labels.set_axis(["label"], axis=1) if labels.shape[1] == 1 else labels.add_prefix("label_")
    )


def with_labels(
    chunks: Iterable[pd.DataFrame],
    table: Path,
    path: Path,
    types: dict[str, str],
    reading: dict[str, Any],
    n_rows: int = 0,
) -> Iterator[pd.DataFrame]:
    """Each chunk of ``table`` with its labels, from the file ``path``.

    A chunk's index gives each row's position in the table. A sample needs the table's ``n_rows``.
    """
    labels = read_labels(path, types, reading)
    for chunk in chunks:
        n_rows = max(n_rows, chunk.index.max() + 1)
        if n_rows <= len(labels):
            yield _beside(chunk, labels)
    if n_rows != len(labels):
        raise ValueError(
            f"{table} has {n_rows:,} rows, but {path} has {len(labels):,} below its header. "
            "They must match row for row."
        )


def _beside(frame: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    labels = _by_image(frame, labels)
    if twice := [name for name in labels if name in frame]:
        raise ValueError(f"The table and its --labels both have a column {twice[0]!r}. Rename one.")
    joined = pd.concat([frame, labels.loc[frame.index]], axis=1)
    joined.attrs = {
        key: own for key, own in labels.attrs.items() if key == IMAGE_FOLDER
    } | frame.attrs
    if words := frame.attrs.get("labels", {}) | labels.attrs.get("labels", {}):
        joined.attrs["labels"] = words
    return joined


def _by_image(frame: pd.DataFrame, labels: pd.DataFrame) -> pd.DataFrame:
    """Labels in the order of a table's images, if both name them. A folder's order is not known."""
    if IMAGE_FOLDER not in frame.attrs or IMAGE_FOLDER not in labels.attrs:
        return labels
    ours, theirs = (
        [name for name in own if holds_image_names(own[name])] for own in (frame, labels)
    )
    if len(ours) != 1 or len(theirs) != 1 or list(frame)[1:] not in ([], [SUBFOLDER]):
        return labels
    named = labels.set_index(labels[theirs[0]].str.replace("\\", "/")).drop(columns=theirs)
    paths = frame[ours[0]]
    if len(absent := paths[~paths.isin(named.index)]):
        raise ValueError(f"--labels has no row for the image {listing(absent)}. Write its path so.")
    return named[~named.index.duplicated()].loc[paths].set_axis(frame.index)
