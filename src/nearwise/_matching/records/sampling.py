"""Random pairs of the entities, whose answers give the whole table's precision.

Every pair of rows has a lottery number that depends only on its cells, and the sample is the pairs
of the entities with the lowest numbers. So ``suggest`` and ``match`` find the same sample without
being told of it, though answers have changed some entities in between.
"""

import numpy as np
import pandas as pd

from nearwise._matching.records.cells import Cells
from nearwise._matching.records.search import copy_keys, mixed
from nearwise._utils.types import Array

FEWEST_DRAWN = 8
_ANSWERED = 0.75  # of a sample, for the answers to have come from it
_LAGS = 8


def tickets(cells: Cells) -> Array:
    """A random number for each row, which the nth copy of a row has in any table.

    A pair's is the exclusive or of its rows'.
    """
    keys = copy_keys(cells)
    return mixed(keys + pd.Series(keys).groupby(keys).cumcount().to_numpy(np.uint64))


def lowest_pairs(labels: Array, numbers: Array, sides: Array, count: int) -> Array:
    """The pairs within entities that have the lowest numbers, in order: (n_pairs, 2).

    The rows of such a pair share their first bits, so they lie close together once sorted.
    """
    order = np.lexsort((numbers, labels))
    ends = np.vstack([np.column_stack([order[:-lag], order[lag:]]) for lag in range(1, _LAGS + 1)])
    ends = ends[np.equal(*labels[ends].T) & np.not_equal(*sides[ends].T)]
    return np.asarray(ends[np.argsort(np.bitwise_xor(*numbers[ends].T))[:count]])


def precision_of(verdicts: Array, chances: Array, unsettled: float) -> dict[str, float]:
    """From the verdicts on the lowest pairs: 1, -1, or 0 for none. Nothing, if too few have one.

    A pair with no verdict counts by its probability. Only the ``unsettled`` share of the table's
    pairs can be wrong. The standard error is Agresti and Coull's, so that 100% has one too.
    """
    n_answered = np.cumsum(verdicts != 0)
    enough = (verdicts != 0) & (n_answered >= _ANSWERED * np.arange(1, len(verdicts) + 1))
    if not len(ends := np.flatnonzero(enough & (n_answered >= FEWEST_DRAWN))):
        return {}
    count, n_drawn = ends[-1] + 1, int(n_answered[ends[-1]])
    n_wrong = np.where(verdicts, verdicts < 0, 1 - chances)[:count].sum()
    smoothed = (n_wrong + 2) / (count + 4)
    variance = smoothed * (1 - smoothed) / (n_drawn + 4) + ((count - n_drawn) / count / 4) ** 2
    precision, error = 1 - unsettled * n_wrong / count, unsettled * np.sqrt(variance)
    return {"precision": float(precision), "precision_error": float(error), "n_drawn": n_drawn}
