"""The soft-neighbour losses of ``neighbor_losses.py``, compiled: three passes in place of a dozen.

This module imports Numba.
"""

import numpy as np

from nearwise._math.kernel_loops import exp32
from nearwise._utils import simd
from nearwise._utils.compiled import jit
from nearwise._utils.simd import LANES, broadcast, full, load, store
from nearwise._utils.types import Array

_FLOOR, _FAR, _LEAST_EXPONENT = np.float32(1e-4), np.float32(1e18), np.float32(-40)


@jit
def pad(mapped: Array, padded: Array, anchors: Array) -> None:
    """Write the rows as [x, 1, ‖x‖²], and the anchors as columns [−2x, ‖x‖², 1]."""
    width = mapped.shape[1]
    for row in range(len(mapped)):
        for column in range(width):
            padded[row, column] = mapped[row, column]
        sums, whole = full(np.float32(0)), width - width % LANES
        for column in range(0, whole, LANES):
            sums = sums + load(mapped, (row, column)) * load(mapped, (row, column))
        square = simd.total(sums)
        for column in range(whole, width):
            square += mapped[row, column] * mapped[row, column]
        padded[row, width], padded[row, width + 1] = 1, square
    for column in range(width):
        for row in range(anchors.shape[1]):
            anchors[column, row] = -2 * mapped[row, column]
    for row in range(anchors.shape[1]):
        anchors[width, row], anchors[width + 1, row] = padded[row, width + 1], 1


@jit
def to_pulls(pairs: Array, labels: Array, values: Array, weight: Array, groups: Array) -> float:
    """Turn squared distances into the mean loss's slope in each distance, over that distance.

    ``pairs`` is (n_rows, n_anchors), with a multiple of LANES anchors. ``values`` has no columns
    if the target is ``labels``. Returns the mean loss.
    """
    (n_rows, n_anchors), n_values = pairs.shape, values.shape[1]
    # For each anchor; ``sums`` ends as the slope's factor on a label's match or on each value.
    nearest, total = np.empty(n_anchors, np.float32), np.zeros(n_anchors, np.float32)
    sums = np.zeros((max(n_values, 1), n_anchors), np.float32)
    zero, far = full(np.float32(0)), full(_FAR)
    for at in range(0, n_anchors, LANES):
        store(nearest, at, far)
    for row in range(n_rows):
        group = broadcast(groups, row)
        for at in range(0, n_anchors, LANES):
            squares = simd.where_equal(group, load(groups, at), far, load(pairs, (row, at)))
            store(nearest, at, simd.minimum(load(nearest, at), squares))
    for at in range(0, n_anchors, LANES):
        store(nearest, at, simd.sqrt(simd.maximum(load(nearest, at), full(_FLOOR))))
    for row in range(n_rows):
        group, label, heft = broadcast(groups, row), broadcast(labels, row), broadcast(weight, row)
        for at in range(0, n_anchors, LANES):
            distances = simd.sqrt(simd.maximum(load(pairs, (row, at)), full(_FLOOR)))
            kernel = heft * exp32(
                simd.maximum(load(nearest, at) - distances, full(_LEAST_EXPONENT))
            )
            kernel = simd.where_equal(group, load(groups, at), zero, kernel)
            store(pairs, (row, at), kernel / distances)
            store(total, at, load(total, at) + kernel)
            if not n_values:
                right = simd.where_equal(label, load(labels, at), kernel, zero)
                store(sums, (0, at), load(sums, (0, at)) + right)
            for target in range(n_values):
                weighed = kernel * broadcast(values, (row, target))
                store(sums, (target, at), load(sums, (target, at)) + weighed)
    shares = 0.0
    for at in range(n_anchors):
        counts = total[at] > 0 and (n_values > 0 or sums[0, at] > 1e-25)
        nearest[at] = weight[at] if counts else 0
        shares += nearest[at]
    loss = 0.0
    for at in range(n_anchors):
        share, whole = nearest[at] / (shares or 1.0), total[at] + 1e-30
        if not n_values:
            right = sums[0, at] + 1e-30
            loss += share * np.log(whole / right)
            sums[0, at], total[at] = share / right, -share / whole
            continue
        total[at] = 0
        for target in range(n_values):
            predicted = sums[target, at] / whole
            error = predicted - values[at, target]
            loss += share * error * error
            sums[target, at] = -2 * share * error / whole
            total[at] -= sums[target, at] * predicted
    for row in range(n_rows):
        label = broadcast(labels, row)
        for at in range(0, n_anchors, LANES):
            factor = load(total, at)
            if not n_values:
                factor = factor + simd.where_equal(
                    label, load(labels, at), load(sums, (0, at)), zero
                )
            for target in range(n_values):
                factor = factor + load(sums, (target, at)) * broadcast(values, (row, target))
            store(pairs, (row, at), load(pairs, (row, at)) * factor)
    return loss


@jit
def to_rows(mapped: Array, onto_rows: Array, onto_anchors: Array, gradient: Array) -> None:
    """The gradient in the rows, from each row's and each anchor's sum of pulls × [other, 1]."""
    width = mapped.shape[1]
    for row in range(onto_anchors.shape[1]):
        for column in range(width + 1):
            onto_rows[row, column] += onto_anchors[column, row]
    for row in range(len(mapped)):
        pull = onto_rows[row, width]
        for column in range(width):
            gradient[row, column] = pull * mapped[row, column] - onto_rows[row, column]
