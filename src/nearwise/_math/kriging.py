"""Kriging, or kernel ridge regression, with the kernel exp(−d) or the smoother (1 + d) exp(−d).

The prediction at a point is mean + kᵀ(K + N)⁻¹(y − mean), N being the cases' noise. It is linear
in y, so it is a weighted sum of cases.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any

import numpy as np

from nearwise._math import cholesky
from nearwise._math.kernels import matern
from nearwise._math.partition import Partition
from nearwise._utils.blocks import slices
from nearwise._utils.compiled import vector_bits
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

NOISES = (0.002, 0.01, 0.04, 0.15, 0.5, 1.5, 5.0)
FEW_ROWS = 1000  # on which every noise is tried, so that the errors of several splits can be pooled
LEAST_NOISE = 5e-4  # keeps the system well posed
_TRIAL_CELL = 800
MOST_TRIED = 2000  # left out in turn to choose the noise


@stored("kernel-parameters")
@dataclass(frozen=True)
class KernelParameters:
    """How to predict under one member of a metric."""

    weight: Annotated[float, "weight"]  # in the average over members
    length_scale: Annotated[float, "length_scale"]
    noise: Annotated[float, "noise"]
    nu: Annotated[float, "nu"] = 0.5  # the order of Matérn's kernel
    least_noise: Annotated[float, "least_noise"] = LEAST_NOISE  # however heavy a case is


class Centres:
    """The rows of B, prepared for their kernel with other rows.

    ``compiled`` takes the loops of ``kernel_loops.py``, which work in float64. It is for a job
    long enough to repay loading Numba.
    """

    def __init__(self, B: Array, nu: float, compiled: bool = False) -> None:
        self._centre, self._nu, self._count = B.mean(axis=0), nu, len(B)
        self._right = np.empty((len(B), B.shape[1] + 2), B.dtype, order="F")
        # The constant rounds off the cusp at 0, where the root would magnify rounding errors.
        self._cusp = np.sqrt(np.finfo(B.dtype).eps) / 16
        centred = np.subtract(B, self._centre, out=self._right[:, :-2])
        self._right[:, -2], self._right[:, -1] = 1, np.einsum("ij,ij->i", centred, centred)
        self._loops: Any = None
        if compiled and B.dtype == np.float64 and vector_bits():
            from nearwise._math import kernel_loops

            self._loops, self._right = kernel_loops, kernel_loops.in_panels(self._right)

    def kernel(self, A: Array, *, upper: bool = False) -> Array:
        """(len(A), len(B)). ``upper`` fills only that triangle, and a little below it."""
        left = self._left(A)
        out = np.zeros((len(A), self._count), left.dtype)
        if self._loops:
            self._loops.fill(self._loops.padded(left), self._right, self._nu == 1.5, upper, out)
            return out
        for block in slices(len(A), 2**16 // self._count + 16):
            first = block.start if upper else 0
            self._of_squares(left[block] @ self._right[first:].T, out[block, first:])
        return out

    def sums(self, A: Array, coefficients: Array) -> Array:
        """``kernel(A) @ coefficients``, without holding the kernel."""
        if len(coefficients) != self._count:
            raise ValueError(f"{self._count} rows cannot have {len(coefficients)} coefficients.")
        left, out = self._left(A), np.empty((len(A), coefficients.shape[1]))
        if loops := self._loops:
            panels, smooth = loops.in_panels(coefficients), self._nu == 1.5
            for block in slices(len(A), 64):
                loops.add_up(loops.padded(left[block]), self._right, smooth, panels, out[block])
            return out
        for block in slices(len(A), 2**16 // self._count + 16):
            out[block] = self._of_squares(left[block] @ self._right.T) @ coefficients
        return out

    def sum_of_one(self, row: Array, coefficients: Array) -> Array:
        """``sums`` for one row, in few calls. Not for compiled centres."""
        left = np.empty(len(row) + 2)
        centred = np.subtract(row, self._centre, out=left[:-2])
        left[-2], left[-1] = centred.dot(centred) + self._cusp, 1
        centred *= -2
        return np.asarray(self._of_squares(self._right.dot(left)).dot(coefficients))

    def _left(self, A: Array) -> Array:
        centred = A - self._centre
        left = np.empty((len(A), len(self._centre) + 2), centred.dtype)
        left[:, :-2], left[:, -1] = -2 * centred, 1
        left[:, -2] = np.einsum("ij,ij->i", centred, centred) + self._cusp
        return left

    def _of_squares(self, squares: Array, out: Array | None = None) -> Array:
        np.sqrt(np.abs(squares, out=squares), out=squares)
        return matern(np.minimum(squares, 40, out=squares), self._nu, out)  # denormals are slow


def kernel(
    A: Array, B: Array, *, nu: float = 0.5, upper: bool = False, compiled: bool = False
) -> Array:
    """The kernel of each row of A and of B. ``upper`` fills only that triangle."""
    return Centres(B.astype(np.result_type(A, B), copy=False), nu, compiled).kernel(A, upper=upper)


def typical_distance(points: Array) -> float:
    """The median distance between rows that differ, on a sample; 1 if none do."""
    sample = points[:: max(1, len(points) // 1000)].astype(np.float64)
    others = sample[np.random.default_rng(0).permutation(len(sample))]
    gaps = np.linalg.norm(np.vstack([sample - others, np.diff(sample[:9], axis=0)]), axis=1)
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 1.0


def factorise(gram: Array, noise: Array) -> Array:
    """The lower Cholesky factor of gram + diag(noise), in place of gram's upper triangle."""
    gram[np.diag_indices_from(gram)] += noise
    return cholesky.factorise(gram)


