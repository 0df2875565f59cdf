"""Rows to keep from a learner, so that they can weigh and calibrate it."""

import numpy as np

from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

N_FOLDS = 5
MAX_UNSEEN = 5000


def unseen_folds(supervision: Supervision, count: int, rng: Rng) -> list[Array]:
    """Up to ``count`` disjoint sets of labelled rows, each a fifth of them and of whole groups.

    What remains of each can still be learned from. A table too small for that gives no folds.
    """
    rows = rng.permutation(supervision.labelled())
    n_folds = max(N_FOLDS, len(rows) // MAX_UNSEEN)
    if supervision.groups is not None:
        own = np.unique(supervision.groups[rows], return_inverse=True)[1]
        turns = rng.permutation(own.max() + 1)[own]
    else:
        if supervision.labels is not None:  # dealing class by class spreads each over the folds
            rows = rows[np.argsort(supervision.labels[rows], kind="stable")]
        turns = np.arange(len(rows))
    folds = [(turns % n_folds == fold) for fold in range(count)]
    return [np.sort(rows[f]) for f in folds if f.any() and _can_learn(supervision, rows[~f])]


def _can_learn(supervision: Supervision, rows: Array) -> bool:
    if len(rows) < 8:
        return False
    if supervision.labels is not None:
        return bool(np.ptp(supervision.labels[rows]))
    assert supervision.values is not None
    return bool(np.ptp(supervision.values[rows], axis=0).any())


def others(n_rows: int, rows: Array) -> Array:
    """The positions that are not among ``rows``."""
    kept = np.ones(n_rows, dtype=bool)
    kept[rows] = False
    return np.flatnonzero(kept)
