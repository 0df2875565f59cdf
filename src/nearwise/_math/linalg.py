"""Linear algebra that every layer needs. A map has one row per output: ``X @ map.T``."""

import numpy as np
from scipy import sparse
from scipy.linalg import qr

from nearwise._utils.blocks import dense, map_blocks, row_blocks, slices
from nearwise._utils.types import Array, Matrix, Rng


def column_moments(X: Matrix) -> tuple[Array, Array]:
    """Each column's mean and standard deviation, the latter exactly 0 for a constant column."""
    n_rows, n_columns = X.shape
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64)
        if not X.has_canonical_format:  # a cell that is stored twice must count once
            X = X.copy()
            X.sum_duplicates()
        mean = np.asarray(X.sum(axis=0)) / n_rows
        absent = n_rows - np.bincount(X.indices, minlength=n_columns)
        squares = np.bincount(X.indices, (X.data - mean[X.indices]) ** 2, n_columns)
        spread = np.sqrt((squares + absent * mean**2) / n_rows)
        return mean, np.where(spread > 1e-14 * np.abs(mean), spread, 0.0)
    # Differences from the first row survive a huge offset, and are exactly 0 in a constant column.
    origin = dense(X[:1])[0]
    total, squares = np.zeros(n_columns), np.zeros(n_columns)
    for block in row_blocks(X):
        shifted = X[block] - origin
        total += shifted.sum(axis=0)
        squares += np.einsum("ij,ij->j", shifted, shifted)
    shift = total / n_rows
    return origin + shift, np.sqrt(np.maximum(squares / n_rows - shift**2, 0.0))


def sums_by(labels: Array, values: Array) -> Array:
    """The sums of (n_rows, width) values over the rows of each label from 0."""
    rows = np.arange(len(labels))
    return np.asarray(sparse.csr_array((np.ones(len(rows), values.dtype), (labels, rows))) @ values)


def reciprocal(values: Array) -> Array:
    """1 / values, with 0 where a value is 0."""
    return np.divide(1.0, values, out=np.zeros_like(values), where=values != 0)


def apply_map(X: Matrix, components: Matrix) -> Array:
    """``X @ components.T`` by blocks, summed in float64; float32 input gives float32."""
    return map_blocks(X, lambda rows: rows @ components.T, components.shape[0])


def factor(matrix: Array) -> Array:
    """A square map L with LᵀL the positive part of a symmetric matrix, strongest row first."""
    values, vectors = np.linalg.eigh(matrix)
    return fix_signs((vectors * np.sqrt(np.maximum(values, 0.0))).T[::-1])


def fix_signs(rows: Array) -> Array:
    """Make each row's largest entry positive: an eigenvector's sign is arbitrary."""
    largest = np.take_along_axis(rows, np.abs(rows).argmax(axis=1)[:, None], axis=1)
    return rows * np.where(largest < 0, -1.0, 1.0)


def whitener(scatter: Array, ridge: float) -> Array:
    """The symmetric W with W (scatter + r I) W = I, r being ``ridge`` × the mean eigenvalue."""
    values, vectors = np.linalg.eigh(scatter)
    values = np.maximum(values, 0.0)
    values = values + max(ridge, 1e-14) * values.mean() if values.any() else np.ones_like(values)
    return (vectors / np.sqrt(values)) @ vectors.T


def strongest_directions(components: Array, Z: Array, count: int) -> Array:
    """The ``count`` outputs of a map that keep most of the distance between the rows Z."""
    mapped = Z @ components.T
    mapped -= mapped.mean(axis=0)
    vectors = np.linalg.eigh(mapped.T @ mapped)[1]
    return fix_signs(vectors[:, ::-1][:, :count].T @ components)


def principal_axes(X: Matrix, mean: Array, scale: Array, count: int, rng: Rng) -> Array:
    """At most ``count`` orthonormal principal axes of (X − mean) × scale, as rows.

    ``mean`` is X's own. Sparse input stays sparse, and no matrix is columns × columns unless the
    table is narrow.
    """
    n_rows, n_columns = X.shape
    X = X @ sparse.diags_array(scale) if sparse.issparse(X) else (X - mean) * scale
    if n_columns <= min(n_rows, 1024) and not sparse.issparse(X):
        return fix_signs(_leading(X.T @ X, count)[1].T)

    # Centring the scores stands in for centring X, which would fill in a sparse table.
    def backward(scores: Array) -> Array:
        return X.T @ (scores - scores.mean(axis=0))

    def there_and_back(scores: Array) -> Array:
        scores = X @ backward(scores)
        return scores - scores.mean(axis=0)

    # Subspace iteration among the rows. It is exact when the sketch spans them all.
    width = min(n_rows, n_columns, count + 16)
    basis = np.eye(n_rows) if width == n_rows else rng.standard_normal((n_rows, width))
    for _ in range(0 if width == n_rows else 3):
        basis = qr(there_and_back(basis), mode="economic", check_finite=False)[0]
    values, rotation = _leading(basis.T @ there_and_back(basis), count)
    return fix_signs(backward(basis @ (rotation / np.sqrt(values))).T)


def _leading(matrix: Array, count: int) -> tuple[Array, Array]:
    """The ``count`` largest eigenvalues and their vectors, less those that are rounding."""
    values, vectors = np.linalg.eigh(matrix)
    kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1][:count]
    return values[kept], vectors[:, kept]


def pair_distances(points: Array, ends: Array) -> Array:
    """The distance between the two rows of each of the (n_pairs, 2) ``ends``."""
    distances = np.empty(len(ends))
    for block in slices(len(ends), 2**20 // points.shape[1]):
        distances[block] = np.linalg.norm(points[ends[block, 0]] - points[ends[block, 1]], axis=1)
    return distances
