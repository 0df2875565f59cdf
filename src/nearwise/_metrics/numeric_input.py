"""The input of a learner that takes only numbers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from nearwise._columns.gaps import MAX_NUMBER, are_moderate
from nearwise._columns.inputs import from_dicts
from nearwise._utils.blocks import row_blocks
from nearwise._utils.messages import listing
from nearwise._utils.types import Matrix, Table

_REMEDY = "AutoMetric, MetricClassifier and MetricRegressor take text, dates and gaps as they are"


def check_numeric(estimator: BaseEstimator, X: Table, *, reset: bool) -> Matrix:
    """X as finite numbers, without copying an array; the error names the remedy."""
    who, X = type(estimator).__name__, from_dicts(X)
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
        if are_moderate(values):
            continue
        if np.isfinite(values).all():
            raise ValueError(
                f"X holds a number beyond {MAX_NUMBER:g}. Correct or rescale its column."
            )
        if np.isinf(values).any():
            raise ValueError("X holds an infinity (inf). Correct it or remove the row.")
        raise ValueError(f"{who} cannot use missing values (NaN). {_REMEDY}.")
    return X


def _holds_numbers(dtype: Any) -> bool:
    if hasattr(dtype, "is_numeric"):  # polars
        return bool(dtype.is_numeric()) or str(dtype) == "Boolean"
    return bool(pd.api.types.is_numeric_dtype(dtype))
