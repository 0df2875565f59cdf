"""Reading new rows as a model read its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.records import records_of
from nearwise._columns.names import find_column, match_columns, with_columns
from nearwise._columns.parsing.text import text_of
from nearwise._io.atomic import current_run
from nearwise._io.reading.images import is_of_images
from nearwise._io.tables import read_chunks, read_table
from nearwise._metrics.table_estimator import roles_of
from nearwise._utils.blocks import slices
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array
from nearwise._workflows.dataset import source_name
from nearwise._workflows.labels import with_labels

_MOST_CELLS = 2**22  # of the results that are held at once
_MANY_ROWS = 20  # a column may well be empty in fewer


@dataclass(frozen=True)
class NewRows:
    """Some of a table's rows. ``frame`` has their positions, and the model's names of columns."""

    frame: pd.DataFrame
    X: Any
    id_column: str | None
    group: str | None

    @property
    def ids(self) -> Array:
        """Each row's ID or, where there is none, its position from 0."""
        if self.id_column is None:
            return np.asarray(self.frame.index)
        return text_of(self.frame[self.id_column])

    @property
    def groups(self) -> Array | None:
        """Each row's group, as text."""
        return None if self.group is None else text_of(self.frame[self.group])

    def labelled(self, answers: pd.DataFrame, show: Sequence[str] = ()) -> pd.DataFrame:
        """The answers, a row for each of these, between their IDs and the columns to show."""
        front = {} if self.id_column is None else {self.id_column: self.ids}
        back = {name: self.frame[name].to_numpy() for name in show if name not in front}
        return with_columns(answers.reset_index(drop=True), front, back)


def read_queries(
    model: Any,
    table: Path,
    reading: dict[str, Any],
    *,
    id_column: str | None = None,
    labels: Path | None = None,
    needed: Sequence[str] = (),
    wanted: Sequence[str] = (),
    numbers: Sequence[str] = (),
    whole: bool = False,
    width: int = 0,
) -> Iterator[NewRows]:
    """The table in chunks, or ``whole``, with the model's columns matched by name.

    ``needed`` names other columns that must be there, and ``wanted`` some that may be. They are
    read as typed, unless they are among ``numbers`` or were numbers in training. If each row
    leads to ``width`` results, the chunks are the smaller.
    """
    known, inputs, records = roles_of(model), _input_types(model), records_of(model)
    needed = [*needed, *filter(None, [id_column])]
    if id_column is None and is_of_images(table):
        id_column = next((name for name, kind in inputs.items() if kind == "image"), None)
    id_column = id_column or known.id
    kept = records.columns if records else {}
    numbers = [*numbers, *(name for name, cells in kept.items() if type(cells) is not tuple)]
    others = [name for name in (id_column, known.group, *wanted, *needed) if name is not None]
    used = match_columns(others, list(inputs))
    extras = {name: "number" if name in numbers else "text" for name in others if name not in used}
    extras |= {name: "id" for name in (id_column, known.group) if name in extras}
    types, is_array = inputs | extras, table.suffix.lower() == ".npy"
    columns = list(types) if inputs and not is_array else None
    settings: dict[str, Any] = {"types": types, "columns": columns}
    if inputs and hasattr(model, "encoder_"):
        settings |= {"types": extras, "model": model}
    settings |= reading
    chunks: Any = [read_table(table, **settings)] if whole else read_chunks(table, **settings)
    if labels is not None:
        chunks = with_labels(chunks, table, labels, types, reading)
    if width:
        chunks = (own.iloc[at] for own in chunks for at in slices(len(own), _MOST_CELLS // width))
    n_rows, empty, source = 0, pd.Index(list(inputs)), source_name(table, labels)
    for chunk in chunks:
        names = [str(name) for name in chunk.columns]
        found = match_columns(types, names)
        if absent := [name for name in inputs if name not in found]:
            raise ValueError(f"{source} lacks the column {listing(absent)}, which the model needs.")
        if is_array and inputs and f"x{known.width or model.n_features_in_}" in names:
            raise ValueError(f"{table} has more columns than the array the model learned from.")
        frame = chunk.rename(columns={chunk.columns[at]: name for name, at in found.items()})
        for name in needed:
            if name not in frame:  # another spelling of a column that the model has named
                frame[name] = frame[find_column(name, frame.columns, source)]
        current_run().columns = [str(name) for name in frame.columns]
        X = frame[list(inputs)] if inputs else _by_position(model, frame, others, source)
        empty = empty[frame[empty].isna().all().to_numpy(bool)]
        roles = [name if name in frame else None for name in (id_column, known.group)]
        yield NewRows(frame, X, *roles)
        n_rows += len(frame)
    if not n_rows:
        raise ValueError(f"{table} has no rows.")
    if len(empty) and n_rows >= _MANY_ROWS:
        warn(f"{source}: the model uses the column {listing(empty)}, which is empty in every row.")


def _input_types(model: Any) -> dict[str, str]:
    """The columns that the model uses, and their types; none if it was fitted on an array."""
    if not hasattr(model, "feature_names_in_"):
        return {}
    kinds = getattr(model, "column_types_", dict.fromkeys(model.feature_names_in_, "number"))
    return {name: kind for name, kind in kinds.items() if kind != "ignored"}


def _by_position(model: Any, frame: pd.DataFrame, others: Sequence[str], source: str) -> Array:
    rest = frame.drop(columns=others, errors="ignore")
    X = rest.to_numpy()
    if X.shape[1] == 1 and np.ndim(X[0, 0]):  # a column of vectors
        X = np.stack(X[:, 0].tolist())
    if X.shape[1] != model.n_features_in_:
        raise ValueError(
            f"{source} has {X.shape[1]} columns, but the model was fitted on an array of "
            f"{model.n_features_in_}, without names. Give it just those, in order."
        )
    return X
