"""A number for each row that depends on its cells alone."""

import numpy as np
from scipy import sparse

from nearwise._utils.blocks import row_blocks
from nearwise._utils.types import Array, Matrix

_ODD = np.uint64(0x9E3779B97F4A7C15)


def row_hashes(X: Matrix) -> Array:
    """(n_rows,) 64-bit hashes. A row has the same one whether it is dense or sparse."""
    factors = _ODD ** np.arange(1, X.shape[1] + 1, dtype=np.uint64)
    if sparse.issparse(X):
        cells = _mixed(X.data, factors[X.indices]) * factors[X.indices]
        return np.diff(np.append(np.uint64(0), cells.cumsum())[X.indptr]).view(np.int64)
    blocks = row_blocks(X, 16 * X.shape[1])
    return np.concatenate([_mixed(X[block], factors) @ factors for block in blocks]).view(np.int64)


def _mixed(cells: Array, factors: Array) -> Array:
    bits = (cells.astype(np.float64) + 0.0).view(np.uint64)  # adding 0 turns -0 into 0
    bits = (bits ^ (bits >> np.uint64(32))) * factors
    return np.asarray(bits ^ (bits >> np.uint64(29)))
