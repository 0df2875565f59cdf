"""A table made ready for matching: the pairs that are worth comparing, and a guess at each."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._matching.records.cells import Cells
from nearwise._matching.records.fields import Field, as_frame, read_fields
from nearwise._matching.records.guess import Guess
from nearwise._matching.records.meanings import Meanings
from nearwise._matching.records.model import RecordModel, sides_of
from nearwise._matching.records.scorer import Examples
from nearwise._utils.messages import counted, listing, progress
from nearwise._utils.parallel import one_blas_thread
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


class Candidates(NamedTuple):
    """The pairs of a table's rows that may match, as a model scores them."""

    model: RecordModel
    ends: Array  # (n_candidates, 2)
    log_odds: Array
    tested: Examples | None = None  # judged pairs, with their held-out log odds for features


@one_blas_thread()
def prepare(X: Table, source: Any, within: bool, ignore: Any, n_jobs: int | None) -> Candidates:
    """All that needs no answers: read the table, search it, and make the first guess."""
    side, sources = read_source(source, len(as_frame(X)))
    if len(sources) == 1 and not within:
        raise ValueError(
            f"The source names only {listing(sources)}. Without it, any two rows may match."
        )
    if len(side) > _SLOW_ROWS:
        progress(f"Matching {counted(len(side), 'row')}")
    fields, across = read_fields(X, ignore, side, n_jobs), bool(sources) and not within
    cells, meanings = Cells(fields), Meanings.of(fields)
    _check_variety(fields, meanings)
    guess, ends = Guess.of(cells, meanings, sides_of(side, across), n_jobs)
    model = RecordModel(fields, side, across, guess, None, n_jobs)
    model.cells, ends = cells, model.in_order(ends)
    return Candidates(model, ends, model.guessed(ends))


def _check_variety(fields: list[Field], meanings: Meanings) -> None:
    """Refuse a table whose rows would be alike whoever they were."""
    n_rows, counts = len(fields[0].codes), [np.bincount(field.codes) for field in fields]
    bits = sum(-np.log2(np.square(own / n_rows).sum()) for own in counts)
    if n_rows >= 10 and bits < (2 if meanings.is_named else np.log2(n_rows) - 1):
        raise ValueError(
            f"Nothing tells the rows apart: in {listing([field.name for field in fields])}, many "
            "would agree by chance. Add columns that say who or what a row is, such as a name."
        )
