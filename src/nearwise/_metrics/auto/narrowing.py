"""Plain distance in few outputs, with each row's nearest rows kept as far as they can be.

Principal axes keep the most variance, but a row that lies mostly outside them lands near the centre
and so near every query, and a rare word that two rows share is lost. So the axes are joined by a
sketch of the rest, and then trained to give each row the soft neighbours that it has at full width.
"""

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.extmath import row_norms

from nearwise._math import linalg
from nearwise._math.optimize import descend, falling
from nearwise._metrics.auto.plain import PlainDistance
from nearwise._utils.blocks import dense
from nearwise._utils.types import Array, Matrix, Rng

_ENOUGH = 0.97  # of the variance: axes that keep so much need no help
_SHARPNESS = 8.0  # a row picks another with a chance ∝ exp(−_SHARPNESS × squared distance)
_STEPS, _RATE = 60, 0.03
_QUERIES, _DOCUMENTS = 128, 1024  # in a minibatch
_MOST_ENTRIES = 2**22  # of a map that is trained
_MOST_ROWS = 20_000


def narrow_plain(
    X: Matrix, plain: PlainDistance, count: int, near: Array, rng: Rng
) -> tuple[Array, float]:
    """A map of shape (count, n_columns), and the share of the variance that its axes can keep.

    ``near`` holds the squared plain distances of some pairs that are known to be alike.
    """
    X = X[np.sort(rng.permutation(X.shape[0])[:_MOST_ROWS])]
    mean, spread = linalg.column_moments(X)
    axes = linalg.principal_axes(X, mean, plain.scale, count, rng)
    total = np.linalg.norm(spread * plain.scale) ** 2 or 1.0
    kept = float(linalg.apply_map(X, axes * plain.scale).var(axis=0).sum() / total)
    start = np.pad(axes, ((0, count - len(axes)), (0, 0)))
    has_rest = len(axes) == count or X.shape[0] <= count + 1  # few rows span little
    if not plain.is_of_vectors or not len(near) or not has_rest:
        return start * plain.scale, kept
    if X.shape[0] > 2 * count and kept > _ENOUGH:
        return start * plain.scale, kept
    sketch = dense(plain.matrix(count, rng)) * linalg.reciprocal(plain.scale)
    sketch = np.pad(sketch - sketch @ axes.T @ axes, ((0, count - len(sketch)), (0, 0)))
    # The sketch is noisy, which matters less the nearer that alike rows are. Others lie 2 apart.
    lost = 1 - kept if X.shape[0] > 2 * count else 1.0
    start += lost * np.clip(1 - np.median(near) / 2, 0, 1) * sketch
    if start.size <= _MOST_ENTRIES and X.shape[0] > 2 * count:
        scaled = X @ sparse.diags_array(plain.scale) if sparse.issparse(X) else None
        Z = (X - mean) * plain.scale if scaled is None else sparse.csr_array(scaled)
        start = _keep_neighbors(Z.astype(np.float32), start, rng)
    return start * plain.scale, kept


def _keep_neighbors(Z: Matrix, start: Array, rng: Rng) -> Array:
    """The map, trained on the cross-entropy between its soft neighbours and those of Z itself."""
    n_rows, lengths = Z.shape[0], row_norms(Z, squared=True)
    columns = np.ascontiguousarray(1.2 * np.sqrt(_SHARPNESS) * start.T, np.float32)

    def gradients() -> list[Array]:
        queries = rng.integers(n_rows, size=_QUERIES)
        rows = rng.choice(n_rows, min(n_rows, _DOCUMENTS), replace=False)
        asking, searched, own = Z[queries], Z[rows], queries[:, None] == rows
        products = dense(asking @ searched.T, np.float32)
        wanted = _picks(np.float32(_SHARPNESS) * (2 * products - lengths[rows]), own)
        onto = neighbor_gradients(asking @ columns, searched @ columns, wanted, own)
        return [asking.T @ onto[0] + searched.T @ onto[1]]

    descend(gradients, [columns], [_RATE * np.sqrt(np.mean(columns**2))], falling(_STEPS))
    return columns.T.astype(np.float64)


def neighbor_gradients(
    queries: Array, documents: Array, wanted: Array, barred: Array
) -> tuple[Array, Array]:
    """Half the gradients of −Σ wanted × log p in the mapped rows, p being ∝ exp(−distance²)."""
    scores = 2 * queries @ documents.T - np.einsum("ij,ij->i", documents, documents)
    pull = wanted - _picks(scores, barred)
    return -(pull @ documents), pull.sum(axis=0)[:, None] * documents - pull.T @ queries


def _picks(scores: Array, barred: Array) -> Array:
    scores[barred] = -np.inf
    least = scores.max(axis=1, keepdims=True) - 40  # below it, numbers turn denormal and slow
    return np.asarray(softmax(np.maximum(scores, least), axis=1))
