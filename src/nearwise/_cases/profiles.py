"""How a row differs from its cohort, and its cohort from all the cases, column by column."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._cases.similar import Found
from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._columns.inputs import as_table
from nearwise._math.hashing import row_hashes
from nearwise._math.linalg import reciprocal
from nearwise._utils.blocks import dense
from nearwise._utils.types import Array, Matrix, Table

_STATISTICS = {"number": "mean", "date": "mean year", "category": "share", "ticks": "share"}


class Profile(NamedTuple):
    """One column of the cases: numbers with NaN for a gap, or a key for each category."""

    column: int  # among the encoder's columns
    statistic: str
    values: Array


def profiles(store: CaseStore, encoder: Encoder) -> list[Profile]:
    """Of the columns that a mean or a share can sum up. Texts and images have none."""
    if not (rows := store.case_rows()).shape[1]:
        return []
    statistics = [_STATISTICS.get(encoder.column_types[name]) for name in encoder.columns]
    return [
        Profile(index, statistic, _values(rows, encoder, index, statistic))
        for index, statistic in enumerate(statistics)
        if statistic is not None
    ]


def compare_columns(known: list[Profile], encoder: Encoder, X: Table, found: Found) -> pd.DataFrame:
    """See ``Cohort.columns``."""
    (encoded, gaps), is_case = encoder.read(X), found.cases >= 0
    figures = np.empty((3, len(is_case), len(known)))
    for at, (index, statistic, values) in enumerate(known):
        own = _values(encoded, encoder, index, statistic)
        if statistic == "share":
            counts = pd.Series(values).value_counts(normalize=True)
            everyone = counts.reindex(own).fillna(0).to_numpy()
            near = values[found.cases] == own[:, None]
            own, spread = np.ones(len(own)), np.sqrt(everyone * (1 - everyone))
        else:
            everyone, spread = pd.Series(values).agg(["mean", "std"])
            near, own = values[found.cases], np.where(gaps.get(index, False), np.nan, own)
        cohort = pd.DataFrame(np.where(is_case, near, np.nan)).mean(axis=1).to_numpy()
        difference = (own - cohort) * reciprocal(np.atleast_1d(spread))
        figures[..., at] = np.broadcast_arrays(cohort, everyone, difference)
    places = [own.column for own in known]
    lines = {
        "query_id": np.repeat(found.names, len(known)),
        "column": np.tile(np.array(encoder.columns)[places], len(is_case)),
        "value": typed_cells(encoder, X)[:, places].ravel(),
        "statistic": np.tile([own.statistic for own in known], len(is_case)),
    }
    named = zip(("cohort", "all_cases", "difference"), figures.reshape(3, -1), strict=True)
    return pd.DataFrame(lines | dict(named))


def typed_cells(encoder: Encoder, X: Table) -> Array:
    """The cells of the columns that are used, as they were given: (n_rows, n_columns)."""
    table, given = as_table(X)
    places = encoder.find(table, given)
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, places].to_numpy(object)
    return dense(table[:, places]).astype(object)


def with_unreadable(table: pd.DataFrame, encoder: Encoder, X: Table) -> pd.DataFrame:
    """The answers for X with a second column, if one is needed, that names its unusable cells."""
    if unreadable := encoder.unreadable(X):
        names, marks = np.array(list(unreadable)), np.transpose(list(unreadable.values()))
        table.insert(1, "unreadable", ["; ".join(names[row]) for row in marks])
    return table


def _values(rows: Matrix, encoder: Encoder, index: int, statistic: str) -> Array:
    cells = dense(rows[:, np.flatnonzero(encoder.source == index)])
    if statistic == "share":
        return row_hashes(cells.astype(np.float32))
    values = cells[:, 0] if statistic == "mean" else 1970 + cells[:, 0] / 365.2425
    return np.where(cells[:, -1] == 1, np.nan, values) if encoder.flagged[index] else values
