"""From supervision to the arrays that a solver takes, with their size bounded."""

from typing import NamedTuple

import numpy as np

from nearwise._math.standardisation import MAX_CELLS
from nearwise._metrics.linear.class_neighbors import has_alike
from nearwise._supervision.derive import derive_classes, derive_comparisons, derive_pairs
from nearwise._supervision.supervision import Supervision
from nearwise._utils.types import Array, Rng

MAX_SEARCHED_ROWS = 25_000  # a learner that measures every row against every other sees a sample


class Differences(NamedTuple):
    """Differences of rows, (n_pairs, n_columns), with weights that sum to 1."""

    values: Array
    weight: Array
    n_rows: int  # how many rows the pairs name

    def squares(self) -> Array:
        """The squared lengths."""
        return np.einsum("ij,ij->i", self.values, self.values)

    def scatter(self) -> Array:
        """The weighted mean of uuᵀ."""
        return (self.values.T * self.weight) @ self.values


class ClassRows(NamedTuple):
    """The rows that have a class, sorted by it."""

    Z: Array
    labels: Array
    weight: Array
    groups: Array | None


def pair_differences(
    Z: Array, supervision: Supervision, count: int, rng: Rng, who: str
) -> tuple[Differences, Differences]:
    """Similar and dissimilar pairs, less dissimilar ones of equal rows, which no metric parts."""
    pairs = derive_pairs(supervision, count, rng, who)
    near, near_weight = _bounded(Z, pairs.similar, pairs.similar_weight, rng)
    far, far_weight = _bounded(Z, pairs.dissimilar, pairs.dissimilar_weight, rng)
    unlike = _weighted(Z, far, far_weight)
    if not (apart := _apart(unlike.values, who)).all():
        unlike = _weighted(Z, far[apart], far_weight[apart])
    return _weighted(Z, near, near_weight), unlike


def comparison_rows(
    Z: Array, supervision: Supervision, count: int, rng: Rng, who: str
) -> tuple[Array, Array]:
    """Positions, (n_comparisons, 4), and weights, less those whose farther rows are equal."""
    comparisons = derive_comparisons(supervision, count, rng, who)
    rows, weight = _bounded(Z, comparisons.rows, comparisons.weight, rng)
    apart = _apart(differences(Z, rows[:, 2:]), who)
    return rows[apart], weight[apart]


def comparison_differences(Z: Array, rows: Array, weight: Array) -> tuple[Differences, Differences]:
    """The nearer and the farther pairs, in units in which the farther have a mean square of 1."""
    near, far = (_weighted(Z, half, weight) for half in (rows[:, :2], rows[:, 2:]))
    unit = np.sqrt(far.weight @ far.squares())
    return near._replace(values=near.values / unit), far._replace(values=far.values / unit)


def class_rows(
    Z: Array, supervision: Supervision, rng: Rng, who: str, most: int | None = MAX_SEARCHED_ROWS
) -> ClassRows:
    """At most ``most`` of the rows that have a class and a weight above zero."""
    labels = derive_classes(supervision, who)
    weight = np.ones(len(Z)) if supervision.weight is None else supervision.weight
    labels = np.where(weight > 0, labels, -1)
    rows = Supervision(len(Z), labels).sample_rows(most or len(Z), rng)
    rows = rows[labels[rows] >= 0]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    labels = np.unique(labels[rows], return_inverse=True)[1]
    groups = None if supervision.groups is None else supervision.groups[rows]
    if not has_alike(labels, groups).any():
        raise ValueError(
            f"{who} needs at least one similar pair: two rows of one class that are in different "
            "groups. Covariance needs none."
        )
    return ClassRows(Z[rows], labels, weight[rows], groups)


def prior_strength(regularization: float, *pairs: Differences) -> float:
    """``regularization`` × columns ÷ rows named: the less evidence, the firmer the prior."""
    return regularization * pairs[0].values.shape[1] / max(kind.n_rows for kind in pairs)


def differences(Z: Array, pairs: Array) -> Array:
    """Each pair's first row less its second."""
    values = Z.take(pairs[:, 0], axis=0)
    values -= Z.take(pairs[:, 1], axis=0)
    return values


def _bounded(Z: Array, rows: Array, weight: Array, rng: Rng) -> tuple[Array, Array]:
    """The judgements, or a sample of them if their differences would be too large to hold."""
    if len(rows) <= (most := MAX_CELLS // (2 * Z.shape[1] * rows.shape[1])):
        return rows, weight
    kept = rng.choice(len(rows), most, replace=False)
    return rows[kept], weight[kept]


def _apart(values: Array, who: str) -> Array:
    # Principal components of equal rows may differ by rounding.
    apart = np.einsum("ij,ij->i", values, values) > 1e-24
    if not apart.any():
        raise ValueError(
            f"{who} finds the rows of every dissimilar pair equal, so no metric parts them. "
            "Check the supervision."
        )
    return apart


def _weighted(Z: Array, pairs: Array, weight: Array) -> Differences:
    n_rows = int(np.count_nonzero(np.bincount(pairs.ravel())))
    return Differences(differences(Z, pairs), weight / weight.sum(), n_rows)
