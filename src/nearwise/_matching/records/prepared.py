"""A table made ready for matching: its cells, their candidates, and a first guess."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._matching.records.cells import Cells
from nearwise._matching.records.fields import Field, as_frame, read_fields
from nearwise._matching.records.guess import Guess
from nearwise._matching.records.meanings import Meanings
from nearwise._matching.records.model import RecordModel, sides_of
from nearwise._utils.messages import counted, listing, progress
from nearwise._utils.types import Array, Table

_SLOW_ROWS = 20_000


def read_source(source: Any, n_rows: int) -> tuple[Array, list[Any]]:
    """Each row's table, numbered in the order of their first rows, and the tables' names."""
    if source is None:
        return np.zeros(n_rows, np.int32), []
    if np.shape(source) != (n_rows,):
        raise ValueError(f"source must hold {n_rows} values, but has shape {np.shape(source)}.")
    codes, names = pd.factorize(np.asarray(source))
    if (codes < 0).any():
        raise ValueError(f"The source of data row {codes.argmin() + 1} is missing.")
    return codes.astype(np.int32), names.tolist()


@dataclass(frozen=True)
class Prepared:
    """All that needs no answers. Its model has no scorer yet."""

    model: RecordModel
    candidates: Array  # (n_candidates, 2) rows
    guessed: Array  # (n_candidates,) log odds

    @classmethod
    def read(cls, X: Table, source: Any, within: bool, ignore: Any, n_jobs: int | None) -> Self:
        """Read the table, search it, and make the first guess."""
        n_rows = len(as_frame(X))
        side, sources = read_source(source, n_rows)
        if len(sources) == 1 and not within:
            raise ValueError(
                f"The source names only {listing(sources)}. Without it, any two rows may match."
            )
        if n_rows > _SLOW_ROWS:
            progress(f"Matching {counted(n_rows, 'row')}")
        fields = read_fields(X, ignore, side, n_jobs)
        _check_variety(fields)
        return cls.of(fields, side, bool(sources) and not within, n_jobs)

    @classmethod
    def of(cls, fields: list[Field], source: Array, across: bool, n_jobs: int | None) -> Self:
        cells = Cells(fields)
        guess, candidates = Guess.of(cells, Meanings.of(fields), sides_of(source, across), n_jobs)
        model = RecordModel(fields, source, across, guess, None, None)
        model.cells, model.n_jobs = cells, n_jobs
        candidates = model.in_order(candidates)
        return cls(model, candidates, model.guessed(candidates))


def _check_variety(fields: list[Field]) -> None:
    """Refuse a table whose rows would be alike whoever they were."""
    n_rows, counts = len(fields[0].codes), [np.bincount(field.codes) for field in fields]
    bits = sum(-np.log2(np.square(own / n_rows).sum()) for own in counts)
    if n_rows >= 10 and bits < (2 if Meanings.of(fields).is_named else np.log2(n_rows) - 1):
        raise ValueError(
            f"Nothing tells the rows apart: in {listing([field.name for field in fields])}, many "
            "would agree by chance. Add columns that say who or what a row is, such as a name."
        )
