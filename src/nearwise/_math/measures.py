"""Measures of prediction, each with its standard error.

A measure is found together with each row's influence on it. Summing the influences within groups
before squaring gives an error that allows for a patient's rows being alike.
"""

from typing import NamedTuple

import numpy as np

from nearwise._utils.types import Array


class Score(NamedTuple):
    """A measure, and one standard error of it from the choice of test rows."""

    value: float
    error: float


class Measure(NamedTuple):
    """A measure, and how far each row pulls it: (n_rows,), adding up to 0."""

    value: float
    influence: Array

    def score(self, groups: Array) -> Score:
        """``groups`` holds each row's group number."""
        sums = np.bincount(groups, self.influence)
        count = len(np.unique(groups))
        return Score(float(self.value), float(np.sqrt(sums @ sums * count / max(count - 1, 1))))


def mean(values: Array, weight: Array) -> Measure:
    """The weighted mean."""
    share = weight / weight.sum()
    value = float(share @ values)
    return Measure(value, share * (values - value))


def rmse(truth: Array, predicted: Array, weight: Array) -> Measure:
    """The root of the mean squared error."""
    squared = mean((truth - predicted) ** 2, weight)
    root = float(np.sqrt(squared.value))
    return Measure(root, squared.influence / (2 * root or 1))


def r_squared(truth: Array, predicted: Array, weight: Array) -> Measure:
    """The share of the variance explained. ``truth`` must vary."""
    left = mean((truth - predicted) ** 2, weight)
    whole = mean((truth - np.average(truth, weights=weight)) ** 2, weight)
    ratio = left.value / whole.value
    return Measure(1 - ratio, (ratio * whole.influence - left.influence) / whole.value)


def auc(positive: Array, scores: Array, weight: Array) -> Measure:
    """The area under the ROC curve, with DeLong's influences. Both kinds must occur."""
    rank = np.unique(scores, return_inverse=True)[1]

    def share_below(rows: Array) -> Array:
        at = np.bincount(rank, weight * rows) / (weight @ rows)
        return np.asarray((np.cumsum(at) - at / 2)[rank])

    above = mean(share_below(~positive), weight * positive)
    below = mean(1 - share_below(positive), weight * ~positive)
    return Measure(above.value, above.influence + below.influence)


def precision_recall(positive: Array, scores: Array, weight: Array) -> tuple[Array, Array, Array]:
    """The distinct scores, rising, and the precision and recall of flagging each and above."""
    thresholds, rank = np.unique(scores, return_inverse=True)
    found, flagged = (
        np.bincount(rank, w)[::-1].cumsum()[::-1] for w in (weight * positive, weight)
    )
    return thresholds, found / flagged, found / found[0]


def average_precision(positive: Array, scores: Array, weight: Array) -> Measure:
    """The mean, over the positive rows, of the precision at each one's score."""
    thresholds, precision, _ = precision_recall(positive, scores, weight)
    rank = np.searchsorted(thresholds, scores)
    own = mean(precision[rank], weight * positive)
    # A row also moves the precision at every positive row that scores no higher.
    pull = np.bincount(rank, weight * positive) / (weight @ positive)
    pull /= np.bincount(rank, weight)[::-1].cumsum()[::-1]
    moved = weight * (positive * pull.cumsum()[rank] - (pull * precision).cumsum()[rank])
    return Measure(own.value, own.influence + moved)


def average(estimates: list[Measure]) -> Measure:
    """The plain mean of measures taken on the same rows."""
    values, influences = zip(*estimates, strict=True)
    return Measure(float(np.mean(values)), np.mean(influences, axis=0))


def difference(first: Measure, second: Measure) -> Measure:
    """The first less the second, on the same rows: what the two share cancels in its error."""
    return Measure(first.value - second.value, first.influence - second.influence)
