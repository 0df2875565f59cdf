"""Whatever a user passes as X, as a pandas frame or a numeric matrix; and naming its columns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from nearwise._columns.names import find_column
from nearwise._utils.messages import listing
from nearwise._utils.types import Table


def as_table(X: Table) -> tuple[Table, list[str] | None]:
    """A pandas frame or a matrix of real numbers, never a copy of one, and the names if given."""
    if not isinstance(X, pd.DataFrame):
        if hasattr(X, "collect") and hasattr(X, "collect_schema"):
            raise ValueError("X is a lazy frame. Call its collect() first.")
        is_foreign = hasattr(X, "to_pandas") and hasattr(X, "schema")  # polars or Arrow
        X = X.to_pandas() if is_foreign else from_dicts(X)
    if not isinstance(X, pd.DataFrame):
        return _from_array(X), None
    if 0 in X.shape:
        what = "rows" if not len(X) else "columns"
        raise ValueError(f"The table has no {what} (shape={X.shape}).")
    names = [str(name) for name in X.columns.tolist()]
    if len(set(names)) < len(names):
        twice = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"More than one column is named {listing(twice)}. Rename or drop one.")
    if len(X) == 1:  # it may as well be dense, and asking for dtypes is slow
        return X, names
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in X.dtypes):
        return _from_array(X.sparse.to_coo()), names
    return X, names


def from_dicts(X: Any) -> Table:
    """A frame from a dict of cells, a dict of columns or a list of dicts. Any other X as it is."""
    if isinstance(X, Mapping) and not sparse.issparse(X):
        is_columns = X and all(map(pd.api.types.is_list_like, X.values()))
        if is_columns and len({len(cells) for cells in X.values()}) > 1:
            raise ValueError(
                "The columns of X differ in length. Give one row as a list of one dict."
            )
        return pd.DataFrame(dict(X) if is_columns else [dict(X)])
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        if not all(isinstance(row, Mapping) for row in X):
            raise ValueError("X mixes dicts with other rows. Give each row as a dict.")
        return pd.DataFrame([dict(row) for row in X])
    return X


def _from_array(X: Any) -> Table:
    if isinstance(X, np.ma.MaskedArray):
        gap: Any = np.nan if X.dtype.kind in "iuf" else None
        X = np.where(np.ma.getmaskarray(X), gap, X.data)
    ready = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size
    if not (ready and X.dtype.kind in "iuf"):
        X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
    if X.dtype.kind in "iuf":
        return X
    if X.dtype.kind == "b" or sparse.issparse(X):
        return X.astype(np.float64)
    if X.dtype == object and any(isinstance(cell, dict) for cell in X[0]):
        check_array(X[:1], ensure_all_finite=False)  # refuses in scikit-learn's usual words
    return pd.DataFrame(X.astype(str) if X.dtype.kind == "S" else X).infer_objects()


def chosen_columns(argument: str, chosen: Any, names: Sequence[str], X: Table) -> set[int]:
    """Positions of the columns that an argument gives by name or by position."""
    if chosen is None:
        return set()
    several = isinstance(chosen, Iterable) and not isinstance(chosen, str)
    labels = X.columns.tolist() if isinstance(X, pd.DataFrame) else []
    positions = set()
    for item in chosen if several else [chosen]:
        if isinstance(item, bool | np.bool_):
            raise ValueError(f"{argument} takes names or positions of columns, not True or False.")
        if item in labels:
            positions.add(labels.index(item))
        elif not isinstance(item, Integral):
            positions.add(names.index(find_column(str(item), names, f"X (see {argument}=)")))
        elif -len(names) <= int(item) < len(names):
            positions.add(int(item) % len(names))
        else:
            raise ValueError(f"{argument} names position {item}, but X has {len(names)} columns.")
    return positions
