"""Exact search among the cases that a user chooses for each query."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.conditions import Conditions
from nearwise._cases.store import Search
from nearwise._columns.encoder import Encoder
from nearwise._columns.names import find_column
from nearwise._search.exact import rank_candidates
from nearwise._utils.blocks import dense, slices
from nearwise._utils.checks import check_number
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array

_SCORES_AT_ONCE = 2**21
_SPARE = 8  # candidates past the last neighbour, for the rounding of a matrix product


def chosen_search(
    conditions: Conditions,
    points: Array,
    groups: Array | None,
    same: Any = None,
    before: Any = None,
    among: Any = None,
    emphasize: Any = None,
) -> Search:
    """As ``CaseStore.search``, under the filters of ``similar_cases``.

    A query may find the cases that have its key and, if there are dates, are earlier.
    """
    cases = conditions.cases
    if not cases.rows.shape[1] and any(own is not None for own in (same, before, emphasize)):
        raise ValueError("The model keeps none of its cases' columns. Fit it again.")
    keys, case_keys = conditions.keys(_as_list(same))  # -1 matches nothing
    if among is not None:
        case_keys = np.where(conditions.subset(among), case_keys, -1)
    points, case_points = _emphasized(points, conditions, _shares(emphasize, conditions.encoder))
    dates = None if before is None else conditions.dates(before)
    members = _members(case_keys[cases.shuffled])

    @one_blas_thread()
    def nearest(queries: Array, k: int) -> tuple[Array, Array]:
        distances, found = np.full((len(queries), k), np.inf), np.full((len(queries), k), -1)
        for key, asking in _members(keys[queries]).items():
            if key < 0 or key not in members:
                continue
            allowed = cases.shuffled[members[key]]  # in the order in which they tie
            near = case_points[allowed].astype(np.float64)
            centre = near.mean(axis=0)
            near -= centre
            norms, depth = np.einsum("ij,ij->i", near, near), min(k + _SPARE, len(near))
            for block in slices(len(asking), _SCORES_AT_ONCE // len(near)):
                lines, own = asking[block], queries[asking[block]]
                scores = norms - 2 * (points[own] - centre) @ near.T
                if dates is not None:  # a gap is earlier than nothing
                    scores[~(dates[1][allowed] < dates[0][own, None])] = np.inf
                if groups is not None:
                    scores[cases.case_groups[allowed] == groups[own, None]] = np.inf
                best = np.sort(np.argpartition(scores, depth - 1, axis=1)[:, :depth])
                best[np.isinf(np.take_along_axis(scores, best, axis=1))] = -1
                distances[lines], best = rank_candidates(near, points[own] - centre, best, k)
                found[lines] = np.where(best < 0, -1, allowed[best])
        return distances, found

    return nearest


def _as_list(names: Any) -> list[Any]:
    """None, one name or several, as a list."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def _members(keys: Array) -> dict[int, Array]:
    return pd.Series(keys).groupby(keys).indices


def _shares(emphasize: Any, encoder: Encoder) -> dict[int, float]:
    """Each named column's place in the encoder, and its share of the mean squared distance."""
    if not isinstance(emphasize, Mapping):
        names = _as_list(emphasize)
        emphasize = {name: 0.5 / len(names) for name in names}
    shares = {}
    for name, share in emphasize.items():
        check_number(f"The share of {name!r}", share, 0, 1, strict=True)
        used = find_column(str(name), encoder.columns, "The model's distance")
        shares[encoder.columns.index(used)] = float(share)
    if sum(shares.values()) >= 1:
        raise ValueError("The emphasized columns' shares must add up to less than 1.")
    return shares


def _emphasized(points: Array, conditions: Conditions, shares: dict[int, float]) -> list[Array]:
    """The queries' points and the cases', with columns that have these shares of the distance."""
    cases, encoder = conditions.cases, conditions.encoder
    if not shares:
        return [points, cases.index.points]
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
        own.append(dense(conditions.encoded[:, at]) * scales)
        theirs.append(known * scales)
    return [np.hstack(own), np.hstack(theirs)]
