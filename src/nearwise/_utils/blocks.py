"""Working through many rows a block at a time, so that no copy is large."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from nearwise._utils.types import Array, Matrix

BLOCK_CELLS = 2**21


def slices(length: int, step: int) -> Iterator[slice]:
    """Consecutive slices of at most ``step`` items."""
    step = max(1, step)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


def row_blocks(X: Matrix, width: int = 1) -> Iterator[slice]:
    """Slices of rows small enough to copy, for work that makes ``width`` numbers a row."""
    stored = X.nnz // max(1, X.shape[0]) if sparse.issparse(X) else X.shape[1]
    return slices(X.shape[0], BLOCK_CELLS // max(stored, width, 1))


def dense(X: Matrix, dtype: type = np.float64) -> Array:
    """A fresh C-ordered copy."""
    return np.array(X.toarray() if sparse.issparse(X) else X, dtype=dtype, order="C")


def map_blocks(
    X: Matrix,
    function: Callable[[Matrix], Matrix],
    n_outputs: int,
    width: int = 1,
    dtype: type | None = None,
) -> Array:
    """``function`` of X's rows, by blocks; it may make ``width`` numbers a row on the way.

    Unless ``dtype`` is given, float32 input gives float32 and any other float64.
    """
    dtype = dtype or (np.float32 if X.dtype == np.float32 else np.float64)
    out: Array = np.empty((X.shape[0], n_outputs), dtype)
    for block in row_blocks(X, max(n_outputs, width)):
        mapped = function(X[block])
        out[block] = mapped.toarray() if sparse.issparse(mapped) else mapped
    return out
