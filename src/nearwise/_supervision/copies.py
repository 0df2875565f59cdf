"""Finding the rows that are copies of one another, which must stay on one side of every split.

In a table of a few flags, rows repeat by nature, and a new row will repeat them too. Those are no
copies. So equal rows count only where their cells are too rare to have met by chance.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._math.hashing import row_hashes
from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.types import Array, Matrix

_MOST_EXPECTED = 3.0  # equal rows that chance may give a row, if the columns were independent
_LEAST_DISTINCT = 10
_MOST_MEASURES = 5  # of one case; rows in larger sets whose outcomes differ are cases of one kind
_SURVEYED_ROWS, _SURVEYED_COLUMNS = 5000, 200


class Copies(NamedTuple):
    """Sets of equal rows."""

    sets: Array  # (n_rows,) each row's set
    n_copies: int  # rows that repeat an earlier one; 0 if chance explains them


def find_copies(encoded: Matrix, target: Array | None = None) -> Copies | None:
    """The sets of equal rows, or None if there are none. ``target`` has an entry for each row."""
    n_rows = encoded.shape[0]
    patterns = pd.factorize(_hashes(encoded))[0]
    sizes = np.bincount(patterns)
    if not _LEAST_DISTINCT <= len(sizes) < n_rows:
        return None
    first = np.empty(len(sizes), np.intp)
    first[patterns[::-1]] = np.arange(n_rows)[::-1]
    repeated = np.flatnonzero(sizes > 1)
    expected = _expected_equals(encoded, first[repeated])
    is_rare = np.zeros(len(sizes), dtype=bool)
    is_rare[repeated] = expected < _MOST_EXPECTED
    later = is_rare[patterns] & (first[patterns] != np.arange(n_rows))
    agrees = later.copy()
    if target is not None:
        own, theirs = (np.reshape(part, (n_rows, -1)) for part in (target, target[first[patterns]]))
        agrees &= ((own == theirs) | (pd.isna(own) & pd.isna(theirs))).all(axis=1)
    sets = pd.factorize(np.where(is_rare[patterns], first[patterns], np.arange(n_rows)))[0]
    by_chance = expected[is_rare[repeated]].sum()
    if agrees.sum() >= 0.9 * later.sum() and agrees.sum() > 3 * by_chance:
        return Copies(sets, int(agrees.sum()))
    # A case that was measured a few times has several outcomes, which still tell of each other.
    few = sizes[is_rare] @ sizes[is_rare] <= _MOST_MEASURES * sizes[is_rare].sum()
    if few and later.sum() > max(100 * by_chance, n_rows / 20):
        return Copies(sets, int(later.sum()))
    # Otherwise, where most repeats have another outcome, they are other cases that look the same.
    return Copies(sets, 0) if 2 * agrees.sum() > later.sum() else None


def _hashes(X: Matrix) -> Array:
    """A number for each row, the same for rows that agree to seven digits but for a row number."""
    if sparse.issparse(X):
        return row_hashes(X.astype(np.float32))
    origin, counters = np.median(X[:101], axis=0), row_number_columns(X) if X.shape[1] > 1 else []
    hashes = np.empty(len(X), np.int64)
    for block in row_blocks(X, 16 * X.shape[1]):
        with np.errstate(over="ignore"):
            cells = (X[block] - origin).astype(np.float32)
        cells[:, counters] = 0  # a pasted row often gets a new number
        hashes[block] = row_hashes(cells)
    return hashes


def row_number_columns(X: Array) -> list[int]:
    """The columns that only count the rows. Measurements so closely packed would repeat."""
    if sparse.issparse(X) or len(X) < 30:
        return []
    head = X[:32]
    whole = np.flatnonzero((head == np.floor(head)).all(axis=0))
    varied = whole[np.diff(np.sort(head[:, whole], axis=0), axis=0).all(axis=0)]
    packed = (at for at in varied if np.ptp(X[:, at].astype(np.float64)) < 2 * len(X))
    return [at for at in packed if not (X[:, at] % 1).any() and np.diff(np.sort(X[:, at])).all()]


def _expected_equals(X: Matrix, rows: Array) -> Array:
    """How many other rows would equal each of ``rows``, if the columns were independent."""
    if X.shape[1] > _SURVEYED_COLUMNS:
        return np.zeros(len(rows))
    sample = dense(X[:: X.shape[0] // _SURVEYED_ROWS + 1])
    expected, chosen = np.full(len(rows), float(X.shape[0])), X[rows]
    for at in sorted({*range(X.shape[1])} - {*row_number_columns(X)}):
        ordered, cells = np.sort(sample[:, at]), dense(chosen[:, at : at + 1])[:, 0]
        count = np.searchsorted(ordered, cells, "right") - np.searchsorted(ordered, cells)
        expected *= np.maximum(count, 1) / len(ordered)
    return expected
