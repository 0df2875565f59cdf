"""The values of a column of arms or outcomes, however they are spelled."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._supervision.targets import target_array
from nearwise._utils.messages import listing
from nearwise._utils.types import Array

_FLAGS = dict.fromkeys(("true", "yes", "y"), "1") | dict.fromkeys(("false", "no", "n"), "0")


def as_column(name: str, values: Any, n_rows: int) -> pd.Series:
    """An argument that has a value for each row."""
    array = target_array(values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold a value for each of the {n_rows} rows, but has shape {array.shape}."
        )
    return pd.Series(array.ravel(), dtype=object if array.dtype.kind in "OUS" else None)


def label_key(value: Any) -> str:
    """One spelling for 1, "1.0", True and "Yes", and one for "Drug" and "drug "."""
    text = str(value).strip().casefold()
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return _FLAGS.get(text, text)


def keyed_labels(column: pd.Series) -> tuple[dict[str, Any], Array]:
    """The distinct values by their keys, sorted, and each row's key, or None for a gap."""
    codes, values = pd.factorize(column)
    # A gap makes integers floats.
    values = [int(v) if isinstance(v, float) and v.is_integer() else v for v in values.tolist()]
    keys = [label_key(value) for value in values]
    first = dict(zip(keys[::-1], values[::-1], strict=True))
    return dict(sorted(first.items())), np.array([*keys, None], dtype=object)[codes]


def find_label(name: str, value: Any, labels: dict[str, Any], among: str) -> str:
    """The key of the value that the argument ``name`` gives."""
    if (key := label_key(value)) not in labels:
        raise ValueError(
            f"{name} is {value!r}, but the {among} are {listing(labels.values(), 12)}."
        )
    return key
