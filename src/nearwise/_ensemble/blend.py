"""The members' weights in the ensemble."""

import numpy as np
from scipy.optimize import nnls

from nearwise._utils.types import Array

_PULL = 20.0  # towards equal weights, in rows
_LEAST_WEIGHT = 0.08  # a member with less is not worth its time


def least_squares_weights(errors: Array, n_rows: int) -> Array:
    """Weights that sum to 1, are not negative, and give the least squared error.

    ``errors`` is (n_members, n_errors), from ``n_rows`` rows that no member saw.
    """
    gram = errors @ errors.T
    gram /= gram.diagonal().min() + 1e-12 * gram.max() + 1e-300
    gram[np.diag_indices_from(gram)] += _PULL / n_rows
    kept = np.arange(len(gram))
    while True:
        # The least sᵀGs on the simplex is the least sᵀGs − 2Σs over s ≥ 0, scaled.
        root = np.linalg.cholesky(gram[np.ix_(kept, kept)])
        found = nnls(root.T, np.linalg.solve(root, np.ones(len(kept))))[0]
        found /= found.sum()
        if found.min() >= _LEAST_WEIGHT:
            return np.bincount(kept, found, len(gram))
        kept = np.delete(kept, found.argmin())
