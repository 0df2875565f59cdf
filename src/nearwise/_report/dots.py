"""Dots that stand for rows, or, on a page that holds no rows, for the means of a few."""

import numpy as np

from nearwise._math.linalg import reciprocal
from nearwise._report.subject import FEWEST
from nearwise._utils.types import Array

POOLED = f"Each dot is the mean of {FEWEST} or more people, so that none shows a single one."


def pooled(values: Array, kinds: Array | None = None) -> tuple[Array, Array]:
    """The means of sets of at least ``FEWEST`` rows of one kind, and each set's kind.

    ``values`` is (n_rows, n_values), and the rows of a set are near in its first two columns.
    """
    kinds = np.zeros(len(values), dtype=np.intp) if kinds is None else kinds
    places = values[:, :2] * reciprocal(values[:, :2].std(axis=0))
    waiting, sets = [np.flatnonzero(kinds == kind) for kind in np.unique(kinds)], []
    while waiting:
        rows = waiting.pop()
        if len(rows) >= 2 * FEWEST:
            widest = np.ptp(places[rows], axis=0).argmax()
            waiting += np.array_split(rows[np.argsort(places[rows, widest], kind="stable")], 2)
        elif len(rows) >= FEWEST:
            sets.append(rows)
    means = np.reshape([values[rows].mean(axis=0) for rows in sets], (-1, values.shape[1]))
    return means, kinds[[rows[0] for rows in sets]]


def diagonal(dots: Array) -> Array:
    """The line on which x equals y, across these dots."""
    ends = (dots.min(), dots.max()) if len(dots) else (0.0, 1.0)
    return np.column_stack([ends, ends])
