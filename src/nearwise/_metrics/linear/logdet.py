"""Minimising a convex loss of M plus the LogDet divergence of M from the identity.

ITML, LSML and LMNN differ only in their loss. The solver is L-BFGS in the space that the current
map leads to: M = Lᵀ exp(Δ) L. There M stays positive definite with no projection, and a direction
that has shrunk a thousandfold is as easy to adjust as any other.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from nearwise._metrics.linear.solution import Solution
from nearwise._utils.types import Array

# From a map L to the loss at M = LᵀL and its gradient in the mapped space, L (∂loss/∂M) Lᵀ.
Loss = Callable[[Array], tuple[float, Array]]
# From squared distances to the loss and its derivative by each of them.
Penalty = Callable[[Array], tuple[float, Array]]

_MEMORY = 10
_LONGEST_STEP = 2.0  # no squared distance changes by more than e² in one step
_HALVINGS = 12


def minimise_near_identity(
    loss: Loss, n_columns: int, strength: float, max_iter: int, tol: float
) -> Solution:
    """Minimise loss(M) + strength × (trace M − log det M − n_columns).

    It stops when two steps lower that objective by less than the share ``tol``.
    """
    identity = np.eye(n_columns)

    def objective(L: Array, logdet: float) -> tuple[float, Array]:
        value, gradient = loss(L)
        divergence = np.vdot(L, L) - logdet - n_columns
        return value + strength * divergence, gradient + strength * (L @ L.T - identity)

    L, logdet = identity, 0.0
    value, gradient = objective(L, logdet)
    memory: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    earlier = np.inf
    for n_iter in range(1, max_iter + 1):
        direction = _direction(gradient, memory)
        rates, axes = np.linalg.eigh(direction)
        slope, longest = np.vdot(direction, gradient), max(-rates[0], rates[-1])
        if not slope < 0:
            return Solution(L, n_iter)
        size = min(1.0, _LONGEST_STEP / longest) if memory else 1 / longest
        for _ in range(_HALVINGS):
            moved = (axes * np.exp(size / 2 * rates)) @ axes.T @ L
            moved_logdet = logdet + size * rates.sum()
            new_value, new_gradient = objective(moved, moved_logdet)
            if new_value < value + 1e-4 * size * slope:
                break
            # The minimum of the parabola through both values.
            size *= np.clip(-size * slope / (2 * (new_value - value - size * slope)), 0.1, 0.5)
        else:
            return Solution(L, n_iter)  # at a corner of the loss, or at the limit of rounding
        step, change = size * direction, new_gradient - gradient
        if (curvature := np.vdot(step, change)) > 0:
            memory.append((step, change, curvature))
        fall = (earlier - new_value) / max(new_value, 1e-12)
        L, logdet, earlier, value, gradient = moved, moved_logdet, value, new_value, new_gradient
        if fall < tol:
            return Solution(L, n_iter)
    return Solution(L, max_iter, False)


def _direction(gradient: Array, memory: deque[tuple[Array, Array, float]]) -> Array:
    """L-BFGS's two-loop recursion."""
    direction, shares = -gradient, []
    for step, change, curvature in reversed(memory):
        shares.append(np.vdot(step, direction) / curvature)
        direction -= shares[-1] * change
    if memory:
        _, change, curvature = memory[-1]
        direction *= curvature / np.vdot(change, change)
    for (step, change, curvature), share in zip(memory, reversed(shares), strict=True):
        direction += (share - np.vdot(change, direction) / curvature) * step
    return direction


def pair_loss(differences: Array, penalty: Penalty) -> Loss:
    """A penalty on the squared lengths of the differences, of shape (n_pairs, n_columns)."""
    columns = np.ascontiguousarray(differences.T)  # NumPy's loops are slow along a short last axis

    def loss(L: Array) -> tuple[float, Array]:
        mapped = L @ columns
        value, slopes = penalty(np.einsum("ij,ij->j", mapped, mapped))
        active = np.flatnonzero(slopes != 0)
        mapped = mapped.take(active, axis=1)
        return value, (mapped * slopes[active]) @ mapped.T

    return loss
