"""Least-squared-residual metric learning (Liu, Guo, Zhang, Wang and Liu, 2012)."""

import numpy as np

from nearwise._metrics.linear.logdet import minimise_near_identity, pair_loss
from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array


def solve_lsml(
    near: Array, far: Array, weight: Array, strength: float, max_iter: int, tol: float
) -> Solution:
    """Minimise strength × D(M, I) + Σ weight × max(0, ‖near‖ − ‖far‖)², lengths being under M.

    ``near`` and ``far`` are differences of rows, each of shape (n_comparisons, n_columns).
    """

    def penalty(squares: Array) -> tuple[float, Array]:
        lengths = np.sqrt(squares).reshape(2, -1)
        excess = np.maximum(lengths[0] - lengths[1], 0)
        slopes = weight * excess / np.maximum(lengths, 1e-100)
        slopes[1] *= -1
        return weight @ excess**2, slopes.ravel()

    loss = pair_loss(np.vstack([near, far]), penalty)
    return minimise_near_identity(loss, near.shape[1], strength, max_iter, tol)
