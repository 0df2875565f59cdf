"""Answering for rows that are given after the fit, which may be the fitted ones or new."""

from functools import partial
from typing import NamedTuple

import numpy as np

from nearwise._matching.records.fields import Field
from nearwise._matching.records.model import RecordModel
from nearwise._matching.records.resolution import Resolution
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import map_rows
from nearwise._utils.types import Array

_BLOCK_ROWS = 5000
_COPY = 10.0  # the least log odds, across tables, of a row and its exact copy


class Located(NamedTuple):
    """Pairs of a table's rows, found among the fitted rows where they are copies of those."""

    fields: list[Field]
    ends: Array  # (n_pairs, 2) rows of that table
    old: Array  # (n_pairs, 2) fitted rows, or -1
    is_new: Array  # (n_rows,)

    @classmethod
    def of(
        cls, model: RecordModel, found: Resolution, fields: list[Field], ends: Array
    ) -> "Located":
        fitted, given = np.split(model.contents(fields), [len(model.source)])
        if np.array_equal(fitted[found.record_of], given):
            return cls(fields, ends, ends, np.zeros(len(given), dtype=bool))
        # Where both tables hold a copy, the first end is taken for the first table's.
        rows = np.full((2, max(fitted.max(), given.max()) + 1), -1)
        rows[model.source, fitted] = found.first_row
        rows = np.where(rows < 0, rows[::-1], rows)
        return cls(fields, ends, rows[[0, 1], given[ends]], rows[0, given] < 0)

    def measured(
        self, model: RecordModel, found: Resolution, measure: str, n_jobs: int | None
    ) -> Array:
        """What the model's method of this name gives for each pair.

        New rows are set among the fitted ones, and one another.
        """
        records, known = found.record_of[self.old], (self.old >= 0).all(axis=1)
        values = getattr(model, measure)(records[known], n_jobs)
        if known.all():
            return values
        ends, records, is_old = self.ends[~known], records[~known], self.old[~known] >= 0
        side = np.zeros(len(self.is_new), np.int8)
        if model.scorer.sided:  # a new row is of the table that its partner is not, or by its place
            side -= 1
            side[ends] = np.where(is_old[:, ::-1], 1 - model.source[records[:, ::-1]], [0, 1])
        rows = np.flatnonzero(self.is_new & (side >= 0))
        fields = [field.take(rows) for field in self.fields]
        both, old, _ = model.with_new(fields, side[rows], records[is_old], n_jobs)
        places = np.where(
            is_old, np.searchsorted(old, records), len(old) + np.searchsorted(rows, ends)
        )
        result = np.empty((len(self.ends), *values.shape[1:]))
        result[known], result[~known] = values, getattr(both, measure)(places, n_jobs)
        return result


def best_old(
    model: RecordModel, fields: list[Field], sides: Array, n_jobs: int | None
) -> tuple[Array, Array, Array]:
    """For each new row: its likeliest old record or -1, the log odds, and each field's evidence.

    ``sides`` is (n_rows, n_tries): each row is tried as a row of each of those sources.
    """
    model.index  # noqa: B018  (built once, before the work is shared)
    return map_rows(
        partial(_by_blocks, model, fields, sides, n_jobs), np.arange(len(sides)), n_jobs
    )


def _by_blocks(
    model: RecordModel, fields: list[Field], sides: Array, n_jobs: int | None, rows: Array
) -> tuple[Array, Array, Array]:
    blocks = (rows[block] for block in slices(len(rows), _BLOCK_ROWS))
    parts = [
        _best_old(model, [f.take(own.repeat(sides.shape[1])) for f in fields], sides[own], n_jobs)
        for own in blocks
    ]
    best, log_odds, evidence = map(np.concatenate, zip(*parts, strict=True))
    return best, log_odds, evidence


def _best_old(
    model: RecordModel, fields: list[Field], sides: Array, n_jobs: int | None
) -> tuple[Array, Array, Array]:
    both, old, ends = model.with_new(fields, sides.ravel(), None, n_jobs)
    scores = both.log_odds(ends, n_jobs)
    if model.scorer.sided:  # its copy has the same partner, and would count as its rival
        copies = np.equal(*both.contents()[ends].T)
        scores[copies] = np.maximum(scores[copies], _COPY)
    asking = (ends[:, 0] - len(old)) // sides.shape[1]
    order = np.lexsort((ends[:, 1], -scores, asking))
    chosen = order[np.unique(asking[order], return_index=True)[1]]
    best, log_odds = np.full(len(sides), -1), np.full(len(sides), -np.inf)
    evidence = np.zeros((len(sides), len(fields)))
    rows = asking[chosen]
    best[rows], log_odds[rows] = old[ends[chosen, 1]], scores[chosen]
    evidence[rows] = both.evidence(ends[chosen], n_jobs)
    return best, log_odds, evidence
