"""Sparse metric learning (Qi, Tang, Zha, Chua and Zhang, 2009), which is a graphical lasso."""

import numpy as np

from nearwise._math.linalg import factor
from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array


def sdml_cost(similar: Array, dissimilar: Array, balance: float) -> Array:
    """I + η (similar − dissimilar), for two scatter matrices.

    The problem has no minimum once this is indefinite. η is ``balance`` times the value at which
    that happens, and 0 if no direction parts the dissimilar pairs more than the similar ones.
    """
    contrast = similar - dissimilar
    deepest = -np.linalg.eigvalsh(contrast)[0]
    rate = balance / deepest if deepest > 1e-12 * np.trace(dissimilar) else 0.0
    return np.eye(len(contrast)) + rate * contrast


def solve_sdml(cost: Array, sparsity: float, max_iter: int, tol: float) -> Solution:
    """Minimise ⟨cost, M⟩ − log det M + sparsity × Σ_{i≠j} |Mᵢⱼ| by ADMM.

    The stopping measure is the duality gap for each column.
    """
    size = len(cost)
    scale = 1 / np.sqrt(np.diag(cost))  # to a unit diagonal, where one step size suits all entries
    scales = np.outer(scale, scale)
    cost, limit = cost * scales, sparsity * scales * (1 - np.eye(size))
    extremes = np.linalg.eigvalsh(cost)[[0, -1]]
    rate = extremes.prod()
    metric, dual = np.linalg.inv(cost), np.zeros_like(cost)
    best, gap, n_iter = metric, np.inf, 0
    while n_iter < max_iter and not gap < tol:
        n_iter += 1
        values, axes = np.linalg.eigh(rate * metric - dual - cost)
        smooth = (axes * (values + np.sqrt(values**2 + 4 * rate))) @ axes.T / (2 * rate)
        unclipped = dual + rate * (1.6 * smooth - 0.6 * metric)  # over-relaxed
        dual = np.clip(unclipped, -limit, limit)
        metric = (unclipped - dual) / rate
        primal = np.vdot(cost, metric) + np.vdot(limit, np.abs(metric)) - _logdet(metric)
        if np.isfinite(primal):
            best, gap = metric, (primal - _logdet(cost + dual) - size) / size
    return Solution(factor(best * scales), n_iter, bool(gap < tol), gap)


def _logdet(matrix: Array) -> float:
    try:
        return float(2 * np.log(np.diag(np.linalg.cholesky(matrix))).sum())
    except np.linalg.LinAlgError:
        return -np.inf
