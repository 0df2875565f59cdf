"""Kriging, or kernel ridge regression, with the kernel exp(−d) or the smoother (1 + d) exp(−d).

The prediction at a point is mean + kᵀ(K + N)⁻¹(y − mean), N being the cases' noise. It is linear
in y, so it is a weighted sum of cases.
"""

import numpy as np

from nearwise._math import cholesky
from nearwise._math.kernels import matern
from nearwise._math.partition import Partition
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array

NOISES = (0.002, 0.01, 0.04, 0.15, 0.5, 1.5, 5.0)
_LEAST_NOISE = 5e-4  # keeps the system well posed
_FARTHEST = 40.0  # beyond it, products of kernels turn denormal, and those are slow
_TRIAL_CELL, _MOST_TRIED = 600, 1200  # cases that are solved together, and left out, in a trial


class Centres:
    """The rows of B, prepared for their kernel with other rows."""

    def __init__(self, B: Array, nu: float) -> None:
        self._centre, self._nu = B.mean(axis=0), nu
        self._right = np.empty((len(B), B.shape[1] + 2), B.dtype, order="F")
        # The constant rounds off the cusp at 0, where the root would magnify rounding errors.
        self._cusp = np.sqrt(np.finfo(B.dtype).eps) / 16
        centred = np.subtract(B, self._centre, out=self._right[:, :-2])
        self._right[:, -2], self._right[:, -1] = 1, np.vecdot(centred, centred)
        self._reach = np.sqrt(self._right[:, -1].max())
        self._step = 2**15 // len(B) + 16  # rows whose kernel stays in the processor's cache

    def kernel(self, A: Array, *, upper: bool = False) -> Array:
        """(len(A), len(B)). ``upper`` fills only that triangle, and a little below it."""
        left = self._left(A)
        out = np.zeros((len(A), len(self._right)), left.dtype)
        for block in slices(len(A), self._step):
            first = block.start if upper else 0
            self._kernel(left[block], self._right[first:], out[block, first:])
        return out

    def sums(self, A: Array, coefficients: Array) -> Array:
        """``kernel(A) @ coefficients``, without holding the kernel."""
        left = self._left(A)
        blocks = slices(len(A), self._step)
        return np.concatenate([self._kernel(left[at], self._right) @ coefficients for at in blocks])

    def _left(self, A: Array) -> Array:
        """Rows whose product with those of ``_right`` is their squared distance."""
        left = np.empty((len(A), len(self._centre) + 2), np.result_type(A, self._centre))
        centred = np.subtract(A, self._centre, out=left[:, :-2])
        left[:, -2], left[:, -1] = np.vecdot(centred, centred) + self._cusp, 1
        centred *= -2
        return left

    def _kernel(self, left: Array, right: Array, out: Array | None = None) -> Array:
        squares = left @ right.T
        distances = np.sqrt(np.abs(squares, out=squares), out=squares)
        if self._reach + left[:, -2].max() ** 0.5 > _FARTHEST:
            np.minimum(distances, _FARTHEST, out=distances)
        return matern(distances, self._nu, distances if out is None and self._nu == 0.5 else out)


def kernel(A: Array, B: Array, *, nu: float = 0.5, upper: bool = False) -> Array:
    """The kernel of each row of A and of B. ``upper`` fills only that triangle."""
    return Centres(B.astype(np.result_type(A, B), copy=False), nu).kernel(A, upper=upper)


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


def noise_losses(
    points: Array,
    targets: Array,
    validation: Array,
    weight: Array,
    groups: Array | None,
    *,
    nu: float = 0.5,
) -> Array:
    """The squared left-out error of some of the validation rows, under each of NOISES.

    Small cells keep this cheap, and, unlike a random sample, keep the rows as dense as they will be
    at prediction. The search walks downhill from the middle. A noise that it does not reach gets
    the loss of the nearest that it does, and a little more.
    """
    points, systems = points.astype(np.float64), []
    cells = Partition.cut(points, _TRIAL_CELL)[1][:: -(-int(validation.sum()) // _MOST_TRIED) or 1]
    for rows, count in (validation_last(cell, validation) for cell in cells):
        gram = kernel(points[rows], points[rows], nu=nu, upper=True)
        systems.append((rows, count, gram, targets[rows] - targets[rows].mean(axis=0)))
    losses: dict[int, float] = {}

    def loss(at: int) -> float:
        for rows, count, gram, centred in [] if at in losses else systems:
            factor = factorise(gram.copy(), noise_of(NOISES[at], weight[rows]))
            own = None if groups is None else groups[rows]
            errors = left_out_errors(factor, cholesky.solve(factor, centred), count, own)
            squares = weight[rows[len(rows) - count :]] @ np.square(errors).sum(axis=1)
            losses[at] = losses.get(at, 0.0) + float(squares)
        return losses[at]

    at = len(NOISES) // 2
    for step in 1, -1:
        while 0 <= at + step < len(NOISES) and loss(at + step) < loss(at):
            at += step
    every = np.arange(len(NOISES))
    nearest = every.clip(min(losses), max(losses))
    return np.asarray([losses[own] for own in nearest] * (1 + 0.01 * np.abs(every - nearest)))


def noise_of(noise: float, weight: Array) -> Array:
    """Each case's noise: less for a heavier case."""
    return np.clip(noise / np.maximum(weight, 1e-12, dtype=float), _LEAST_NOISE, 1e8)
