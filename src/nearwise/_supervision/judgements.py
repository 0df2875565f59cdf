"""What Pairs and Comparisons share: judgements about rows that follow those rows."""

import copy
from typing import Annotated, Any, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd

from nearwise._utils.checks import check_count
from nearwise._utils.messages import listing
from nearwise._utils.types import Array


class Judgements:
    """Judgements that name rows of a table by position.

    To scikit-learn they look like one more array with an entry per row, so cross-validation
    indexes them, and each fold gets the judgements among its own rows.
    """

    n_rows: Annotated[int, "n_rows"]
    _weights: ClassVar[dict[str, str]]  # for each attribute that holds rows, that of their weights

    def __init__(self, n_rows: int) -> None:
        check_count("n_rows", n_rows, 0)
        self.n_rows = int(n_rows)

    @property
    def shape(self) -> tuple[int]:
        """``(n_rows,)``."""
        return (self.n_rows,)

    def __len__(self) -> int:
        return self.n_rows

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        """Judgements are asked for their values only when they were passed in y's place."""
        name = type(self).__name__.lower()
        raise ValueError(f"Pass {name} by name: fit(X, {name}={name}).")

    def __getitem__(self, rows: Any) -> Self:
        """The judgements among these rows (positions, a mask or a slice), renumbered."""
        if isinstance(rows, tuple) and len(rows) == 2 and rows[1] is Ellipsis:
            rows = rows[0]
        chosen = np.arange(self.n_rows)[rows]
        if chosen.ndim != 1:
            raise TypeError(f"Index {type(self).__name__} by several rows, a mask or a slice.")
        position = np.full(self.n_rows, -1)
        position[chosen[::-1]] = np.arange(len(chosen))[::-1]  # a repeated row: its first copy
        part = copy.copy(self)
        part._renumber(position, len(chosen))  # noqa: SLF001
        return part

    def _renumber(self, position: Array, n_rows: int) -> None:
        self.n_rows = n_rows
        for name, weight in self._weights.items():
            rows = position[getattr(self, name)]
            self._hold(name, rows, getattr(self, weight) * (rows >= 0).all(axis=1))

    def _hold(self, name: str, rows: Array, weights: Any) -> None:
        """Keep those that have weight, locked: they are validated once, so they must not change."""
        weight = check_weights(self._weights[name], weights, len(rows))
        for attribute, array in (name, rows[weight > 0]), (self._weights[name], weight[weight > 0]):
            array.flags.writeable = False
            setattr(self, attribute, array)

    def _positions(self, name: str, rows: Any, widths: tuple[int, ...]) -> Array:
        """Validated row positions, one judgement per line."""
        if rows is None:
            rows = []
        try:
            array = np.array(rows if hasattr(rows, "shape") else list(rows))
        except ValueError:  # entries of unlike lengths
            array = np.empty(1)
        if array.dtype == object:  # as pandas holds nullable integers
            array = np.array(array.tolist())
        if array.size == 0:
            array = np.empty((0, widths[-1]), dtype=np.intp)
        if array.ndim != 2 or array.shape[1] not in widths:
            sizes = " or ".join(map(str, widths))
            raise ValueError(f"Each entry of {name} must hold {sizes} row positions.")
        kind = array.dtype.kind
        if kind not in "iu" and not (kind == "f" and np.all(array == np.floor(array))):
            raise ValueError(
                f"{name} must hold row positions. For IDs, use {type(self).__name__}.from_ids."
            )
        outside = ((array < 0) | (array >= self.n_rows)).any(axis=1)
        if outside.any():
            raise ValueError(
                f"{name} holds {tuple(array[outside][0].tolist())}, but positions run from 0 to "
                f"{self.n_rows - 1}. For IDs, use {type(self).__name__}.from_ids."
            )
        return array.astype(np.intp)


def check_weights(name: str, weights: Any, count: int) -> Array:
    """One finite, non-negative weight per item; None means all 1."""
    array = np.ones(count) if weights is None else np.array(weights, dtype=np.float64)
    if array.ndim == 0:
        array = np.full(count, array)
    if array.shape != (count,):
        raise ValueError(f"{name} must hold {count} numbers, but has shape {array.shape}.")
    if not np.isfinite(array).all() or (array < 0).any():
        raise ValueError(f"{name} must be finite and not negative.")
    return array


def positions_of(ids: Any, named: Any) -> Array:
    """Where each of the IDs in ``named`` stands in the ID column, in the shape of ``named``."""
    column = pd.Index(np.asarray(ids, dtype=object), dtype=object)
    named = [] if named is None else named if hasattr(named, "shape") else list(named)
    wanted = np.array(named, dtype=object)
    flat = pd.Index(wanted.ravel(), dtype=object)
    repeated = column.duplicated(keep=False)
    if (unclear := flat[flat.isin(column[repeated])]).size:
        raise ValueError(
            f"ID {listing(unclear.unique())} stands on several rows, so a judgement cannot name it."
        )
    found = column[~repeated].get_indexer(flat)
    if (found < 0).any():
        raise ValueError(f"No row of the table has the ID {listing(flat[found < 0].unique())}.")
    return np.flatnonzero(~repeated)[found].reshape(wanted.shape)
