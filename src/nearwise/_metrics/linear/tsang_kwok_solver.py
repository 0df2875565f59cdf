"""A large-margin metric from pairs, after Tsang and Kwok (2003), with M kept semidefinite.

With the margin and the slacks at their best, the problem is to minimise

    ½‖M‖²_F + c ⟨S, M⟩ − low(M)    over M ⪰ 0,

where S is the scatter of the similar pairs and low(M) is the mean of uᵀMu over the nearest share ν
of the dissimilar pairs. Its dual is to minimise ½‖M‖²_F, M being the positive part of
Σ α uuᵀ − c S, over 0 ≤ α ≤ weight/ν with Σ α = 1.
"""

from typing import NamedTuple

import numpy as np

from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array

_SETTLED = 1.05  # c is final once an update would raise it by less than this factor
_ROUGH_GAP = 0.2


class _Point(NamedTuple):
    """What follows from a value of the dual variables."""

    components: Array
    half_norm: float
    squares: Array  # uᵀMu for each dissimilar pair, which is the gradient of half_norm


def solve_tsang_kwok(
    similar: Array, far: Array, weight: Array, pull: float, nu: float, max_iter: int, tol: float
) -> tuple[Solution, float]:
    """The solution and c, for the scatter S and differences ``far`` whose weights sum to 1.

    The optimum is M = 0 once c reaches the largest low(M) / ⟨S, M⟩. So c is ``pull`` times that
    ratio at the best M so far, and rises until it settles. The gap is the relative duality gap.
    """
    caps = weight / nu
    floor = 1e-9 * (weight @ np.einsum("ij,ij->i", far, far))
    similar = similar + floor * np.eye(len(similar))  # the ratio is finite even if S is singular
    alpha = weight
    c = pull * _low(np.einsum("ij,ij->i", far, far), caps) / np.trace(similar)
    n_iter, settled = 0, False
    while True:
        goal = tol if settled else max(tol, _ROUGH_GAP)
        alpha, point, steps, gap = _solve_dual(
            c * similar, far, caps, alpha, max_iter - n_iter, goal
        )
        n_iter += steps
        if settled or n_iter >= max_iter:
            return Solution(point.components, n_iter, settled and gap <= tol, gap), c
        spent = np.vdot(point.components @ similar, point.components)
        raised = pull * _low(point.squares, caps) / spent
        settled = raised < _SETTLED * c
        c = c if settled else raised


def _solve_dual(
    cost: Array, far: Array, caps: Array, alpha: Array, max_iter: int, tol: float
) -> tuple[Array, _Point, int, float]:
    """Spectral projected gradient, with a line search against the last ten values."""

    def at(alpha: Array) -> _Point:
        support = np.flatnonzero(alpha)
        values, axes = np.linalg.eigh((far[support].T * alpha[support]) @ far[support] - cost)
        values, axes = values[values > 0][::-1], axes[:, values > 0][:, ::-1]
        components = (axes * np.sqrt(values)).T
        mapped = far @ components.T
        return _Point(components, values @ values / 2, np.einsum("ij,ij->i", mapped, mapped))

    # A pair's curvature grows as ‖u‖⁴, so each gets a step of its own.
    ease = 1 / np.einsum("ij,ij->i", far, far) ** 2
    point = at(alpha)
    history, rate = [point.half_norm], 1 / len(far)
    for n_iter in range(max_iter + 1):
        gap = (alpha @ point.squares - _low(point.squares, caps)) / point.half_norm
        if gap <= tol or n_iter == max_iter:
            break
        step = _project(alpha - rate * ease * point.squares, ease, caps) - alpha
        for _ in range(30):
            moved = at(alpha + step)
            if moved.half_norm <= max(history[-10:]) + 1e-4 * (step @ point.squares):
                break
            step /= 4
        curvature = step @ (moved.squares - point.squares)
        rate = step @ (step / ease) / curvature if curvature > 0 else rate
        alpha, point = alpha + step, moved
        history.append(point.half_norm)
    return alpha, point, n_iter, gap


def _low(squares: Array, caps: Array) -> float:
    """The least of α·squares over the feasible α: fill the smallest to their caps."""
    order = np.argsort(squares)
    return float(np.diff(np.minimum(np.cumsum(caps[order]), 1), prepend=0) @ squares[order])


def _project(values: Array, ease: Array, caps: Array) -> Array:
    """clip(values + t × ease, 0, caps) for the t at which the sum, piecewise linear in t, is 1."""
    corners = np.concatenate([-values / ease, (caps - values) / ease])
    order = np.argsort(corners)
    slopes = np.cumsum(np.concatenate([ease, -ease])[order])
    sums = np.concatenate([[0], np.cumsum(slopes[:-1] * np.diff(corners[order]))])
    return np.clip(values + np.interp(1, sums, corners[order]) * ease, 0, caps)
