"""Wild cells in a training table, such as an age of 9999, which would switch their column off."""

from collections.abc import Sequence
from typing import Any

from scipy import sparse

from nearwise._math.robust import wild_columns
from nearwise._utils.messages import row_name, warn
from nearwise._utils.types import Matrix

_MOST_COLUMNS = 2000  # in a wider table no one column matters so much


def winsorize(
    X: Matrix, names: Sequence[str] | None, index: Any = None, spared: Sequence[slice] = ()
) -> Matrix:
    """X with each wild cell at the end of its column's ordinary range, and a warning."""
    if sparse.issparse(X) or X.shape[1] > _MOST_COLUMNS:
        return X
    found = wild_columns(X).items()
    wild = {at: own for at, own in found if all(not s.start <= at < s.stop for s in spared)}
    if not wild:
        return X
    clipped, named, count = X.copy(), [], 0
    for at, (low, high) in wild.items():
        clipped[:, at] = X[:, at].clip(low, high)
        distances = abs(X[:, at] - clipped[:, at].astype(float))
        changed = distances > 0
        row, count = int(distances.argmax()), count + int(changed.sum())
        named.append(
            f"{f'x{at}' if names is None else names[at]!r} holds '{X[row, at]:g}' in "
            f"{row_name(row if index is None else index[row])}, where the rest run from '{low:g}' "
            f"to '{high:g}'"
        )
    more = f" There are {count:,} such cells in {len(wild):,} column(s)." * (count > 1)
    warn(
        f"Column {'; '.join(named[:3])}.{more} In training each is taken as the nearest ordinary "
        "value. Correct it, or leave it empty."
    )
    return clipped
