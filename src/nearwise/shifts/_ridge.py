"""Weighted ridge regression with a penalty for each column, solved many times on one table."""

import numpy as np
from scipy import linalg

from nearwise._math import cholesky
from nearwise._math.kriging import factorise
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array

_ROWS_AT_ONCE = 2048


class Ridge:
    """Works on the columns' Gram matrix, or on the rows' if they are fewer."""

    def __init__(self, X: Array, weight: Array, folds: list[Array], n_jobs: int | None) -> None:
        self._X, self._root, self._folds = X, np.sqrt(weight), folds
        self._dual = len(X) < X.shape[1] / 2
        if not self._dual:
            self._parts = run_threads(self._gram_of, folds, n_jobs)
            self._gram = np.asarray(sum(self._parts))

    def solve(self, y: Array, penalty: Array, without: int | None = None) -> Array:
        """The slopes (n_columns,), from all the rows or from all but one fold."""
        seen = np.ones(len(y), bool)
        if without is not None:
            seen[self._folds[without]] = False
        if self._dual:
            rows = self._weighted(seen)
            factor = factorise((rows / penalty) @ rows.T, np.ones(len(rows)))
            return linalg.cho_solve((factor, True), (self._root * y)[seen]) @ rows / penalty
        gram = self._gram.copy() if without is None else self._gram - self._parts[without]
        return linalg.cho_solve((factorise(gram, penalty), True), self._pull(y * seen))

    def solve_with_freedom(self, y: Array, penalty: Array) -> tuple[Array, Array]:
        """The slopes, and each one's share of a degree of freedom: 1 if the data alone set it."""
        if self._dual:
            rows = self._weighted(slice(None))
            inverse = cholesky.inverse(factorise((rows / penalty) @ rows.T, np.ones(len(rows))))
            white = inverse @ rows
            return inverse @ (self._root * y) @ white / penalty, (white**2).sum(axis=0) / penalty
        inverse = cholesky.inverse(factorise(self._gram.copy(), penalty))
        freedom = 1 - penalty * np.einsum("ij,ij->j", inverse, inverse)
        return inverse @ self._pull(y) @ inverse, freedom

    def _weighted(self, rows: Array | slice) -> Array:
        return self._X[rows] * self._root[rows, None]

    def _pull(self, y: Array) -> Array:
        return (self._root**2 * y).astype(self._X.dtype) @ self._X

    def _gram_of(self, rows: Array) -> Array:
        blocks = (self._weighted(rows[part]) for part in slices(len(rows), _ROWS_AT_ONCE))
        return np.asarray(sum(block.T @ block for block in blocks))
