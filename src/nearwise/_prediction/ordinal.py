"""Probabilities of ordered classes: proportional odds on the expected rank (McCullagh, 1980)."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from nearwise._utils.types import Array

_SHARE = 0.5  # beside the probabilities that ignore the order, which allow for two peaks


def smoothed(probabilities: Array, order: Array, link: Array) -> Array:
    """``order`` holds each class's rank, and ``link`` a slope and the cuts between the ranks."""
    cuts, expected = link[1:], probabilities @ order
    below = expit(link[0] * (cuts - expected[:, None]))
    by_rank = np.diff(below, prepend=0, append=1)
    return np.asarray((1 - _SHARE) * probabilities + _SHARE * by_rank[:, order])


def fit_ordinal(probabilities: Array, labels: Array, order: Array, weight: Array) -> Array:
    """The link of least log loss on held-out rows. A prior holds the cuts near the halves."""
    expected, rank, n_cuts = probabilities @ order, order[labels], len(order) - 1

    def link_of(free: Array) -> Array:
        cuts = 0.5 + free[1] + np.append(0, np.exp(free[2:]).cumsum())
        return np.append(2 * np.exp(free[0]), cuts)

    def loss(free: Array) -> float:
        link = link_of(free)
        edges = np.concatenate([[-np.inf], link[1:], [np.inf]])
        low, high = (expit(link[0] * (edges[at] - expected)) for at in (rank, rank + 1))
        return float(free @ free / 2 - weight @ np.log(high - low + 1e-6))

    bounds = [(-5, 5)] * (n_cuts + 1)
    return link_of(minimize(loss, np.zeros(n_cuts + 1), method="L-BFGS-B", bounds=bounds).x)
