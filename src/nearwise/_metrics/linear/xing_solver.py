"""The problem of Xing, Ng, Jordan and Russell (2002), solved to a certified gap.

Maximise f(M) = Σ_D √(uᵀMu) subject to Σ_S uᵀMu ≤ 1 and M ⪰ 0, u being the difference of a pair's
rows. After whitening by C = Σ_S uuᵀ the constraint is trace(M) = 1, and by Cauchy-Schwarz the
optimum is at most √(f λ), λ being the largest eigenvalue of G = Σ_D uuᵀ / √(uᵀMu).

Weights enter through the differences: scale a similar one by √weight, a dissimilar one by weight.
"""

from dataclasses import dataclass

import numpy as np

from nearwise._math.linalg import fix_signs
from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array

_SINGULAR = 1e-13  # an eigenvalue of C below this share of the largest is rounding,
_SINGULAR_RIDGE = 1e-6  # and gets this share of the mean eigenvalue
_TINY = 1e-200  # keeps a pair of identical rows from dividing 0 by 0
_STEPS_PER_CHECK = 8
_MANY_CELLS, _FLOAT32_TOL = 2**17, 1e-4
_FIRST_RANK = 16  # in a table over twice as wide the map starts with so many rows, and may grow


@dataclass
class _Momentum:
    """Speeds the step L ← LG / ‖LG‖, which never lowers f(LᵀL), and is dropped if it overshoots."""

    previous: Array
    last: float = 0.0  # f before the last step
    streak: int = 0

    def step(self, product: Array, objective: float) -> Array:
        """The next L, given LG and f."""
        self.streak = self.streak + 1 if objective >= self.last else 0
        stepped = product / np.linalg.norm(product)
        L = stepped + self.streak / (self.streak + 2) * (stepped - self.previous)
        self.previous, self.last = stepped, objective
        return L / np.linalg.norm(L)


def solve_full(
    similar: Array, dissimilar: Array, *, ridge: float = 0.0, max_iter: int, tol: float
) -> Solution:
    """The optimal square map, from differences of shape (n_pairs, n_columns).

    The optimum is at most (1 + gap) f.
    """
    values, vectors = np.linalg.eigh(similar.T @ similar)
    whiten = (vectors / np.sqrt(_with_ridge(values, ridge))).T
    U = whiten @ dissimilar.T
    if not U.any():
        return Solution(np.zeros_like(whiten), 0)
    if U.shape[1] < len(U):  # the optimum lies in the span of the dissimilar pairs
        span, U = np.linalg.qr(U)
        whiten = span.T @ whiten
    L = np.eye(len(U))
    if len(U) > 2 * _FIRST_RANK:
        lengths = np.sqrt(np.einsum("ij,ij->j", U, U) + _TINY)
        L = _strongest(_slope(U, lengths), _FIRST_RANK)
    L /= np.linalg.norm(L)
    # Steps on many pairs are twice as quick in float32. The certificate is always in float64.
    U /= np.abs(U).max()
    rough = U.astype(np.float32) if U.size > _MANY_CELLS and tol >= _FLOAT32_TOL else U
    momentum = _Momentum(L)
    for n_iter in range(max_iter + 1):
        checks = n_iter == max_iter or (n_iter > 0 and n_iter % _STEPS_PER_CHECK == 0)
        pairs = U if checks else rough
        mapped = L.astype(pairs.dtype, copy=False) @ pairs
        distances = np.sqrt(np.einsum("ij,ij->j", mapped, mapped) + np.finfo(pairs.dtype).tiny)
        objective = distances.sum(dtype=np.float64)
        if checks:
            G = _slope(U, distances)
            gap = _gap(np.linalg.eigvalsh(G)[-1], objective)
            if gap < tol or n_iter == max_iter:
                break
            # A step cannot raise the rank, so add rows if all are in use or progress is slow.
            slow = gap > 1 or n_iter % 128 == 0
            if len(L) < len(U) and (slow or np.linalg.eigvalsh(L @ L.T)[0] > 1e-3 / len(L)):
                L = _grown(L, G)
                momentum = _Momentum(L, last=np.inf)
                continue
        mapped /= distances
        L = momentum.step(np.asarray(mapped @ pairs.T, np.float64), objective)
    # Turned so that the strongest output comes first.
    L = np.linalg.eigh(L @ L.T)[1].T[::-1] @ L
    components = np.zeros_like(vectors)
    components[: len(L)] = fix_signs(L @ whiten)
    return Solution(components, n_iter, gap < tol, gap)


def _slope(U: Array, distances: Array) -> Array:
    """G, which is twice the objective's gradient in M."""
    scaled = U / np.sqrt(distances)
    return scaled @ scaled.T


def _strongest(G: Array, count: int) -> Array:
    return np.linalg.eigh(G)[1][:, -count:].T


def _grown(L: Array, G: Array) -> Array:
    """L with twice the rows, or a square one. The new rows are short, and where f rises fastest."""
    L = np.vstack([L, _strongest(G, len(L)) * 0.1 / np.sqrt(len(L))])
    if len(L) > len(G):
        L = np.linalg.qr(L).R
    return L / np.linalg.norm(L)


def solve_diagonal(
    similar: Array, dissimilar: Array, *, ridge: float = 0.0, max_iter: int, tol: float
) -> Solution:
    """The diagonal M ⪰ 0 that minimises Σ_S uᵀMu − log Σ_D √(uᵀMu).

    This is the same problem at another scale (Σ_S uᵀMu = ½), so it has the same step and
    certificate, with only the diagonals of L and G.
    """
    spread = _with_ridge(np.einsum("ij,ij->j", similar, similar), ridge)
    squares = np.square(dissimilar) / spread
    if not squares.any():
        return Solution(np.zeros((len(spread), len(spread))), 0)
    L = np.full(len(spread), len(spread) ** -0.5)
    momentum = _Momentum(L)
    for n_iter in range(max_iter + 1):
        distances = np.sqrt(squares @ L**2 + _TINY)
        G, objective = (1 / distances) @ squares, distances.sum()
        gap = _gap(G.max(), objective)
        if gap < tol or n_iter == max_iter:
            break
        # No weight is quite 0, so that any column can come back.
        L = np.maximum(np.abs(momentum.step(L * G, objective)), 1e-8)
    return Solution(np.diag(L / np.sqrt(2 * spread)), n_iter, gap < tol, gap)


def _with_ridge(values: Array, ridge: float) -> Array:
    """C's eigenvalues, made positive. With no ridge, only those that are zero change."""
    if not values.any():
        return np.ones_like(values)
    mean = values.mean()
    values = values + ridge * mean
    return np.where(values > _SINGULAR * values.max(), values, _SINGULAR_RIDGE * mean)


def _gap(largest: float, objective: float) -> float:
    return max(float(np.sqrt(largest / objective)) - 1, 0.0)
