"""The values of a column of arms or outcomes, however they are spelled."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._supervision.targets import target_array
from nearwise._supervision.targets.statuses import label_key
from nearwise._utils.types import Array

Labels = dict[float | str, Any]  # a column's distinct values, by their ``label_key``


def as_column(name: str, values: Any, n_rows: int) -> pd.Series:
    """An argument that has a value for each row."""
    array = target_array(values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold a value for each of the {n_rows} rows, but has shape {array.shape}."
        )
    return pd.Series(array.ravel(), dtype=object if array.dtype.kind in "OUS" else None)


def keyed_labels(column: pd.Series) -> tuple[Labels, Array]:
    """The distinct values by their keys, sorted, and each row's key, or None for a gap."""
    codes, values = pd.factorize(column)
    # A gap makes integers floats.
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values.tolist()]
    keys = [label_key(value) for value in values]
    first = dict(zip(keys[::-1], values[::-1], strict=True))
    labels = {key: first[key] for key in sorted(first, key=str)}
    return labels, np.array([*keys, None], dtype=object)[codes]
