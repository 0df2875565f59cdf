"""A table made ready for matching: its distinct records, their candidates, and a first guess."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._matching.records.fields import as_frame, number_records, read_fields
from nearwise._matching.records.scorer import Examples
from nearwise._matching.records.search import find_candidates
from nearwise._matching.records.survey import Survey, over_pairs
from nearwise._matching.records.table import Records
from nearwise._supervision.pairs import Pairs, answers
from nearwise._utils.messages import counted, listing, progress
from nearwise._utils.types import Array, Table

_SLOW_ROWS = 20_000


def read_source(source: Any, n_rows: int) -> tuple[Array, list[Any]]:
    """Each row's table as 0 or 1, in the order of their first rows, and the two tables' names."""
    if source is None:
        return np.zeros(n_rows, np.int8), []
    if np.shape(source) != (n_rows,):
        raise ValueError(f"source must hold {n_rows} values, but has shape {np.shape(source)}.")
    codes, names = pd.factorize(np.asarray(source))
    if (codes < 0).any():
        raise ValueError(f"The source of data row {codes.argmin() + 1} is missing.")
    if len(names) != 2:
        raise ValueError(
            f"The source must name two tables, but has {listing(names)}. Without it, any row may "
            "match any other."
        )
    return codes.astype(np.int8), names.tolist()


def in_order(ends: Array, source: Array) -> Array:
    """Pairs with the row of the first source first."""
    return np.where((source[ends[:, 0]] > source[ends[:, 1]])[:, None], ends[:, ::-1], ends)


@dataclass(frozen=True)
class Prepared:
    """Rows that are copies, once case and punctuation are set aside, are one record."""

    names: list[str]  # of all the table's columns
    sources: list[Any]
    records: Records
    record_of: Array  # (n_rows,)
    first_row: Array  # (n_records,)
    candidates: Array  # (n_candidates, 2) records
    guessed: Array  # (n_candidates,) log odds
    survey: Survey
    n_jobs: int | None

    @classmethod
    def of(cls, X: Table, source: Any, ignore: Any, n_jobs: int | None) -> Self:
        """Read the table, search it, and look the candidates over."""
        n_rows = len(as_frame(X))
        side, sources = read_source(source, n_rows)
        fields, names = read_fields(X, ignore, side)
        record_of = number_records(fields, side)
        first_row = np.unique(record_of, return_index=True)[1]
        if n_rows > _SLOW_ROWS:
            progress(f"Searching {counted(n_rows, 'row')} for candidates")
        records = Records([field.take(first_row) for field in fields], side[first_row])
        candidates = in_order(find_candidates(records, n_jobs), records.source)
        if n_rows > _SLOW_ROWS:
            progress(f"Comparing {counted(len(candidates), 'pair')}")
        survey, guessed = Survey.of(records, candidates, n_jobs)
        return cls(
            names, sources, records, record_of, first_row, candidates, guessed, survey, n_jobs
        )

    def features(self, ends: Array) -> Array:
        """Of pairs of records: (n_pairs, n_features)."""
        describe = partial(self.survey.features, self.records)
        return np.asarray(over_pairs(describe, self.records, ends, self.n_jobs))

    def judged(self, pairs: Pairs) -> tuple[Array, Array]:
        """The judged pairs of rows as pairs of records, and their answers."""
        ends, same, _ = answers(pairs)
        return in_order(self.record_of[ends], self.records.source), same

    def examples(self, pairs: Pairs) -> Examples:
        """Those pairs with their features and weights."""
        (ends, same), weight = self.judged(pairs), answers(pairs)[2]
        return Examples(
            ends, self.features(ends), same, weight / (weight.mean() if len(ends) else 1)
        )
