"""Weighted ridge regression: with a penalty for each column, or one chosen by leave-one-out."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from nearwise._math import cholesky
from nearwise._math.kriging import factorise
from nearwise._math.linalg import sums_by
from nearwise._utils.blocks import slices
from nearwise._utils.parallel import run_threads
from nearwise._utils.types import Array, Matrix

_ROWS_AT_ONCE = 2048
_SPARSE_PENALTIES = (10.0, 3.0, 1.0, 0.3)
_PENALTIES = np.geomspace(1e-5, 10, 13)  # as shares of the rows' total weight


class Ridge:
    """Works on the columns' Gram matrix, or on the rows' if they are fewer."""

    def __init__(self, X: Array, weight: Array, folds: list[Array], n_jobs: int | None) -> None:
        self._X, self._root, self._folds = X, np.sqrt(weight), folds
        self._dual = len(X) < X.shape[1] / 2
        if not self._dual:
            self._parts = run_threads(self._gram_of, folds, n_jobs)
            self._gram = np.asarray(sum(self._parts))

    def solve(self, y: Array, penalty: Array, without: int | None = None) -> Array:
        """The coefficients (n_columns,), from all the rows or from all but one fold."""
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
        """The coefficients, and each one's degree of freedom: 1 if the data alone set it."""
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


def loo_ridge(X: Array, targets: Array, weight: Array, groups: Array | None) -> Array:
    """The coefficients of weighted ridge regression, at the penalty of least left-out error.

    A row's error without its group is exact if the group is one row or repeats one, else near.
    """
    root = np.sqrt(weight)[:, None]
    X, targets = (root * (part - weight @ part / weight.sum()) for part in (X, targets))
    values, axes = np.linalg.eigh((X.T @ X if X.shape[1] <= len(X) else X @ X.T).astype(float))
    kept = values > 1e-6 * values[-1] + 1e-12
    values, axes = values[kept], axes[:, kept].astype(X.dtype)
    if X.shape[1] > len(X):
        axes = X.T @ axes / np.sqrt(values).astype(X.dtype)
    turned = X @ axes
    shrink = (1 / (values[:, None] + _PENALTIES * weight.sum())).astype(X.dtype)
    leverage = np.square(turned) @ shrink + root**2 / weight.sum()
    if groups is not None:
        whole = (turned * sums_by(groups, turned)[groups]) @ shrink
        leverage = np.maximum(leverage, whole + sums_by(groups, root**2)[groups] / weight.sum())
    inner = turned.T @ targets
    losses = [
        np.square((targets - turned @ (own[:, None] * inner)) / free[:, None]).sum()
        for own, free in zip(shrink.T, np.maximum(1 - leverage.T, 1e-3), strict=True)
    ]
    # Where the fit all but passes through the rows, their left-out errors are lost to rounding.
    first = min(int(np.sum(np.median(leverage, axis=0) > 0.99)), len(losses) - 1)
    return axes @ (shrink[:, [first + np.argmin(losses[first:])]] * inner)


def cross_fitted_ridge(
    X: Matrix, which: Array, targets: Array, weight: Array, folds: Array, spared: int
) -> tuple[Array, Array, Array] | None:
    """Ridge regression on the sparse rows ``X[which]``, each of about unit length.

    Gives the coefficients, what to subtract from their products, and each row's prediction without
    its fold and the fold ``spared``. The penalty is the best of a few; None if none beats the mean.
    """
    member = sparse.csr_array(
        (np.ones(len(which)), (which, np.arange(len(which)))), (X.shape[0], len(which))
    )
    transposed, numbers = sparse.csr_array(X.T), np.unique(folds)

    def fit(seen: Array, Y: Array, penalty: float) -> tuple[Array, Array]:
        total = (member @ (weight * seen)).astype(np.float32)
        mean = np.average(Y, axis=0, weights=weight * seen)

        def normal_equations(flat: Array) -> Array:
            products = X @ flat.reshape(X.shape[1], -1)
            centred = products - total @ products / total.sum()
            return np.ravel(transposed @ (total[:, None] * centred)) + np.float32(penalty) * flat

        sums = (member @ ((weight * seen)[:, None] * (Y - mean))).astype(np.float32)
        right = np.ravel(transposed @ sums)
        system = LinearOperator((len(right),) * 2, normal_equations, dtype=np.float32)
        W = cg(system, right, rtol=0.01, maxiter=50)[0].reshape(X.shape[1], -1)
        return W, (total @ (X @ W) / total.sum() - mean).astype(np.float32)

    def crossed(Y: Array, penalty: float, tested: Array) -> Array:
        predicted = np.zeros(Y.shape, np.float32)
        for fold in tested:
            W, origin = fit((folds != fold) & (folds != spared), Y, penalty)
            predicted[folds == fold] = X[which[folds == fold]] @ W - origin
        return predicted

    few, tested = targets[:, :: targets.shape[1] // 8 + 1], numbers[: 1 + 4000 // len(which)]
    rows = np.isin(folds, tested)
    best, least = 0.0, weight[rows] @ np.square(few[rows]).sum(axis=1) * 1.002
    for penalty in _SPARSE_PENALTIES:
        loss = weight[rows] @ np.square(few - crossed(few, penalty, tested))[rows].sum(axis=1)
        if loss >= least:
            break
        best, least = penalty, loss
    if not best:
        return None
    return *fit(np.ones(len(which), bool), targets, best), crossed(targets, best, numbers)