def left_out_errors(factor: Array, coefficients: Array, count: int, groups: Array | None) -> Array:
    """Target minus prediction for the last ``count`` cases, each predicted without its group.

    That is (P_gg)⁻¹ α_g for P = (K + N)⁻¹, whose last block needs only the factor's last block.
    """
    if not count:
        return coefficients[:0]
    root, last = cholesky.inverse(factor[-count:, -count:]), coefficients[-count:]
    errors = last / np.einsum("ij,ij->j", root, root)[:, None]
    if groups is not None:
        order = np.argsort(groups[-count:], kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[-count:][order])) + 1):
            if len(rows) > 1:
                columns = root[:, rows].astype(np.float64)
                errors[rows] = np.linalg.solve(columns.T @ columns, last[rows])
    return errors


def validation_last(rows: Array, validation: Array) -> tuple[Array, int]:
    """These rows with the validation rows (a mask over all rows) last, and how many those are."""
    return rows[np.argsort(validation[rows], kind="stable")], int(validation[rows].sum())


def noise_trials(
    points: Array,
    targets: Array,
    validation: Array,
    weight: Array,
    groups: Array | None,
    *,
    nu: float = 0.5,
) -> tuple[Array, Array]:
    """Some of the validation rows, and their left-out errors under each of NOISES.

    The errors have shape (n_noises, n_rows, n_targets). Small cells keep this cheap, and, unlike a
    random sample, keep the rows as dense as they will be at prediction. On many rows the search
    walks downhill from the middle, and a noise that it does not reach has infinite errors.
    """
    cells = Partition.cut(points, _TRIAL_CELL)[1][:: -(-int(validation.sum()) // MOST_TRIED)]
    systems = []
    for rows, count in (validation_last(cell, validation) for cell in cells):
        near = points[rows].astype(np.float64)
        gram = kernel(near, near, nu=nu, upper=True).astype(np.float32)
        systems.append((rows, count, gram, targets[rows] - targets[rows].mean(axis=0)))
    tested = np.concatenate([rows[len(rows) - count :] for rows, count, *_ in systems])
    errors = np.full((len(NOISES), len(tested), targets.shape[1]), np.inf)

    @cache
    def loss(at: int) -> float:
        found = []
        for rows, count, gram, centred in systems:
            factor = factorise(gram.copy(), noise_of(NOISES[at], weight[rows]))
            own = None if groups is None else groups[rows]
            found.append(left_out_errors(factor, cholesky.solve(factor, centred), count, own))
        errors[at] = np.concatenate(found)
        return float(weight[tested] @ np.square(errors[at]).sum(axis=1))

    at = len(NOISES) // 2
    for step in -1, 1:
        while 0 <= at + step < len(NOISES) and loss(at + step) < loss(at):
            at += step
    if len(points) <= FEW_ROWS:
        for at in range(len(NOISES)):
            loss(at)
    return tested, errors


def noise_of(noise: float, weight: Array, least: float = LEAST_NOISE) -> Array:
    """Each case's noise: less for a heavier case."""
    return np.clip(noise / weight, least, 1e8)
