"""Answering for rows that are given after the fit, which may be the fitted ones or new."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._matching.records.cells import Cells
from nearwise._matching.records.fields import Field
from nearwise._matching.records.model import RecordModel
from nearwise._matching.records.search import row_keys
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import map_rows
from nearwise._utils.types import Array

_BLOCK_ROWS = 5000
_COPY = 10.0  # the least log odds, across tables, of a row and its exact copy


class Located(NamedTuple):
    """Pairs of a table's rows, found among the fitted rows where they are copies of those."""

    fields: list[Field]
    ends: Array  # (n_pairs, 2) rows of that table
    old: Array  # (n_rows,) fitted rows, or -1

    @classmethod
    def of(cls, model: RecordModel, fields: list[Field], ends: Array) -> "Located":
        """The nth copy of a row stands for the nth fitted one."""
        fitted, given = (pd.Series(row_keys(cells)) for cells in (model.cells, Cells(fields)))
        fitted, given = (
            pd.MultiIndex.from_arrays([own, own.groupby(own).cumcount()]) for own in (fitted, given)
        )
        return cls(fields, ends, fitted.get_indexer(given))

    def measured(self, model: RecordModel, measure: str) -> Array:
        """What the model's method of this name gives for each pair.

        New rows are set among the fitted ones, and one another.
        """
        old = self.old[self.ends]
        known = (old >= 0).all(axis=1)
        values = getattr(model, measure)(old[known])
        if known.all():
            return np.asarray(values)
        ends, old, side = self.ends[~known], old[~known], np.zeros(len(self.old), np.int32)
        if model.sided:  # a new row is of the table that its partner is not, or by its place
            side -= 1
            side[ends] = np.where(old[:, ::-1] >= 0, 1 - model.source[old[:, ::-1]], [0, 1])
        rows = np.flatnonzero((self.old < 0) & (side >= 0))
        fields = [field.take(rows) for field in self.fields]
        both, kept, _ = model.with_new(fields, side[rows], old[old >= 0])
        places = np.where(
            old >= 0, np.searchsorted(kept, old), len(kept) + np.searchsorted(rows, ends)
        )
        result = np.empty((len(self.ends), *values.shape[1:]))
        result[known], result[~known] = values, getattr(both, measure)(places)
        return result


def best_old(model: RecordModel, fields: list[Field], sides: Array) -> tuple[Array, Array, Array]:
    """For each new row: its likeliest old row or -1, the log odds, and each field's evidence.

    ``sides`` is (n_rows, n_tries): each row is tried as a row of each of those sources.
    """
    _ = (
        model.index,
        model.comparer,
        model.scorer and model.tokens,
    )  # built before the work is shared
    return map_rows(partial(_by_blocks, model, fields, sides), np.arange(len(sides)), model.n_jobs)


def _by_blocks(
    model: RecordModel, fields: list[Field], sides: Array, rows: Array
) -> tuple[Array, Array, Array]:
    blocks = (rows[block] for block in slices(len(rows), _BLOCK_ROWS))
    parts = [
        _best_old(model, [field.take(own.repeat(sides.shape[1])) for field in fields], sides[own])
        for own in blocks
    ]
    best, log_odds, evidence = map(np.concatenate, zip(*parts, strict=True))
    return best, log_odds, evidence


def _best_old(model: RecordModel, fields: list[Field], sides: Array) -> tuple[Array, Array, Array]:
    both, old, ends = model.with_new(fields, sides.ravel(), None)
    scores = both.log_odds(ends)
    if model.sided and model.scorer:  # its copy has the same partner, and would count as its rival
        copies = np.equal(*row_keys(both.cells)[ends].T)
        scores[copies] = np.maximum(scores[copies], _COPY)
    asking = (ends[:, 0] - len(old)) // sides.shape[1]
    order = np.lexsort((ends[:, 1], -both.comparer.of_rows(ends), -scores, asking))
    chosen = order[np.unique(asking[order], return_index=True)[1]]
    best, log_odds = np.full(len(sides), -1), np.full(len(sides), -np.inf)
    evidence, rows = np.zeros((len(sides), len(fields))), asking[chosen]
    best[rows], log_odds[rows] = old[ends[chosen, 1]], scores[chosen]
    evidence[rows] = both.evidence(ends[chosen])
    return best, log_odds, evidence
