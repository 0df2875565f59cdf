"""The members' weights in the ensemble: not negative, and summing to 1."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from nearwise._utils.types import Array

_PULL = 20.0  # towards equal weights: the precision of a normal prior
LEAST_WEIGHT = 0.05  # a member with less is not worth its time


def least_squares_weights(errors: Array, n_rows: int) -> Array:
    """``errors`` is (n_members, n_errors), from ``n_rows`` rows that no member saw."""
    gram = errors @ errors.T
    gram *= n_rows / (gram.diagonal().min() + 1e-12 * gram.max() + 1e-300)
    return _on_simplex(lambda weights: (weights @ gram @ weights / 2, gram @ weights), len(gram))


def mixture_weights(likelihoods: Array, weight: Array) -> Array:
    """Of least log loss. ``likelihoods`` is each member's probability of each row's class."""

    def loss(weights: Array) -> tuple[float, Array]:
        mixed = weights @ likelihoods + 1e-9
        return -float(weight @ np.log(mixed)), -likelihoods @ (weight / mixed)

    return _on_simplex(loss, len(likelihoods))


def _on_simplex(loss: Callable[[Array], tuple[float, Array]], count: int) -> Array:
    def objective(free: Array) -> tuple[float, Array]:
        weights = free / (total := free.sum() + 1e-12)
        value, gradient = loss(weights)
        value, gradient = value + _PULL * weights @ weights / 2, gradient + _PULL * weights
        return value + (total - 1) ** 2, (gradient - gradient @ weights) / total + 2 * (total - 1)

    found = minimize(objective, np.full(count, 1 / count), jac=True, bounds=[(0, 2)] * count).x
    found *= found >= LEAST_WEIGHT * found.sum()
    return np.asarray(found / found.sum())
