"""Exact search among the cases that a user chooses for each query."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from nearwise._cases.conditions import Conditions
from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._columns.names import find_column
from nearwise._search.exact import rank_candidates
from nearwise._utils.blocks import dense, slices
from nearwise._utils.checks import check_number
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Matrix

_SCORES_AT_ONCE = 2**21
_SPARE = 8  # candidates past the last neighbour, for the rounding of a matrix product


@dataclass(frozen=True)
class Choice:
    """A query may find the cases that have its key and, if there are dates, are earlier."""

    points: tuple[Array, Array]  # of the queries, and of the cases
    keys: tuple[Array, Array]  # -1 matches nothing
    dates: tuple[Array, Array] | None
    order: Array  # in which the cases tie

    @classmethod
    def of(
        cls,
        conditions: Conditions,
        points: Array,
        same: Any = None,
        before: Any = None,
        among: Any = None,
        emphasize: Any = None,
    ) -> Self:
        """From the arguments of ``similar_cases``, for queries at these points."""
        cases = conditions.cases
        own, theirs = conditions.keys(as_list(same))
        if among is not None:
            theirs = np.where(conditions.subset(among), theirs, -1)
        both = points, cases.index.points
        if shares := _shares(emphasize, conditions.encoder):
            both = _emphasized(points, conditions.encoded, cases, conditions.encoder, shares)
        dates = None if before is None else conditions.dates(before)
        return cls(both, (own, theirs), dates, cases.shuffled)

    @one_blas_thread()
    def nearest(
        self, queries: Array, k: int, groups: tuple[Array, Array] | None
    ) -> tuple[Array, Array]:
        """As ``Index.nearest``, for the queries at these positions. ``groups`` covers them all."""
        distances, found = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)
        members = _members(self.keys[1][self.order])
        for key, asking in _members(self.keys[0][queries]).items():
            if key not in members:
                continue
            allowed = self.order[members[key]]
            near = self.points[1][allowed].astype(np.float64)
            centre = near.mean(axis=0)
            near -= centre
            norms, depth = np.einsum("ij,ij->i", near, near), min(k + _SPARE, len(near))
            for block in slices(len(asking), _SCORES_AT_ONCE // len(near)):
                own = queries[asking[block]]
                points = self.points[0][own] - centre
                scores = norms - 2 * points @ near.T
                if self.dates is not None:  # a gap is earlier than nothing
                    scores[~(self.dates[1][allowed] < self.dates[0][own, None])] = np.inf
                if groups is not None:
                    scores[groups[1][allowed] == groups[0][own, None]] = np.inf
                best = np.sort(np.argpartition(scores, depth - 1, axis=1)[:, :depth])
                best[np.isinf(np.take_along_axis(scores, best, axis=1))] = -1
                distances[asking[block]], best = rank_candidates(near, points, best, k)
                found[asking[block]] = np.where(best < 0, -1, allowed[best])
        return distances, found


def as_list(names: Any) -> list[Any]:
    """None, one name or several, as a list."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def _members(keys: Array) -> dict[int, Array]:
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    sets = zip(distinct.tolist(), np.split(order, starts[1:]), strict=True)
    return {key: rows for key, rows in sets if key >= 0}


def _shares(emphasize: Any, encoder: Encoder) -> dict[int, float]:
    """Each named column's position among the encoder's, and its share of the distance."""
    if not isinstance(emphasize, Mapping):
        names = as_list(emphasize)
        emphasize = {name: 0.5 / len(names) for name in names}
    shares = {}
    for name, share in emphasize.items():
        check_number(f"The share of {name!r}", share, 0, 1, strict=True)
        used = find_column(str(name), encoder.columns, "The model's distance")
        shares[encoder.columns.index(used)] = float(share)
    if sum(shares.values()) >= 1:
        raise ValueError("The emphasized columns' shares must add up to less than 1.")
    return shares


def _emphasized(
    points: Array, encoded: Matrix, cases: CaseStore, encoder: Encoder, shares: dict[int, float]
) -> tuple[Array, Array]:
    """The points, joined by columns that make up these shares of the mean squared distance."""
    variance = float(cases.index.points.var(axis=0, dtype=np.float64).sum()) or 1.0
    rest = np.sqrt(1 - sum(shares.values()))
    own, theirs = [rest * points], [rest * cases.index.points]
    for index, share in shares.items():
        at = np.flatnonzero(encoder.source == index)
        known, spreads = dense(cases.rows[:, at][cases.positions]), np.ones(len(encoder.source))
        spreads[at] = known.std(axis=0)
        # Flags keep their unit, so that a rare category is no farther than a common one.
        scales = np.where(encoder.indicator[at], 1, encoder.scales(spreads)[at])
        scales *= np.sqrt(share * variance) / (np.linalg.norm(scales * spreads[at]) or 1.0)
        own.append(dense(encoded[:, at]) * scales)
        theirs.append(known * scales)
    return np.hstack(own), np.hstack(theirs)
