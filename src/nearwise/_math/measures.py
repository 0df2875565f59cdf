"""Measures of prediction, each with its standard error and its interval.

A measure is found together with each row's influence on it. Summing the influences within groups
before squaring gives an error that allows for a patient's rows being alike.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from nearwise._utils.types import Array

SHARE, POSITIVE = (0.0, 1.0), (0.0, np.inf)
_NO_ERROR = 1e-9
_NEWTON_STEPS = 30


class Score(NamedTuple):
    """A measure, and one standard error of it from the choice of test rows."""

    value: float
    error: float


class Measure(NamedTuple):
    """A measure, and how far each row pulls it: (n_rows,), adding up to 0."""

    value: float
    influence: Array
    bounds: tuple[float, float] = (-np.inf, np.inf)
    support: Array | None = None  # of a share: a mask of the rows that it rests on

    def score(self, groups: Array) -> Score:
        """``groups`` holds each row's group number.

        Three out of three is no certainty, so a share on which all rows agree gets the width of
        Wilson's interval of one standard error.
        """
        error = _error(self._sums(groups))
        if error < _NO_ERROR and self.support is not None:
            error = self.bounds[1] / (len(np.unique(groups[self.support])) + 1)
        return Score(float(self.value), error)

    def interval(self, groups: Array) -> tuple[float, float]:
        """95%: Wilson's between two bounds, and on a log scale beside one."""
        value, sums, (low, high) = self.value, self._sums(groups), self.bounds
        if not np.isfinite(value) or len(sums) < 2:
            return np.nan, np.nan
        error, reach = _error(sums), _reach(sums)
        if np.isfinite(width := high - low):
            share = float(np.clip((value - low) / width, 0, 1))
            if error >= _NO_ERROR and 0 < share < 1:
                count = share * (1 - share) * (width / error) ** 2
            elif self.support is not None:
                count = len(np.unique(groups[self.support]))
            else:
                return value, value
            lower, upper = low + width * np.array(wilson(share, count, reach))
            return min(float(lower), value), max(float(upper), value)
        edge = low if np.isfinite(low) else high
        if np.isfinite(edge) and value != edge:
            spread = np.array([-1, 1]) * min(reach * error / abs(value - edge), 50)
            lower, upper = np.sort(edge + (value - edge) * np.exp(spread))
            return float(lower), float(upper)
        return value - reach * error, value + reach * error

    def _sums(self, groups: Array) -> Array:
        """Each group's influence."""
        return np.asarray(np.bincount(groups, self.influence)[np.bincount(groups) > 0])


def _error(sums: Array) -> float:
    return float(np.sqrt(sums @ sums * len(sums) / max(len(sums) - 1, 1)))


def _reach(sums: Array) -> float:
    """Student's quantile, widened as the jackknife widens an error, for these groups' influences.

    The degrees of freedom are Satterthwaite's, which are few where few groups dominate.
    """
    shares, count = sums**2 / (sums @ sums or 1), len(sums)
    freedom = 2 / max(shares @ shares - 1 / count, 1e-12)
    return float(stdtrit(min(freedom, count - 1), 0.975) * np.sqrt(count / (count - 1)))


def wilson(share: Any, count: Any, reach: float = 1.96) -> tuple[Any, Any]:
    """Wilson's interval for a share of ``count`` rows, or arrays of them. Not empty at 0 or 1."""
    middle = share + reach**2 / (2 * count)
    half = reach * np.sqrt(np.maximum(share * (1 - share), 0) / count + (reach / (2 * count)) ** 2)
    scale = 1 + reach**2 / count
    return np.fmax(0.0, (middle - half) / scale), np.fmin(1.0, (middle + half) / scale)


def undefined(n_rows: int) -> Measure:
    """What these rows cannot tell."""
    return Measure(np.nan, np.zeros(n_rows))


def mean(values: Array, weight: Array) -> Measure:
    """The weighted mean. That of flags is a share."""
    share = weight / weight.sum()
    value = float(share @ values)
    found = Measure(value, share * (values - value))
    return found._replace(bounds=SHARE, support=weight > 0) if values.dtype == bool else found


def ratio(above: Measure, below: Measure) -> Measure:
    """The first over the second, on the same rows."""
    value = above.value / below.value
    return Measure(value, (above.influence - value * below.influence) / below.value)


def rmse(truth: Array, predicted: Array, weight: Array) -> Measure:
    """The root of the mean squared error."""
    squared = mean((truth - predicted) ** 2, weight)
    root = float(np.sqrt(squared.value))
    return Measure(root, squared.influence / (2 * root or 1), POSITIVE)


def r_squared(truth: Array, predicted: Array, weight: Array) -> Measure:
    """The share of the variance explained. ``truth`` must vary."""
    left = mean((truth - predicted) ** 2, weight)
    whole = mean((truth - np.average(truth, weights=weight)) ** 2, weight)
    unexplained = ratio(left, whole)
    return Measure(1 - unexplained.value, -unexplained.influence, (-np.inf, 1.0))


