"""Reading all of a table's columns, and what the encoder learns from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.gaps import gappy_columns, medians, sample_rows
from nearwise._columns.parsing.column import Column, read_column
from nearwise._columns.suspects import is_text_id, warn_of_copies, warn_of_number_ids
from nearwise._utils.messages import listing, warn
from nearwise._utils.types import Array, Matrix, Table


@dataclass(frozen=True)
class Parts:
    """Columns that are numbers already stay in one matrix, which keeps wide tables quick."""

    numbers: Matrix  # (n_rows, len(plain))
    plain: list[int]
    others: dict[int, Column]
    index: Any  # the rows' labels, for messages


@dataclass
class Survey:
    """What was found in each column, by its position in the table."""

    kinds: list[str]
    medians: Array
    gappy: Array
    index: Any
    others: dict[int, Column] = field(default_factory=dict)
    vector_medians: dict[int, Array] = field(default_factory=dict)


def split(
    X: Table,
    positions: Sequence[int],
    names: Sequence[str],
    kinds: Sequence[str | None],
    conventions: Mapping[str, str],
) -> Parts:
    """Read the columns at these positions, which have these names and kinds (None to guess)."""
    framed = isinstance(X, pd.DataFrame)
    dtypes = X.dtypes.tolist() if framed else [X.dtype] * X.shape[1]
    labels = X.index if framed else range(X.shape[0])
    plain, others = [], {}
    for index, (position, kind) in enumerate(zip(positions, kinds, strict=True)):
        code = dtypes[position].kind
        if (kind is None and code in "iuf") or (kind == "number" and code in "iufb"):
            plain.append(index)
        elif sparse.issparse(X):
            raise ValueError(
                f"A sparse matrix holds only numbers, but column {names[index]!r} is a {kind}. "
                "One-hot encode it first, or pass a frame."
            )
        else:
            cells = X[X.columns[position]] if framed else pd.Series(X[:, position])
            others[index] = read_column(cells, names[index], kind, conventions.get(names[index]))
    chosen = [positions[index] for index in plain]
    if chosen != list(range(X.shape[1])):
        X = X.take(chosen, axis=1) if framed else X[:, chosen]
    if framed:
        single = all(dtypes[position] == np.float32 for position in chosen)
        native = all(isinstance(dtypes[position], np.dtype) for position in chosen)
        X = X.to_numpy(
            np.float32 if single else np.float64, **({} if native else {"na_value": np.nan})
        )
    return Parts(X, plain, others, labels)


def survey(X: Table, names: list[str], kinds: list[str | None], y: Any) -> Survey:
    """Find each column's kind, median and gaps, and warn of those that would mislead."""
    used = [position for position, kind in enumerate(kinds) if kind != "ignored"]
    parts = split(X, used, [names[at] for at in used], [kinds[at] for at in used], {})
    found = Survey(
        [kind or "number" for kind in kinds],
        np.zeros(len(names)),
        np.zeros(len(names), bool),
        parts.index,
    )
    rows = sample_rows(X.shape[0], len(used))
    samples = _survey_numbers(found, parts.numbers, [used[at] for at in parts.plain], names, rows)
    for index, column in parts.others.items():
        position = used[index]
        name, found.kinds[position] = names[position], column.kind
        if column.kind == "category" and kinds[position] is None and is_text_id(column, name):
            warn(f"Column {name!r} is ignored: its values hardly repeat, as in an ID or free text.")
            found.kinds[position] = "ignored"
        else:
            found.others[position] = column
            samples += _survey_column(found, column, position, names, rows)
    if len(empty := np.flatnonzero(np.isnan(found.medians))):
        warn(f"Column {listing(names[position] for position in empty)} is empty, and is ignored.")
        for position in empty.tolist():
            found.kinds[position] = "ignored"
    if y is not None and samples:
        labels = [names[position] for positions, _ in samples for position in positions]
        warn_of_copies(np.hstack([part for _, part in samples]), labels, y, rows, X.shape[0])
    return found


def _survey_numbers(
    found: Survey, X: Matrix, positions: list[int], names: list[str], rows: Array
) -> list[tuple[list[int], Array]]:
    """Record gaps and medians, and return the sampled rows to compare with the target."""
    found.gappy[positions] = gappy = gappy_columns(
        X, lambda index: names[positions[index]], found.index
    )
    if sparse.issparse(X):
        found.medians[positions] = medians(X, gappy)
        return []
    sample = X[rows]
    ordered = np.sort(sample, axis=0)
    found.medians[positions] = medians(X, gappy, ordered)
    if positions and found.kinds[positions[0]] == "number":
        warn_of_number_ids(X, ordered, [names[position] for position in positions])
    return [(positions, sample)]


def _survey_column(
    found: Survey, column: Column, position: int, names: list[str], rows: Array
) -> list[tuple[list[int], Array]]:
    values = column.values
    if column.kind == "category":
        found.gappy[position] = np.isnan(values).any()
        found.medians[position] = 0 if column.labels else np.nan
        return [([position], values[rows, None])]
    if column.kind != "vector":
        return _survey_numbers(found, values[:, None], [position], names, rows)
    gappy = gappy_columns(values, lambda _: names[position], found.index)
    sample = values[sample_rows(*values.shape)]
    found.gappy[position] = gappy.any()
    found.medians[position] = 0 if values.size else np.nan
    if values.size:
        middle = medians(values, gappy, np.sort(sample, axis=0))
        found.vector_medians[position] = np.nan_to_num(middle)
    return []
