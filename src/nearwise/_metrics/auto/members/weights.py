"""The members' weights in the ensemble."""

import numpy as np
from scipy.optimize import nnls

from nearwise._utils.types import Array

_PULL = 16.0  # towards equal weights, in rows
_LEAST_WEIGHT = 0.08  # a member with less is not worth its time


def best_weights(errors: Array, n_rows: int, most: int, pull: float = _PULL) -> Array:
    """Weights that sum to 1 and give the least squared error, at most ``most`` of them above 0.

    ``errors`` is (n_members, n_errors), from ``n_rows`` rows that no member saw.
    """
    gram = errors @ errors.T
    gram /= gram.diagonal().min() + 1e-12 * gram.max() + 1e-300
    gram[np.diag_indices_from(gram)] += pull / n_rows
    kept = np.arange(len(gram))
    while True:
        # The least sᵀGs on the simplex is the least sᵀGs − 2Σs over s ≥ 0, scaled.
        root = np.linalg.cholesky(gram[np.ix_(kept, kept)])
        found = nnls(root.T, np.linalg.solve(root, np.ones(len(kept))))[0]
        found /= found.sum()
        if len(kept) <= most and found.min() >= _LEAST_WEIGHT:
            return np.bincount(kept, found, len(gram))
        kept = np.delete(kept, found.argmin())
