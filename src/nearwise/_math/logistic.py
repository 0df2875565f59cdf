"""Logistic regression under a normal prior, with optional lower bounds."""

from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from nearwise._utils.types import Array


def fit_logistic(
    design: Any,
    target: Array,
    weight: Any = 1.0,
    *,
    means: Any = 0.0,
    variances: Any = 1e6,
    offset: Any = 0.0,
    lowest: Any = -np.inf,
) -> Array:
    """The likeliest coefficients: (n_columns,). ``design`` may be sparse, and has any intercept.

    ``target`` is from 0 to 1, and ``offset`` is added to each row's log odds. ``means``,
    ``variances`` and ``lowest`` are of the coefficients. Each may be one number for all.
    """
    weight = np.broadcast_to(weight, len(target)).astype(np.float64)
    design, variances = design.astype(np.float64), np.broadcast_to(variances, design.shape[1])
    scale = (weight @ (design * design) / 8 + 1 / variances) ** -0.5  # evens out the curvature

    def loss(scaled: Array) -> tuple[float, Array]:
        line = scale * scaled
        log_odds, pull = offset + design @ line, (line - means) / variances
        value = weight @ (np.logaddexp(0, log_odds) - target * log_odds) + pull @ (line - means) / 2
        return value, scale * ((weight * (expit(log_odds) - target)) @ design + pull)

    start, bounds = np.maximum(means, lowest) / scale, Bounds(lowest / scale, np.inf)
    options = {"ftol": 1e-12, "gtol": 1e-6, "maxiter": 1000}
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return np.asarray(scale * found.x)
