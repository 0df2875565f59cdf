"""Kriging, or kernel ridge regression, with the kernel exp(−d) or the smoother (1 + d) exp(−d).

The prediction at a point is mean + kᵀ(K + N)⁻¹(y − mean), N being the cases' noise. It is linear
in y, so it is a weighted sum of cases.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated

import numpy as np

from nearwise._math import cholesky
from nearwise._math.kernels import matern
from nearwise._math.partition import Partition
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

NOISES = (0.002, 0.01, 0.04, 0.15, 0.5, 1.5, 5.0)
FEW_ROWS = 1000  # on which every noise is tried, so that the errors of several splits can be pooled
LEAST_NOISE = 5e-4  # keeps the system well posed
_TRIAL_CELL = 800
_TRIAL_ROWS = 2000  # left out in turn to choose the noise


@stored("kernel-parameters")
@dataclass(frozen=True)
class KernelParameters:
    """How to predict under one member of a metric."""

    weight: Annotated[float, "weight"]  # in the average over members
    length_scale: Annotated[float, "length_scale"]
    noise: Annotated[float, "noise"]
    nu: Annotated[float, "nu"] = 0.5  # the order of Matérn's kernel
    least_noise: Annotated[float, "least_noise"] = LEAST_NOISE  # however heavy a case is


def kernel(A: Array, B: Array, *, nu: float = 0.5, upper: bool = False) -> Array:
    """The kernel of each row of A and of B. ``upper`` fills only that triangle."""
    dtype = np.result_type(A, B)
    centre = B.mean(axis=0)
    A, B = A - centre, B - centre
    ones = np.ones((max(len(A), len(B)), 1), dtype)
    # The constant rounds off the cusp at 0, where the root would magnify rounding errors.
    cusp = np.sqrt(np.finfo(dtype).eps) / 16
    left = np.hstack([-2 * A, np.einsum("ij,ij->i", A, A)[:, None] + cusp, ones[: len(A)]])
    right = np.hstack([B, ones[: len(B)], np.einsum("ij,ij->i", B, B)[:, None]])
    out = np.zeros((len(A), len(B)), dtype)
    far = np.sqrt(left[:, -2].max(initial=0)) + np.sqrt(right[:, -1].max()) > 40
    for block in slices(len(A), 2**16 // len(B) + 16):
        first = block.start if upper else 0
        values = left[block] @ right[first:].T
        np.sqrt(np.abs(values, out=values), out=values)
        if far:  # denormals are slow
            np.minimum(values, 40, out=values)
        matern(values, nu, out[block, first:])
    return out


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
    cells = Partition.cut(points, _TRIAL_CELL)[1][:: -(-int(validation.sum()) // _TRIAL_ROWS)]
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
