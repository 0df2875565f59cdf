"""Checks of arguments and of numeric input."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from nearwise._utils.blocks import row_blocks
from nearwise._utils.messages import listing
from nearwise._utils.types import Matrix, Rng, Seed, Table

_LARGEST = 1e140  # sums of the squares of larger numbers overflow
_REMEDY = "AutoMetric, MetricClassifier and MetricRegressor take text, dates and gaps as they are"


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    """Refuse anything but a whole number of at least ``least`` (or None, if optional)."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, strict: bool = False
) -> None:
    """Refuse anything but a finite number from low to high; ``strict`` leaves out both ends."""
    if not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value):
        number = float(value)
        if low < number < high or (not strict and number in (low, high)):
            return
    above, below = ("above", "below") if strict else ("of at least", "at most")
    bounds = f"{above} {low:g}" + (f" and {below} {high:g}" if high < math.inf else "")
    raise ValueError(f"{name} must be a number {bounds}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not among the choices."""
    if not any(np.ndim(value) == 0 and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def make_rng(random_state: Seed) -> Rng:
    """A generator from anything that scikit-learn or NumPy takes as a seed."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not isinstance(random_state, np.random.Generator):
        check_count("random_state", random_state, 0, optional=True)
    return np.random.default_rng(random_state)


def draw_seeds(rng: Rng, count: int) -> list[int]:
    """Seeds for tasks, drawn before dispatch so that no result depends on who runs them."""
    return [int(seed) for seed in rng.integers(2**31 - 1, size=count)]


def check_numeric(estimator: BaseEstimator, X: Table, *, reset: bool) -> Matrix:
    """X as finite numbers, without copying an array; the error names the remedy."""
    who = type(estimator).__name__
    if hasattr(X, "dtypes") and hasattr(X, "columns"):
        other = [
            name for name, kind in zip(X.columns, X.dtypes, strict=True) if not _holds_numbers(kind)
        ]
        if other:
            raise ValueError(f"{who} needs numbers, unlike column {listing(other)}. {_REMEDY}.")
    try:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    except ValueError as error:
        if "string" not in str(error):
            raise
        raise ValueError(f"{who} needs numbers, but X holds text. {_REMEDY}.") from error
    for block in row_blocks(X):
        values = X[block].data if sparse.issparse(X) else X[block]
        if float(np.abs(values).max(initial=0)) < _LARGEST:
            continue
        if np.isfinite(values).all():
            raise ValueError(
                f"X holds a number beyond {_LARGEST:g}. Correct or rescale its column."
            )
        if np.isinf(values).any():
            raise ValueError("X holds an infinity (inf). Correct it or remove the row.")
        raise ValueError(f"{who} cannot use missing values (NaN). {_REMEDY}.")
    return X


def _holds_numbers(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):  # polars
        return bool(dtype.is_numeric()) or str(dtype) == "Boolean"
    return bool(pd.api.types.is_numeric_dtype(dtype))
