"""Finding the gaps in a matrix of numbers, and the medians that fill them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.messages import row_name
from nearwise._utils.types import Array, Matrix

MAX_NUMBER = 1e140  # sums of the squares of larger numbers overflow
_SAMPLE_CELLS = 2**18


def gappy_columns(X: Matrix, name_of: Callable[[int], str], index: Any) -> Array:
    """Which columns hold NaN. A huge or infinite number is refused.

    The refusal names its row's label in ``index``. Nothing larger than a block is made.
    """
    gappy = np.zeros(X.shape[1], dtype=bool)
    for block in row_blocks(X) if X.dtype.kind == "f" else ():
        cells = X[block]
        if are_moderate(cells.data if sparse.issparse(X) else cells):
            continue
        gappy |= np.ravel((cells != cells).sum(axis=0)) > 0
        for row, column in zip(*(abs(cells) > np.float64(MAX_NUMBER)).nonzero(), strict=True):
            value = cells[row, column]
            what = "an infinity (inf)" if np.isinf(value) else f"{value:g}, beyond {MAX_NUMBER:g},"
            raise ValueError(
                f"Column {name_of(column)!r} holds {what} in "
                f"{row_name(index[block.start + row])}. Correct it or leave it empty."
            )
    return gappy


def are_moderate(values: Array) -> bool:
    """Whether none of the values is a gap, or beyond ``MAX_NUMBER``."""
    return (
        float(values.min(initial=0)) >= -MAX_NUMBER and float(values.max(initial=0)) <= MAX_NUMBER
    )


def survey_rows(n_rows: int, n_columns: int) -> Array:
    """Positions of a bounded sample of rows, the same each time."""
    count = max(200, _SAMPLE_CELLS // max(n_columns, 16))
    if n_rows <= count:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def medians(X: Matrix, gappy: Array) -> Array:
    """Each column's median, NaN if it is empty.

    That of a column without gaps is only needed for new rows, so it comes from a sample. In a
    sparse matrix it is taken to be 0.
    """
    middle = np.zeros(X.shape[1])
    if not sparse.issparse(X):
        ordered = np.sort(X[survey_rows(*X.shape)], axis=0)
        middle = ordered[[(len(ordered) - 1) // 2, len(ordered) // 2]].astype(float).mean(axis=0)
    elif gappy.any():
        X = X.tocsc()
    for position in np.flatnonzero(gappy):
        values = dense(X[:, position : position + 1])
        values = values[~np.isnan(values)]
        middle[position] = np.median(values) if len(values) else np.nan
    return middle
