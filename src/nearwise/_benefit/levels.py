"""The values of a column of arms or outcomes, however they are spelled."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._supervision.targets import target_array
from nearwise._utils.messages import listing
from nearwise._utils.types import Array

# The only values whose meaning is plain without being told: (no, yes).
PLAIN_PAIRS = (("0", "1"), ("false", "true"), ("no", "yes"), ("n", "y"))


def as_column(name: str, values: Any, n_rows: int) -> pd.Series:
    array = target_array(values)
    if array.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must hold a value for each of the {n_rows} rows, but has shape {array.shape}."
        )
    return pd.Series(array.ravel(), dtype=object if array.dtype.kind in "OUS" else None)


def level_key(value: Any) -> str:
    """One spelling for 1, 1.0 and "1", and for "Drug" and "drug "."""
    text = str(value).strip().casefold()
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text


def read_levels(column: pd.Series) -> tuple[dict[str, Any], Array]:
    """The distinct values by their keys, sorted, and each row's position among them, or -1."""
    codes, values = pd.factorize(column)
    levels: dict[str, Any] = {}
    for value in values.tolist():
        whole = isinstance(value, float) and value.is_integer()  # a gap makes integers floats
        levels.setdefault(level_key(value), int(value) if whole else value)
    levels = dict(sorted(levels.items()))
    positions = pd.Index(list(levels)).get_indexer([level_key(value) for value in values.tolist()])
    return levels, np.append(positions, -1)[codes]


def find_level(name: str, value: Any, levels: dict[str, Any], among: str) -> str:
    key = level_key(value)
    spellings = [
        key,
        *({"1": ["true"], "0": ["false"], "true": ["1"], "false": ["0"]}.get(key, [])),
    ]
    for spelling in spellings:
        if spelling in levels:
            return spelling
    raise ValueError(f"{name} is {value!r}, but the {among} are {listing(levels.values(), 12)}.")
