"""A number for each row that depends on its cells alone."""

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.types import Array, Matrix

_N_PLACES = 320 * np.pi  # irrational, so that no whole number falls just between two
_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(X: Matrix) -> Array:
    """(n_rows,) 64-bit hashes. A row has the same one whether it is dense or sparse."""
    factors = _ODD ** np.arange(1, X.shape[1] + 1, dtype=np.uint64)
    if sparse.issparse(X):
        cells = _mixed(X.data, factors[X.indices]) * factors[X.indices]
        return np.diff(np.append(np.uint64(0), cells.cumsum())[X.indptr]).view(np.int64)
    blocks = row_blocks(X, 16 * X.shape[1])
    return np.concatenate([_mixed(X[block], factors) @ factors for block in blocks]).view(np.int64)


def row_keys(X: Matrix) -> Array:
    """A distinct hash for each row, whatever the columns' units and offsets.

    It is of each cell's place in its column's range, which few rows can move.
    """
    low, high = (np.ravel(dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
    scale = _N_PLACES / np.where(high > low, high - low, 1)
    if sparse.issparse(X):
        keys = row_hashes(sparse.csr_array(X @ sparse.diags_array(scale)).rint())
    else:
        blocks = row_blocks(X, 16 * X.shape[1])
        keys = np.concatenate([row_hashes(np.rint((X[at] - low) * scale)) for at in blocks])
    twins = pd.Series(keys).groupby(keys).cumcount().to_numpy()
    return row_hashes(np.column_stack([keys >> 12, twins]))


def _mixed(cells: Array, factors: Array) -> Array:
    bits = (cells.astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits = (bits ^ (bits >> np.uint64(32))) * factors
    return np.asarray(bits ^ (bits >> np.uint64(29)))
