"""Matérn's kernels, kernels by name, and the Nyström map that makes features of any kernel."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist, pdist

from nearwise._math.linalg import reciprocal
from nearwise._utils.types import Array, Matrix

# For the kernels exp(−γ d), SciPy's name for d.
_DISTANCES = {"rbf": "sqeuclidean", "exponential": "euclidean", "laplacian": "cityblock"}
KERNELS = (*_DISTANCES, "poly", "polynomial", "sigmoid", "cosine", "linear")


def matern(distances: Array, nu: float, out: Array | None = None) -> Array:
    """Matérn's kernel of order ``nu``, 0.5 or 1.5: exp(−d) or (1 + d) exp(−d).

    ``distances`` is overwritten. The caller caps it, since denormal numbers are slow.
    """
    out = np.exp(np.negative(distances, out=distances), out=out)
    if nu == 1.5:
        out *= np.subtract(1, distances, out=distances)
    return out


def choose_gamma(name: str, landmarks: Array) -> float:
    """1 over the median distance between distinct landmarks, or over their mean square length."""
    if name in _DISTANCES:
        distances = pdist(landmarks[:512], _DISTANCES[name])
        return 1 / float(np.median(distances[distances > 0])) if distances.any() else 1.0
    return 1 / (float(np.square(landmarks).sum(axis=1).mean()) or 1.0)


def named_kernel(name: str, A: Array, B: Array, gamma: float, degree: int) -> Array:
    """The kernel between each row of A and each of B."""
    if name == "laplacian":
        return np.exp(-gamma * cdist(A, B, "cityblock"))
    return _of_products(name, A @ B.T, np.einsum("ij,ij->i", A, A), B, gamma, degree)


def sparse_kernel(
    name: str, A: Matrix, centre: Array, B: Array, gamma: float, degree: int
) -> Array:
    """As ``named_kernel`` for the rows A − centre, which are never formed. Not for "laplacian"."""
    left = np.ravel(A.multiply(A).sum(axis=1)) - 2 * (A @ centre) + centre @ centre
    return _of_products(name, A @ B.T - B @ centre, np.maximum(left, 0), B, gamma, degree)


def _of_products(
    name: str, inner: Array, left: Array, B: Array, gamma: float, degree: int
) -> Array:
    """The kernel, from rows' inner products with B and with themselves."""
    left, right = left[:, None], np.einsum("ij,ij->i", B, B)
    if name in _DISTANCES:
        squares = np.maximum(left + right - 2 * inner, 0)
        return np.exp(-gamma * (squares if name == "rbf" else np.sqrt(squares)))
    if name == "cosine":
        return inner * reciprocal(np.sqrt(left * right))
    if name == "sigmoid":
        return np.tanh(gamma * inner + 1)
    return inner if name == "linear" else (gamma * inner + 1) ** degree


def own_kernel(kernel: Any, A: Array, B: Array) -> Array:
    """A user's kernel between each row of A and each of B."""
    values = np.asarray(kernel(A, B), dtype=np.float64)
    if values.shape != (len(A), len(B)):
        raise ValueError(
            f"kernel(A, B) must give one value for each row of A and row of B, of shape "
            f"{(len(A), len(B))}, not {values.shape}."
        )
    return values


def nystroem_map(gram: Array) -> Array:
    """K^(−½) of the landmarks' kernel matrix, over its positive part.

    The symmetric root gives features of like spread, so a base that standardises them keeps the
    kernel's geometry. Eigenvectors as features would have their noise blown up.
    """
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    if values[-1] <= 0:
        raise ValueError("The kernel is nowhere positive on these rows. Is it a distance?")
    # A smooth cut, so that rounding cannot decide whether a direction is kept.
    floor, values = 1e-8 * values[-1], np.maximum(values, 0)
    return (vectors * (values / (values + floor) ** 1.5)) @ vectors.T
