"""Which pairs an expert should judge next."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.encoder import Encoded
from nearwise._columns.inputs import as_table, chosen_columns
from nearwise._matching.questions import choose_questions
from nearwise._metrics.auto.estimator import AutoMetric
from nearwise._metrics.user import encoder_for, fit_metric
from nearwise._supervision.pairs import Pairs, answers, linked_sets, unchecked_pairs
from nearwise._supervision.supervision import Supervision, read_groups
from nearwise._utils.checks import check_count, make_rng
from nearwise._utils.messages import listing, warn
from nearwise._utils.parallel import one_blas_thread
from nearwise._utils.types import Array, Rng, Seed, Table

MOST_PAIRS = 2000
MOST_SHOWN = 500
_POOL = 2000  # of judged rows, and of others


def suggest_pairs(
    X: Table,
    pairs: Pairs | None = None,
    n_pairs: int = 25,
    *,
    asked: Any = None,
    ids: Any = None,
    show: Any = None,
    groups: Any = None,
    metric: Any = None,
    categorical: Any = None,
    ignore: Any = None,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The pairs whose answers would teach the metric most, as a sheet for an expert to fill in.

    No pair is suggested that was asked before, or whose answer follows from chains of others.

    Parameters
    ----------
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
    pairs : Pairs, optional
        The answers so far.
    n_pairs : int, default=25
        At most 2,000. Several small rounds teach more than one large one.
    asked : array-like of shape (n_asked, 2), optional
        Row positions of pairs that were asked and got no answer.
    ids : array-like of shape (n_rows,), optional
        Each row's name in the sheet. By default it is the row's position.
    show : column names or positions, optional
        The columns of the sheet. By default the first 500 that are not ignored.
    groups : array-like of shape (n_rows,), optional
        No pair lies within a group.
    metric : estimator, optional
        By default ``AutoMetric(linear=True)``. It is used once a pair is judged similar.
    categorical, ignore : column names or positions, optional
    random_state : int, Generator or RandomState, optional
    n_jobs : int, optional

    Returns
    -------
    DataFrame
        One pair a row, most useful first: ``a``, ``b``, an empty ``similar``, and then the two
        rows' values side by side, as ``age (a)`` and ``age (b)``.
    """
    check_count("n_pairs", n_pairs)
    if n_pairs > MOST_PAIRS:
        raise ValueError(f"A round holds at most {MOST_PAIRS:,} pairs, not {n_pairs:,}.")
    table, given = as_table(X)
    n_rows, rng = table.shape[0], make_rng(random_state)
    names = np.arange(n_rows) if ids is None else _checked_ids(ids, n_rows)
    headers = given or [f"x{position}" for position in range(table.shape[1])]
    hidden = chosen_columns("ignore", ignore, headers, table)
    shown = sorted(chosen_columns("show", show, headers, table))
    if show is None:
        shown = [position for position in range(len(headers)) if position not in hidden][
            :MOST_SHOWN
        ]
    told = Supervision.read(n_rows, pairs=pairs, groups=groups)
    pairs = Pairs([], n_rows=n_rows) if pairs is None else pairs
    before = np.vstack([answers(pairs)[0], unchecked_pairs(asked, None, n_rows).similar])
    if metric is None or not len(pairs.similar):
        metric = AutoMetric(linear=True)
    encoder = encoder_for(metric, table, None, {"categorical": categorical, "ignore": ignore})
    encoded = Encoded(encoder.transform(table), encoder)
    learned = fit_metric(metric, encoded, told.without_lone_dissimilar(), rng, n_jobs)[1]
    pool, pooled = _pool(pairs, rng)
    codes = pool if groups is None else np.asarray(read_groups(groups, n_rows))[pool]
    before = unchecked_pairs(before, None, n_rows)[pool].similar
    with one_blas_thread():
        points = learned.embed_rows(encoded.rows, pool)
        ends = pool[choose_questions(points, pooled, before, codes, n_pairs, rng)]
    if len(ends) < n_pairs:
        warn(f"Only {len(ends):,} pair(s) are left: the rest were asked, or follow from answers.")
    return _sheet(table, ends, names, {headers[position]: position for position in shown})


def _checked_ids(ids: Any, n_rows: int) -> Array:
    names = pd.Series(np.asarray(ids))
    if len(names) != n_rows:
        raise ValueError(f"ids must hold {n_rows} values, not {len(names)}.")
    if names.isna().any():
        raise ValueError(f"Data row {names.isna().argmax() + 1} has no ID, so no pair can name it.")
    if len(repeated := names[names.duplicated()].unique()):
        raise ValueError(f"ID {listing(repeated)} stands on several rows, so no pair can name it.")
    return np.asarray(names.to_numpy())


def _pool(pairs: Pairs, rng: Rng) -> tuple[Array, Pairs]:
    """The rows to choose among, and all that the answers say of them."""
    judged = np.union1d(pairs.similar, pairs.dissimilar)
    others = np.setdiff1d(np.arange(pairs.n_rows), judged, assume_unique=True)
    pool = np.union1d(*(rng.permutation(rows)[:_POOL] for rows in (judged, others)))
    if len(judged) <= _POOL:
        return pool, pairs[pool]
    # Chains pass through rows that are left out, so one row of the pool speaks for each set.
    sets = linked_sets(pairs.similar, pairs.n_rows)
    speaker = np.full(sets.max() + 1, -1)
    speaker[sets[pool]] = np.arange(len(pool))
    similar = np.column_stack([np.arange(len(pool)), speaker[sets[pool]]])
    apart = speaker[sets[pairs.dissimilar]]
    apart = apart[(apart >= 0).all(axis=1) & (apart[:, 0] != apart[:, 1])]
    return pool, unchecked_pairs(similar, apart, len(pool))


def _sheet(table: Table, ends: Array, names: Array, shown: dict[str, int]) -> pd.DataFrame:
    def values(rows: Array) -> pd.DataFrame:
        if isinstance(table, pd.DataFrame):
            return table.iloc[rows, list(shown.values())].reset_index(drop=True)
        cells = table[rows][:, list(shown.values())]
        return pd.DataFrame(cells.toarray() if sparse.issparse(cells) else cells)

    sides = [
        values(rows).set_axis([f"{name} ({side})" for name in shown], axis=1)
        for side, rows in zip("ab", ends.T, strict=True)
    ]
    head = pd.DataFrame({"a": names[ends[:, 0]], "b": names[ends[:, 1]], "similar": ""})
    order = [name for both in zip(*(side.columns for side in sides), strict=True) for name in both]
    return pd.concat([head, *sides], axis=1)[[*head, *order]]
