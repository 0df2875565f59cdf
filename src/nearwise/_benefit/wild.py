"""Lone values that no tail explains, such as 9999 among days in hospital."""

import numpy as np
from scipy import sparse

from nearwise._math.linalg import column_moments
from nearwise._utils.messages import counted, warn
from nearwise._utils.types import Array, Matrix

_TAIL, _LONG_TAIL, _SHORTEST_TAIL = 20, 10, 3
_LEAST_RATIO, _LEAST_RATIO_OF_FEW = 5, 100
_FAR = 3  # standard deviations, past which a column is searched
_TAIL_GAPS = 8  # a tail like Pareto's leaves a gap of so many mean gaps about once in 800


def wild_values(values: Array, most: int) -> Array:
    """Which values, at most ``most``, lie beyond a gap that the next farthest make unlikely.

    A really heavy tail has wide gaps all along, so it keeps its largest values.
    """
    distances = np.abs(values - np.median(values))
    ordered = np.sort(distances)[::-1][: most + _TAIL]
    logs = np.log(ordered[ordered > 0])
    length = int(np.clip(len(values) // 4, _LONG_TAIL, _TAIL))
    gaps = -np.diff(logs[: most + 1])
    for count in np.flatnonzero(gaps > np.log(_LEAST_RATIO))[::-1] + 1:
        tail = logs[count : count + length]
        if len(tail) >= _SHORTEST_TAIL:
            hill = (tail[:-1] - tail[-1]).mean()
            least = 0.0 if len(tail) >= _LONG_TAIL else np.log(_LEAST_RATIO_OF_FEW)
            if gaps[count - 1] > max(_TAIL_GAPS * hill, least):
                return np.asarray(distances > ordered[count])
    return np.zeros(len(values), dtype=bool)


def tame_cells(encoded: Matrix, names: list[str], rows: Array) -> None:
    """Put each column's median in place of its wild cells, which would squash the rest of it.

    ``rows`` are the positions in the user's table, for the warning.
    """
    if sparse.issparse(encoded):
        return
    (mean, spread), found = column_moments(encoded), []
    farthest = np.maximum(encoded.max(axis=0) - mean, mean - encoded.min(axis=0))
    for at in np.flatnonzero(farthest > _FAR * spread):
        cells = encoded[:, at].astype(float)
        if len(wild := np.flatnonzero(wild_values(cells, max(2, len(cells) // 100)))):
            found += [f"'{cells[row]:g}' in {names[at]!r}, row {rows[row] + 1}" for row in wild]
            encoded[wild, at] = np.median(cells)
    if found:
        warn(
            f"{counted(len(found), 'wild cell')}, far beyond all others, counted as typical in the "
            f"fit. Check {'; '.join(found[:5])} (counting from 1)."
        )
