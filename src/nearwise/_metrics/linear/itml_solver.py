"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, 2007)."""

import numpy as np

from nearwise._metrics.linear.logdet import minimise_near_identity, pair_loss
from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array


def solve_itml(
    differences: Array,
    weight: Array,
    bounds: Array,
    strength: float,
    max_iter: int,
    tol: float,
) -> Solution:
    """Minimise strength × D(M, I) + Σ |weight| × D(ξ, bound), D being the LogDet divergence.

    A pair of positive weight needs uᵀMu ≤ ξ, and one of negative weight uᵀMu ≥ ξ. The best slack ξ
    is the bound for a pair that meets it and uᵀMu for one that does not. That leaves a smooth
    problem in M alone, in place of the paper's projections onto one pair at a time.
    """
    size = np.abs(weight)
    least, most = np.where(weight > 0, 1.0, 0.0), np.where(weight > 0, np.inf, 1.0)

    def penalty(squares: Array) -> tuple[float, Array]:
        ratio = np.minimum(np.maximum(squares / bounds, least), most)
        return size @ (ratio - 1 - np.log(ratio)), size * (1 - 1 / ratio) / bounds

    loss = pair_loss(differences, penalty)
    return minimise_near_identity(loss, differences.shape[1], strength, max_iter, tol)
