"""Soft-neighbour losses on one minibatch, with their gradients.

An anchor i picks candidate j as its neighbour with probability p_ij ∝ exp(−d_ij), d being the plain
distance. The anchors are the batch's first rows. Matrices are (candidates, anchors), so that every
sum runs down whole rows, and they live in reused buffers.
"""

from typing import NamedTuple

import numpy as np

from nearwise._utils.compiled import aligned
from nearwise._utils.types import Array

_FLOOR = 1e-4  # on squared distances: a plain distance has no slope at 0
_FAR = 1e9  # the distance of a barred candidate
_LEAST_EXPONENT = -40.0  # below it, products turn denormal, and those are slow


class Batch(NamedTuple):
    """What is known of a minibatch's rows."""

    targets: Array  # (n_rows,) class numbers, or (n_rows, n_targets) numbers
    weight: Array | None = None  # (n_rows,)
    groups: Array | None = None  # (n_rows,); no anchor picks a row of its own group


def make_buffers(n_rows: int, n_anchors: int, dtype: type = np.float32) -> Array:
    """Room for :func:`neighbor_loss`."""
    return aligned((3, n_rows, n_anchors), dtype)


def neighbor_loss(
    mapped: Array, batch: Batch, buffers: Array, search: bool = False
) -> tuple[float, Array]:
    """The anchors' mean loss, and its gradient in ``mapped``, of shape (n_rows, n_outputs).

    For classes the loss is −log Σ_{j same} p_ij or, for ``search``, the mean of −log p_ij over
    those j. For numbers it is ‖y_i − Σ_j p_ij y_j‖².
    """
    distances, kernel, slopes = buffers
    n_anchors = distances.shape[1]
    padded = _measure(mapped, distances)
    barred = _bar(distances, batch.groups)
    nearest = distances.min(axis=0)
    np.subtract(nearest, distances, out=kernel)
    kernel.clip(_LEAST_EXPONENT, 0, out=kernel)
    np.exp(kernel, out=kernel)
    kernel[barred] = 0
    share = (nearest < _FAR).astype(mapped.dtype)
    if batch.weight is not None:
        kernel *= batch.weight[:, None]
        share *= batch.weight[:n_anchors]
    if batch.targets.ndim == 2:
        losses, scale = _numbers(kernel, batch.targets, slopes)
    else:
        _same_class(batch.targets, slopes)
        if search:
            slopes[barred] = 0
            losses, scale = _all_of_class(kernel, slopes, distances, nearest, batch.weight)
        else:
            losses, scale = _any_of_class(kernel, slopes)
    share *= scale > 0
    share /= share.sum() or 1.0
    slopes /= distances
    return float(losses @ share), _to_rows(slopes, scale * share, padded)


def comparison_loss(near: Array, far: Array) -> tuple[float, Array, Array]:
    """−log of the probability that a soft neighbour is a ``near`` pair and not its ``far`` rival.

    Both are mapped differences, (n_comparisons, n_outputs). Returns the mean and its gradients.
    """
    short, long = (np.sqrt(np.einsum("ij,ij->i", part, part) + _FLOOR) for part in (near, far))
    losses = np.logaddexp(0, np.maximum(short - long, _LEAST_EXPONENT))
    slope = -np.expm1(-losses) / len(losses)
    return float(losses.mean()), near * (slope / short)[:, None], far * (-slope / long)[:, None]


def _measure(mapped: Array, distances: Array) -> Array:
    """Fill ``distances`` by one matrix product. Returns the rows as [x, 1, ‖x‖²]."""
    padded = np.empty((len(mapped), mapped.shape[1] + 2), mapped.dtype)
    padded[:, :-2], padded[:, -2] = mapped, 1
    padded[:, -1] = np.einsum("ij,ij->i", mapped, mapped)
    anchors = -2 * padded[: distances.shape[1]]
    anchors[:, -2], anchors[:, -1] = padded[: len(anchors), -1], 1
    np.matmul(padded, anchors.T, out=distances)
    distances.clip(_FLOOR, np.inf, out=distances)
    np.sqrt(distances, out=distances)
    return padded


def _bar(distances: Array, groups: Array | None) -> Array | tuple[Array, Array]:
    """Put each anchor itself, and its group, out of reach. Returns the index of those entries."""
    own = np.arange(distances.shape[1])
    barred = (own, own) if groups is None else groups[:, None] == groups[own]
    distances[barred] = _FAR
    return barred


def _same_class(labels: Array, out: Array) -> None:
    """1 where a candidate is of its anchor's class. Copying rows of a table beats comparing."""
    n_anchors = out.shape[1]
    if labels.max() >= n_anchors:
        labels = np.unique(labels, return_inverse=True)[1]
    table = np.zeros((labels.max() + 1, n_anchors), out.dtype)
    table[labels[:n_anchors], np.arange(n_anchors)] = 1
    table.take(labels, axis=0, out=out, mode="clip")


# Each of the next three returns the anchors' losses and a scale, 0 for an anchor that has no loss,
# and leaves in ``slopes`` what that scale turns into the slope of the loss in each distance.


def _any_of_class(kernel: Array, slopes: Array) -> tuple[Array, Array]:
    slopes *= kernel
    right, total = _column_sums(slopes), _column_sums(kernel)
    kernel *= right / total
    slopes -= kernel
    return np.log(total / right), (right > 1e-25) / right


def _all_of_class(
    kernel: Array, slopes: Array, distances: Array, nearest: Array, weight: Array | None
) -> tuple[Array, Array]:
    if weight is not None:
        slopes *= weight[:, None]
    count, total = _column_sums(slopes), _column_sums(kernel)
    losses = np.einsum("ij,ij->j", slopes, distances) / count - nearest + np.log(total / count)
    kernel *= count / total
    slopes -= kernel
    return losses, (count > 1e-25) / count


def _numbers(kernel: Array, values: Array, slopes: Array) -> tuple[Array, Array]:
    padded = np.column_stack([values, np.ones(len(values), values.dtype)])
    sums = padded.T @ kernel
    total = sums[-1] + 1e-30
    predicted = sums[:-1] / total
    errors = predicted - values[: kernel.shape[1]].T
    np.matmul(padded, np.vstack([-errors, (errors * predicted).sum(axis=0)]), out=slopes)
    slopes *= kernel
    return np.square(errors).sum(axis=0), 2 / total


def _column_sums(matrix: Array) -> Array:
    """Never 0, so that an anchor with no candidate divides safely."""
    return np.ones(len(matrix), matrix.dtype) @ matrix + 1e-30


def _to_rows(pulls: Array, scale: Array, padded: Array) -> Array:
    """The gradient in the rows, given that pair ij adds scale_i × pulls_ji × their difference."""
    rows, n_anchors = padded[:, :-1], len(scale)
    onto_rows = pulls @ (rows[:n_anchors] * scale[:, None])
    onto_anchors = (pulls.T @ rows) * scale[:, None]
    onto_rows[:n_anchors] += onto_anchors
    return onto_rows[:, -1:] * rows[:, :-1] - onto_rows[:, :-1]