def auc(positive: Array, scores: Array, weight: Array) -> Measure:
    """The area under the ROC curve, with DeLong's influences. Both kinds must occur."""
    rank = np.unique(scores, return_inverse=True)[1]

    def share_below(rows: Array) -> Array:
        at = np.bincount(rank, weight * rows) / (weight @ rows)
        return np.asarray((np.cumsum(at) - at / 2)[rank])

    above = mean(share_below(~positive), weight * positive)
    below = mean(1 - share_below(positive), weight * ~positive)
    rarer = min((rows & (weight > 0) for rows in (positive, ~positive)), key=np.count_nonzero)
    return Measure(above.value, above.influence + below.influence, SHARE, rarer)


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
    return Measure(own.value, own.influence + moved, SHARE, positive)


def regression(
    features: Array, truth: Array, weight: Array, offset: Array | float = 0.0
) -> tuple[Array, Array]:
    """Coefficients, and each row's influence on them: logistic for flags, else least squares.

    They are NaN if there is no best fit, as where the features separate the flags. A row's
    influence is that of leaving it out, which keeps errors from being too small in few rows.
    """
    found, is_logistic = np.zeros(features.shape[1]), truth.dtype == bool
    for _ in range(_NEWTON_STEPS):
        fitted = features @ found + offset
        fitted = expit(fitted) if is_logistic else fitted
        curved = features * (weight * fitted * (1 - fitted) if is_logistic else weight)[:, None]
        information = curved.T @ features
        if not np.linalg.cond(information) < 1e12:
            break
        pulls = features @ np.linalg.inv(information)
        influence = pulls * (weight * (truth - fitted))[:, None]
        step = influence.sum(axis=0)
        if np.abs(step).max() <= 1e-9 * max(1, np.abs(found).max()):
            leverage = (pulls * curved).sum(axis=1, keepdims=True)
            return found, influence / (1 - leverage.clip(max=0.9))
        found = found + step / (max(1, np.abs(step).max() / 4) if is_logistic else 1)
    return found * np.nan, np.zeros(features.shape)


def slope(predictor: Array, truth: Array, weight: Array) -> Measure:
    """The calibration slope: that of the truth on a prediction, or of flags on their log odds."""
    centred = predictor - np.average(predictor, weights=weight)
    if (unit := float(np.abs(centred).max())) <= 1e-12 * np.abs(predictor).max():
        return undefined(len(truth))
    unit = 1.0 if truth.dtype == bool else unit
    found, influence = regression(np.stack([np.ones(len(truth)), centred / unit], 1), truth, weight)
    return Measure(float(found[1] / unit), influence[:, 1] / unit)


def smooth(predictor: Array, truth: Array, weight: Array, at: Array) -> list[Measure]:
    """The truth's mean where the predictor is ``at``, by a restricted cubic spline.

    Its knots are Harrell's: four, or three in under 100 rows of the rarer kind. Beyond the
    predictor's range it is undefined.
    """
    is_flag, seen = truth.dtype == bool, weight > 0
    count = min(np.bincount(truth[seen], minlength=2)) if is_flag else seen.sum()
    places = [0.05, 0.35, 0.65, 0.95] if count >= 100 else [0.1, 0.5, 0.9]
    knots = np.unique(np.quantile(predictor[seen], places))

    def basis(points: Array) -> Array:
        unit = np.ptp(knots) or 1
        cubes = np.maximum(np.subtract.outer(points, knots) / unit, 0) ** 3
        bends = (cubes[:, :-1] - cubes[:, -1:]) * unit / (knots[-1] - knots[:-1])
        line = np.ones(len(points)), (points - knots[0]) / unit
        return np.column_stack([*line, bends[:, :-1] - bends[:, -1:]])

    found, influence = regression(basis(predictor), truth, weight)
    is_within = (predictor.min() <= at) & (at <= predictor.max())
    curve = []
    for row in basis(np.where(is_within, at, np.nan)):
        value, pulls = float(row @ found), np.nan_to_num(influence @ row)
        chance = float(expit(value))
        shared = Measure(chance, pulls * chance * (1 - chance), SHARE)
        curve.append(shared if is_flag else Measure(value, pulls))
    return curve


def average(estimates: list[Measure]) -> Measure:
    """The plain mean of measures taken on the same rows."""
    values, influences, bounds, supports = zip(*estimates, strict=True)
    least = None if supports[0] is None else min(supports, key=np.count_nonzero)
    return Measure(float(np.mean(values)), np.mean(influences, axis=0), bounds[0], least)


def difference(first: Measure, second: Measure) -> Measure:
    """The first less the second, on the same rows: what the two share cancels in its error."""
    return Measure(first.value - second.value, first.influence - second.influence)
