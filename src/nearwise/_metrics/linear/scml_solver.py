"""Sparse compositional metric learning (Shi, Bellet and Sha, 2014): M = Σ wₖ bₖbₖᵀ with w ≥ 0."""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from nearwise._math.linalg import reciprocal
from nearwise._metrics.linear.scatters import fisher_directions
from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array, Rng

SMOOTHING = 0.5  # the hinge is quadratic for this far past its corner
_RIDGES = (-4, -1)
_MOST_REGIONS = 100


def class_bases(Z: Array, labels: Array, count: int, rng: Rng) -> Array:
    """Up to ``count`` unit rows: Fisher's directions between the classes of local regions."""
    found, held = [], 0
    for rows in _regions(Z, rng):
        _, local, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
        if len(sizes) < 2:
            continue
        points = Z[rows] - Z[rows].mean(axis=0)
        means = (local == np.arange(len(sizes))[:, None]) @ points / sizes[:, None]
        points -= means[local]
        within = points.T @ points
        within += (_ridge(rng) * np.trace(within) / len(within) or 1.0) * np.eye(len(within))
        # The directions lie in the span of within⁻¹ × the means, so the eigenproblem is small.
        means *= np.sqrt(sizes)[:, None]
        spans = np.linalg.solve(within, means.T)
        axes = np.linalg.eigh(means @ spans)[1][:, ::-1]
        found.append((spans @ axes[:, : min(len(sizes) - 1, Z.shape[1])]).T)
        if (held := held + len(found[-1])) >= count:
            break
    return _unit_rows(found, count, Z.shape[1])


def comparison_bases(places: Array, near: Array, far: Array, count: int, rng: Rng) -> Array:
    """As :func:`class_bases`, between the far and near differences of comparisons at ``places``."""
    found, each = [], max(1, min(near.shape[1] // 2, count // 8))
    for rows, _ in zip(_regions(places, rng), range(-(-count // each)), strict=False):
        scatters = far[rows].T @ far[rows], near[rows].T @ near[rows]
        found.append(fisher_directions(*scatters, _ridge(rng))[1][:each])
    return _unit_rows(found, count, near.shape[1])


def _regions(points: Array, rng: Rng) -> Iterator[Array]:
    """All the points, then those nearest to random centres, in regions of several sizes."""
    yield np.arange(len(points))
    norms = np.einsum("ij,ij->i", points, points)
    least = min(len(points), max(30, 2 * points.shape[1]))
    for centre in rng.permutation(len(points))[:_MOST_REGIONS]:
        size = min(len(points), int(least * 8 ** rng.random()))
        yield np.argpartition(norms - 2 * (points @ points[centre]), size - 1)[:size]


def _ridge(rng: Rng) -> float:
    """Regions differ in their ridge too, so the weights choose between sharp and safe bases."""
    return 10 ** rng.uniform(*_RIDGES)


def _unit_rows(found: list[Array], count: int, width: int) -> Array:
    rows = np.vstack([np.empty((0, width)), *found])[:count]
    return rows * reciprocal(np.linalg.norm(rows, axis=1))[:, None]


def solve_scml(gains: Array, weight: Array, sparsity: float, max_iter: int, tol: float) -> Solution:
    """Minimise Σ weight × hinge(1 − gains @ w) + sparsity × Σ w over w ≥ 0.

    ``gains``, (n_comparisons, n_bases), is the farther pair's squared length along each basis less
    the nearer pair's. The components are w as one row.
    """
    scale = reciprocal(np.sqrt(np.einsum("ij,ij->j", gains, gains) / len(gains)))
    weight = weight.astype(gains.dtype)
    history: list[float] = []

    def objective(scaled: Array) -> tuple[float, Array]:
        w = scaled * scale
        excess = 1 - gains @ w.astype(gains.dtype)
        slope = np.clip(excess / SMOOTHING, 0, 1)
        pushes = weight * slope
        value = float(pushes @ (excess - SMOOTHING / 2 * slope)) + sparsity * w.sum()
        return value, (sparsity - (pushes @ gains).astype(np.float64)) * scale

    def watch(intermediate_result: OptimizeResult) -> None:
        history.append(intermediate_result.fun)
        if len(history) > 5 and history[-6] - history[-1] < tol * history[-1]:
            raise StopIteration

    options = {"maxiter": max_iter, "maxfun": 100 * max_iter, "ftol": 0, "gtol": 1e-10}
    start, bounds = np.zeros(len(scale)), [(0, None)] * len(scale)
    result = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options=options,
        callback=watch,
    )
    converged = result.status != 1  # which says that it reached a limit
    return Solution((result.x * scale)[None], max(1, result.nit), converged)
