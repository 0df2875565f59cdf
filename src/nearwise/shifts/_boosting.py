"""Boosted trees for shifts: one sum that corrects a prediction, and one that sizes its error."""

from typing import Any

import numpy as np

from nearwise._math.trees import Forest
from nearwise._utils.types import Array

ONE_SIGMA = 0.6827

_OFF_ZERO = np.float32(0.0123)
_LEAST_ERROR = 0.02  # in units of the typical error


def correcting(X: Array, errors: Array, weight: Array, seed: int) -> Forest:
    """Trees for errors whose size is about 1. More rows get more trees."""
    settings = {"objective": "huber", "alpha": 2.0, "num_leaves": 24, "extra_trees": True}
    return _boosted(X, errors, weight, seed, min(len(X) // 50 + 1, 800), settings)


def sizing(X: Array, errors: Array, weight: Array, seed: int) -> Forest:
    """Trees for the logarithm of the size that 68% of such errors stay within."""
    settings = {"objective": "quantile", "alpha": ONE_SIGMA, "num_leaves": 12}
    settings |= {"min_data_in_leaf": 150, "learning_rate": 0.1}
    return _boosted(X, np.log(np.maximum(abs(errors), _LEAST_ERROR)), weight, seed, 50, settings)


def _boosted(
    X: Array, y: Array, weight: Array, seed: int, n_rounds: int, settings: dict[str, Any]
) -> Forest:
    import lightgbm

    usual = {"learning_rate": 0.04, "min_data_in_leaf": 20, "feature_fraction": 0.2, "max_bin": 31}
    quiet = {"seed": seed % 2**31, "num_threads": 1, "force_col_wise": True, "verbose": -1}
    # LightGBM always cuts at exactly zero, where rounding would decide for a sum that cancels.
    rows = lightgbm.Dataset(X + _OFF_ZERO, y, weight=weight)
    forest = Forest.from_lightgbm(lightgbm.train(usual | quiet | settings, rows, n_rounds))
    forest.value[forest.child > 0] -= _OFF_ZERO
    return forest
