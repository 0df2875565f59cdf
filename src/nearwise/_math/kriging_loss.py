"""How well kriging explains a minibatch of mapped rows, with the gradient in those rows."""

import numpy as np

from nearwise._math import cholesky
from nearwise._math.kernels import matern
from nearwise._utils.types import Array

_LEAST_NOISE = 1e-3  # keeps a float32 kernel matrix positive definite


def kriging_loss(
    points: Array,
    log_noise: float,
    targets: Array,
    weight: Array,
    turns: Array | None,
    *,
    nu: float,
) -> tuple[float, Array, float]:
    """How badly kriging on ``points`` explains ``targets``, and the gradient in points and noise.

    With the kernel exp(−d) the loss is the log of the leave-one-out squared error. With the
    kernel (1 + d) exp(−d), of ``nu`` 1.5, it is minus the log marginal likelihood, the signal's
    variance profiled out. Rows inform each other only if their ``turns`` are equal.
    """
    points = points - points.mean(axis=0)
    targets = targets - weight @ targets / weight.sum()
    distances = _distances(points)
    decay = matern(np.minimum(distances, 20), 0.5)
    if turns is not None:
        decay *= turns[:, None] == turns
    gram = decay * np.add(distances, 1, out=distances) if nu == 1.5 else decay.copy()
    noise = np.exp(points.dtype.type(log_noise)) / weight
    np.fill_diagonal(gram, 1 + _LEAST_NOISE + noise)
    precision, log_determinant = _inverse(gram)
    solved = precision @ targets
    if nu == 1.5:
        fit = float((solved * targets).sum()) + 1e-12
        loss = np.log(fit) + log_determinant / len(points)
        gradient = np.dot(solved / -fit, solved.T)
        precision /= len(points)
        gradient += precision
    else:
        own = precision.diagonal()[:, None]
        errors = solved / own
        fit = float(weight @ np.square(errors).sum(axis=1)) + 1e-12
        loss, pull = np.log(fit), 2 / fit * weight[:, None] * errors / own
        half = precision @ pull / 2
        precision *= np.sqrt((pull * errors).sum(axis=1))
        gradient = precision @ precision.T
        gradient -= np.hstack([half, solved]) @ np.hstack([solved, half]).T
        decay /= distances
    onto_noise = float(gradient.diagonal() @ noise)
    gradient *= decay
    np.fill_diagonal(gradient, 0)
    return float(loss), 2 * (gradient @ points - gradient.sum(axis=1)[:, None] * points), onto_noise


def _distances(points: Array) -> Array:
    lengths = np.einsum("ij,ij->i", points, points) + 5e-6  # a distance has no gradient at 0
    squares = (-2 * points) @ points.T
    squares += lengths
    squares += lengths[:, None]
    return np.sqrt(np.maximum(squares, 5e-6, out=squares), out=squares)


def _inverse(gram: Array) -> tuple[Array, float]:
    """The inverse and the log determinant of a positive definite matrix."""
    factor = cholesky.factorise(gram)
    root = cholesky.inverse(factor)
    return root.T @ root, 2 * float(np.log(factor.diagonal()).sum())
