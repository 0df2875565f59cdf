"""Columns at unit spread or, if too many for a square matrix, their principal components."""

import numpy as np
from scipy import sparse

from nearwise._math.linalg import column_moments, principal_axes, reciprocal
from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.types import Array, Matrix, Rng

MAX_CELLS = 2**25  # a learner sees a sample of the rows of a table larger than this
MAX_DIRECT_COLUMNS = 1024  # a wider table is first reduced to principal components,
REDUCED_COLUMNS = 512  # at most this many
_LEAST_SHARE = 0.05  # see standardising


def most_rows(X: Matrix) -> int:
    """How many rows of X may be copied and standardised."""
    width = min(X.shape[1], MAX_DIRECT_COLUMNS) if sparse.issparse(X) else X.shape[1]
    return max(MAX_CELLS // width, 2 * REDUCED_COLUMNS)


def standardising(X: Matrix) -> tuple[Array, Array]:
    """Each column's mean, and the factor that gives it unit spread: 0 for a constant column.

    In a very wide table, a column that is nearly all zeros is scaled as if one row in twenty had a
    value. At unit spread the rarest words of a text would outweigh all others.
    """
    mean, spread = column_moments(X)
    if not spread.any():
        raise ValueError(
            f"Every column is constant over the {X.shape[0]} sample(s), so no rows differ."
        )
    scale = reciprocal(spread)
    if X.shape[1] > MAX_DIRECT_COLUMNS:
        filled = sum(np.ravel((X[block] != 0).sum(axis=0)) for block in row_blocks(X))
        scale *= np.sqrt(np.minimum(filled / X.shape[0] / _LEAST_SHARE, 1))
    return mean, scale


def standardise(
    X: Matrix, pca_components: int | None, rng: Rng, *, direct: bool = False
) -> tuple[Array, Matrix]:
    """Z and the map B with Z = (X − mean) Bᵀ: standardised columns, or their principal components.

    Components are taken when asked for and, unless ``direct``, for a table with too many columns
    for a square matrix or with more columns than rows.
    """
    mean, scale = standardising(X)
    varying = np.flatnonzero(scale)
    if direct or (pca_components is None and len(varying) <= min(X.shape[0], MAX_DIRECT_COLUMNS)):
        Z = dense(X if len(varying) == X.shape[1] else X[:, varying])
        Z -= mean[varying]
        Z *= scale[varying]
        entries = (scale[varying], varying, np.arange(len(varying) + 1))
        return Z, sparse.csr_array(entries, shape=(len(varying), X.shape[1]))
    count = pca_components or int(np.clip(MAX_CELLS // X.shape[1], 16, REDUCED_COLUMNS))
    basis = principal_axes(X, mean, scale, count, rng)
    basis *= scale
    return (X @ basis.T - basis @ mean if sparse.issparse(X) else (X - mean) @ basis.T), basis
