"""Keeping one wild value, or one heavy weight, from deciding a whole fit."""

import numpy as np
from scipy.optimize import brentq

from nearwise._utils.types import Array

_LEAST_ROWS = 20
_JUMP = 6.0  # how many times as far from the median as the farthest ordinary value
_HEAVY_JUMP = 40.0  # the same in a heavy tail, where large jumps are natural


def ordinary_range(values: Array) -> tuple[float, float] | None:
    """The range of all but the wild values, or None if there are none.

    Values are wild if they are at most one in a hundred, and a gulf parts them from all the rest.
    """
    if len(values) < _LEAST_ROWS:
        return None
    middle = np.median(values)
    distances = np.abs(values.astype(np.float64) - middle)
    most, ninth = max(2, len(values) // 100), len(values) * 9 // 10 - 1
    ranked = np.partition(distances, [ninth, len(values) - most - 1])
    top, typical = np.sort(ranked[-most - 1 :]), ranked[ninth]
    if not typical:  # nearly constant: only the other values can tell a rare flag from a wild one
        if not _shows_a_scale(others := np.sort(distances[distances > 0])):
            return None
        top = top[-len(others) // 2 :]
    jumps = top[1:] > top[:-1] * np.where(top[:-1] > 5 * typical, _HEAVY_JUMP, _JUMP)
    if not jumps.any():
        return None
    ordinary = values[distances <= top[jumps.argmax()]]
    return float(ordinary.min()), float(ordinary.max())


def _shows_a_scale(ranked: Array) -> bool:
    """Whether these values are many, or mostly one value."""
    count = len(ranked)
    return count >= _LEAST_ROWS or (count >= 4 and ranked[0] == ranked[count // 2])


def wild_columns(X: Array) -> dict[int, tuple[float, float]]:
    """The ordinary range of each column that has wild values. A sample rules out most columns."""
    if len(X) < _LEAST_ROWS:
        return {}
    sample = np.sort(X[:: len(X) // 400 + 1], axis=0).astype(np.float64)
    low, middle, high = sample[[len(sample) // 10, len(sample) // 2, -1 - len(sample) // 10]]
    reach = np.maximum(X.max(axis=0) - middle, middle - X.min(axis=0))
    apart = np.abs(sample - middle)
    least = np.where(apart > 0, apart, np.inf).min(axis=0)  # for a flag, its reach
    suspects = np.flatnonzero(reach > 0.5 * _JUMP * np.where(high > low, high - low, least))
    found = {int(at): ordinary_range(X[:, at]) for at in suspects}
    return {at: bounds for at, bounds in found.items() if bounds is not None}


def effective_size(weight: Array) -> float:
    """Kish's: the number of equal rows that would tell as much."""
    return float(weight.sum() ** 2 / (weight @ weight))


def capped_weights(weight: Array, least_size: float) -> Array:
    """The weights, with the heaviest cut down just enough for this effective size."""
    if effective_size(weight) >= least_size:
        return weight
    low, high = np.log([weight[weight > 0].min(), weight.max()])

    def surplus(log_cap: float) -> float:
        return effective_size(np.minimum(weight, np.exp(log_cap)) / np.exp(log_cap)) - least_size

    log_cap = low if surplus(low) <= 0 else brentq(surplus, low, high + 1, xtol=1e-6)
    return np.minimum(weight, np.exp(log_cap))
