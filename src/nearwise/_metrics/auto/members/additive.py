"""The members for small, noisy tables: a sum of one curve or line for each column, by ridge."""

import numpy as np
from scipy import sparse

from nearwise._math.kriging import typical_distance
from nearwise._metrics.auto.members.maps import Member
from nearwise._metrics.auto.members.training_set import Lesson
from nearwise._utils.types import Array, Rng

_PENALTIES = np.geomspace(1e-5, 10, 13)  # as shares of the rows' total weight
_MOST_CELLS = 2**22


def additive(lesson: Lesson, rng: Rng) -> Member:
    """The map is the sum's prediction, beside the columns scaled by how much each adds to it."""
    lesson = lesson.take(slice(max(3000, _MOST_CELLS // len(lesson.columns))))
    features, columns, n_columns = (
        lesson.features(slice(None)),
        lesson.columns,
        lesson.tamed.shape[1],
    )
    scale = np.where(np.arange(len(columns)) < n_columns, 1, 0.7).astype(np.float32)
    slopes = _ridge_on(lesson, features, scale)
    effects = _effects(features[:1000], slopes, columns)
    slopes = _ridge_on(lesson, features, scale * np.sqrt(effects + 0.02)[columns])
    return _beside_columns(lesson, slopes, 2.0)


def trend(lesson: Lesson, rng: Rng) -> Member:
    """The same with straight lines. A little of the columns parts rows of equal prediction."""
    slopes = ridge(lesson.tamed, lesson.targets, lesson.weight, lesson.groups)
    return _beside_columns(lesson, np.pad(slopes, ((0, len(lesson.ramps.source)), (0, 0))), 0.1)


def _beside_columns(lesson: Lesson, slopes: Array, distance: float) -> Member:
    """Rows are typically 1 apart in the prediction, and ``distance`` apart in the columns."""
    features = lesson.features(slice(1000))
    effects = np.sqrt(_effects(features, slopes, lesson.columns) + 0.01)
    effects *= distance / typical_distance(lesson.tamed[:1000] * effects)
    scaled = np.eye(len(lesson.columns), len(effects)) * effects
    matrix = np.hstack([slopes / typical_distance(features @ slopes), scaled])
    return Member.of_matrix(matrix.astype(np.float32))


def _ridge_on(lesson: Lesson, features: Array, scale: Array) -> Array:
    return scale[:, None] * ridge(features * scale, lesson.targets, lesson.weight, lesson.groups)


def ridge(X: Array, targets: Array, weight: Array, groups: Array | None) -> Array:
    """The slopes of weighted ridge regression, at the penalty of least left-out error.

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
        member = sparse.csr_array((np.ones(len(X), X.dtype), (np.arange(len(X)), groups)))
        whole = (turned * (member @ (member.T @ turned))) @ shrink
        leverage = np.maximum(leverage, whole + member @ (member.T @ root**2) / weight.sum())
    inner = turned.T @ targets
    losses = [
        np.square((targets - turned @ (own[:, None] * inner)) / free[:, None]).sum()
        for own, free in zip(shrink.T, np.maximum(1 - leverage.T, 1e-3), strict=True)
    ]
    # Where the fit all but passes through the rows, their left-out errors are lost to rounding.
    first = min(int(np.sum(np.median(leverage, axis=0) > 0.99)), len(losses) - 1)
    return axes @ (shrink[:, [first + np.argmin(losses[first:])]] * inner)


def _effects(features: Array, slopes: Array, columns: Array) -> Array:
    """The spread of each column's curve, as a share of the largest."""
    features = features - features.mean(axis=0)
    together = (features.T @ features) * (slopes @ slopes.T) * (columns[:, None] == columns)
    spread = np.sqrt(np.maximum(np.bincount(columns, together.sum(axis=1)), 0))
    return (spread / (spread.max() or 1.0)).astype(np.float32)
