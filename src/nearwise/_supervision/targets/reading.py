"""Reading a target: classes or numbers, with gaps for unlabelled rows."""

from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._utils.checks import check_choice
from nearwise._utils.types import Array

TARGET_KINDS = ("auto", "classes", "numbers")


@dataclass(frozen=True)
class Target:
    """One column of classes, or one or more columns of numbers. Multi-label is 0/1 numbers."""

    classes: Array | None = None  # (n_classes,), sorted
    labels: Array | None = None  # (n_rows,), positions in classes; -1 where unlabelled
    values: Array | None = None  # (n_rows, n_targets); a row of NaN where unlabelled


def read_target(y: Any, n_rows: int, kind: str = "auto") -> Target:
    """Check y and read it as ``kind``, which "auto" leaves to :func:`target_kind`."""
    check_choice("target", kind, TARGET_KINDS)
    array = target_array(y)
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows, and y of shape "
            f"{array.shape}."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: the target must be real.")
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise ValueError("The target holds an infinity (inf). Correct it or leave it empty.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    missing = pd.isna(array).reshape(n_rows, -1).any(axis=1)
    if missing.all():
        raise ValueError("No row has a target: every value is missing (NaN).")
    if kind == "auto":
        kind = target_kind(array)
    if kind == "classes" and array.ndim == 1:
        return _read_classes(array, missing)
    return _read_numbers(array, missing)


def target_array(y: Any) -> Array:
    """y as an array. A gap among text labels stays a gap, not the word "nan"."""
    if sparse.issparse(y):
        return np.asarray(y.toarray())
    array = np.asarray(y)
    if array.dtype.kind in "US" and isinstance(y, list | tuple):
        mixed = np.array(y, dtype=object)
        return mixed if pd.isna(mixed).any() else array
    return array


def target_kind(y: Any) -> str:
    """Whether a target reads as "classes" or "numbers".

    Text, categories and two-valued columns are classes. So are whole numbers that repeat, if
    there are at most 20 of them, or if they look like codes: small, and each of them common.
    """
    array = target_array(y)
    if array.ndim == 2 and array.shape[1] > 1:
        return "numbers"
    known = array[~pd.isna(array)]
    if known.dtype == object:
        known = pd.Series(known).infer_objects().to_numpy()
    if str(getattr(y, "dtype", "")) == "category" or known.dtype.kind not in "iuf":
        return "classes"
    values, counts = np.unique(known, return_counts=True)
    if len(values) <= 2:
        return "classes"
    if np.any(values != np.floor(values)) or counts.mean() < 2:
        return "numbers"
    small = values[0] >= -1 and values[-1] <= 2 * len(values)
    common = counts.min() >= max(2, counts.mean() / 10)
    return "classes" if len(values) <= 20 or (small and common) else "numbers"


def _read_classes(array: Array, missing: Array) -> Target:
    known = array[~missing]
    if known.dtype == object and all(isinstance(value, Number | np.bool_) for value in known):
        known = np.array(known.tolist())
    try:
        codes, classes = pd.factorize(known)
        order = np.argsort(classes)
    except TypeError:
        raise ValueError("The target mixes text and numbers. Use labels of one kind.") from None
    if len(classes) < 2:
        raise ValueError(
            f"The target has only one class, '{classes[0]}', so there is nothing to tell apart."
        )
    labels = np.full(len(array), -1)
    labels[~missing] = np.argsort(order)[codes]
    return Target(classes=np.asarray(classes, dtype=known.dtype)[order], labels=labels)


def _read_numbers(array: Array, missing: Array) -> Target:
    values = np.full((len(array), array[0:1].size), np.nan)
    try:
        values[~missing] = array[~missing].astype(np.float64).reshape(-1, values.shape[1])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The target must be numbers here ({error}). Classes go in one column, to a classifier."
        ) from None
    if np.isinf(values).any():
        raise ValueError("The target holds an infinity (inf). Correct it or leave it empty.")
    if not np.ptp(values[~missing], axis=0).any():
        count = int((~missing).sum())
        raise ValueError(f"The target is constant over its {count} sample(s): nothing to learn.")
    return Target(values=values)
