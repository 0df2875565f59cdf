"""The loss of large-margin nearest neighbours (Weinberger and Saul, 2009).

Every row is tested as an impostor at every step, but by one float32 product in tiles that fit the
processor's cache. Only the few pairs that break a margin are kept.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from nearwise._metrics.linear.logdet import Loss, pair_loss
from nearwise._utils.blocks import slices
from nearwise._utils.types import Array

_TILE_CELLS = 2**17
_TILE_ROWS = 64
_BATCH = 2**18  # impostors held at once


def margin_loss(
    Z: Array, labels: Array, targets: Array, weight: Array, groups: Array | None, push: float
) -> Loss:
    """Σᵢⱼ weightᵢⱼ [(1 − push) d²ᵢⱼ + push Σₗ max(0, 1 + d²ᵢⱼ − d²ᵢₗ)].

    j runs over ``targets[i]`` and l over the rows of another class and group. ``targets`` and
    ``weight`` are (n_rows, k), a missing target having weight 0. Rows are sorted by class.
    """
    n_rows, k = targets.shape
    present = weight > 0

    def loss(L: Array) -> tuple[float, Array]:
        mapped = Z @ L.T
        gaps = mapped[:, None] - mapped[targets]
        squares = np.einsum("ijk,ijk->ij", gaps, gaps)
        reach = np.where(present, squares + 1, -1.0)
        widest = reach.max(axis=1)
        pulls = (1 - push) * weight
        value, gradient = np.vdot(pulls, squares), np.zeros_like(L)
        for anchors, impostors, depth in _intruders(mapped, labels, widest):
            allowed = labels[anchors] != labels[impostors]
            if groups is not None:
                allowed &= groups[anchors] != groups[impostors]
            pushes = np.zeros(len(anchors))
            for j in range(k):
                excess = depth + (reach[:, j] - widest)[anchors]
                share = push * weight[:, j][anchors] * (allowed & (excess > 0))
                value += share @ excess
                pulls[:, j] += np.bincount(anchors, share, n_rows)
                pushes += share
            gradient -= _scatter(mapped, anchors, impostors, pushes)
        gaps = gaps.reshape(n_rows * k, -1)
        return float(value), gradient + (gaps.T * pulls.ravel()) @ gaps

    return loss


def _intruders(mapped: Array, labels: Array, reach: Array) -> Iterator[tuple[Array, ...]]:
    """Batches of (i, l, reachᵢ − d²ᵢₗ) where that is positive; l may share i's class."""
    n_rows = len(mapped)
    norms, ones = np.einsum("ij,ij->i", mapped, mapped), np.ones(n_rows)
    # Far from the origin, float32 would round the margin of 1 away.
    dtype = np.float32 if norms.max() < 1e5 else np.float64
    left: Array = np.column_stack([2 * mapped, reach - norms, ones]).astype(dtype)
    right: Array = np.vstack([mapped.T, ones, -norms]).astype(dtype)
    found, held, tiles = [], 0, list(_tiles(labels))
    for rows, columns in tiles:
        depth = left[rows] @ right[:, columns]
        cells = np.flatnonzero(depth > 0)
        row, column = np.divmod(cells, depth.shape[1])
        found.append((row + rows.start, column + columns.start, depth.ravel()[cells]))
        held += len(cells)
        if held > _BATCH or (rows, columns) == tiles[-1]:
            yield tuple(map(np.concatenate, zip(*found, strict=True)))
            found, held = [], 0


def _tiles(labels: Array) -> Iterator[tuple[slice, slice]]:
    """Rows against columns, leaving out a class's own columns where the rows are all of it."""
    n_rows = len(labels)
    for rows in slices(n_rows, max(_TILE_ROWS, _TILE_CELLS // n_rows)):
        first, last = labels[rows.start], labels[rows.stop - 1]
        start, stop = np.searchsorted(labels, [first, first + 1]) if first == last else (0, 0)
        for low, high in ((0, start), (stop, n_rows)):
            for part in slices(high - low, 2 * _TILE_CELLS // (rows.stop - rows.start)):
                yield rows, slice(low + part.start, low + part.stop)


def _scatter(rows: Array, first: Array, second: Array, weight: Array) -> Array:
    """Σ weight × uuᵀ over the pairs, through the graph's Laplacian: no u is ever formed."""
    size = len(rows)
    cross = rows.T @ (sparse.coo_array((weight, (first, second)), shape=(size, size)) @ rows)
    degree = np.bincount(first, weight, size) + np.bincount(second, weight, size)
    return (rows.T * degree) @ rows - cross - cross.T


def given_margin_loss(near: Array, far: Array, weight: Array, push: float) -> Loss:
    """As :func:`margin_loss`, with one given farther pair in place of each pair's impostors."""

    def penalty(squares: Array) -> tuple[float, Array]:
        nearer, farther = squares.reshape(2, -1)
        excess = 1 + nearer - farther
        pushes, pulls = push * weight * (excess > 0), (1 - push) * weight
        return pulls @ nearer + pushes @ excess, np.concatenate([pulls + pushes, -pushes])

    return pair_loss(np.vstack([near, far]), penalty)
