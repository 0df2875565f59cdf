"""What the command remembers of a training table, as plain data in the model's ``table_``.

Import this inside a command's body.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cli.console import counted, say
from nearwise._cli.loading import Cases, text_of
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import spelled
from nearwise._io.model_file import save
from nearwise._utils.types import Array

# Of a larger table only the ID, group, target and named columns are kept.
MOST_CELLS, MOST_COLUMNS = 2**22, 250


def remember(
    model: Any,
    cases: Cases,
    show: Sequence[str] = (),
    *,
    rows: bool = True,
    labels: dict[str, list[Any]] | None = None,
) -> None:
    """Keep the columns' roles and, unless ``rows`` is false, the cells that show a neighbour.

    ``labels`` says what 0 and 1 stand for in each of several targets.
    """
    frame = cases.frame
    kept = {cases.id_column, cases.group, *cases.targets, *show}
    if frame.size <= MOST_CELLS and frame.shape[1] <= MOST_COLUMNS:
        kept |= set(frame.columns) - set(cases.ignore)  # what is ignored is often private
    names = [name for name in frame if rows and name in kept and not holds_vectors(frame[name])]
    model.table_ = {
        "id": cases.id_column,
        "group": cases.group,
        "weight": cases.weight,
        "targets": list(cases.targets),
        "labels": labels or {},
        "width": sum(name == f"x{at}" for at, name in enumerate(frame)),  # of a .npy file
        # Where the rows stand in their file, if they are a sample of it.
        "positions": None if frame.index[-1] == len(frame) - 1 else frame.index.to_numpy(),
        "columns": {name: _packed(frame[name]) for name in names},
    }


def recalled(model: Any) -> dict[str, Any]:
    """The model's ``table_``. A model that the library saved has none, so nothing has a role."""
    blank: dict[str, Any] = {"targets": [], "labels": {}, "width": 0, "columns": {}}
    return getattr(model, "table_", blank | dict.fromkeys(("id", "group", "weight", "positions")))


def recalled_column(model: Any, name: str, rows: Any = slice(None)) -> Array:
    """A remembered column's cells in these rows."""
    packed = recalled(model)["columns"][name]
    if isinstance(packed, tuple):
        codes, labels = packed
        return np.array([*labels, None], dtype=object)[codes[rows]]
    return np.asarray(packed[rows])


def recalled_ids(model: Any, rows: Array) -> Array:
    """The IDs of these training rows or, where they had none, their positions in the table."""
    memory = recalled(model)
    if memory["id"] in memory["columns"]:
        return recalled_column(model, memory["id"], rows)
    return rows if memory["positions"] is None else memory["positions"][rows]


def remember_more(model: Any, frame: pd.DataFrame) -> None:
    """Add the cells of new cases. A column that ``frame`` lacks gets gaps."""
    memory = recalled(model)
    if (positions := memory["positions"]) is not None:
        memory["positions"] = np.append(positions, positions[-1] + 1 + np.arange(len(frame)))
    for name in memory["columns"]:
        old = pd.Series(recalled_column(model, name))
        new = frame[name] if name in frame else pd.Series(np.nan, frame.index)
        if not {old.dtype.kind, new.dtype.kind} <= set("iuf"):
            old, new = pd.Series(text_of(old)), pd.Series(text_of(new))
        memory["columns"][name] = _packed(pd.concat([old, new], ignore_index=True))


def catch_up(model: Any) -> None:
    """Give blank cells to cases that the library added after the command saved the model."""
    memory = recalled(model)
    for packed in [*memory["columns"].values(), memory["positions"]][:1]:
        if packed is not None and hasattr(model, "rows_"):
            known = len(packed[0] if isinstance(packed, tuple) else packed)
            if unknown := model.rows_.shape[0] - known:
                remember_more(model, pd.DataFrame(index=range(unknown)))


def save_with_rows(model: Any, path: Path, n_rows: int) -> None:
    """Save a model that holds its training rows, and say that it does."""
    save(model, path)
    say(
        f"Wrote {path}. It holds {counted(n_rows, 'training row')}, so guard it as you guard the "
        "table.\nTo share a metric without them, fit with --linear and use `nearwise export`."
    )


def _packed(column: pd.Series) -> Array | tuple[Array, list[str]]:
    """Numbers as they are; anything else as positions in a list of its distinct spellings."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return np.asarray(column.to_numpy())
    codes, labels = spelled(column)
    return codes.astype(np.int32), labels
