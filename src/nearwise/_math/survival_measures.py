"""Measures of predictions of censored times, each with every row's influence on it."""

import numpy as np

from nearwise._math.measures import Measure, mean
from nearwise._math.survival import censoring_curve
from nearwise._utils.types import Array


def concordance(time: Array, event: Array, risk: Array, weight: Array) -> Measure:
    """Harrell's: of the pairs whose order is known, the share in which the riskier fails first.

    Equal risks count half. It is NaN if no pair's order is known.
    """
    turn = np.unique(2 * np.unique(time, return_inverse=True)[1] + ~event, return_inverse=True)[1]
    rank, failed = np.unique(risk, return_inverse=True)[1], weight * event
    last, top = turn.max(), rank.max()
    pairs = failed * _later(turn, weight) + weight * _later(last - turn, failed)
    right = failed * _later_and_lower(turn, rank, weight)
    right += weight * _later_and_lower(last - turn, top - rank, failed)
    if not pairs.any():
        return Measure(np.nan, np.zeros(len(time)))
    value = float(right.sum() / pairs.sum())
    return Measure(value, 2 * (right - value * pairs) / pairs.sum())


def integrated_brier(
    time: Array, event: Array, survival: Array, at: Array, weight: Array
) -> Measure:
    """The squared error of the chances ``survival``, (n_rows, n_times), averaged over time.

    A row that is followed stands in for those that are lost (Graf and others, 1999).
    """
    staying = censoring_curve(time, event, weight)
    has_failed, goes_on = event[:, None] & (time[:, None] <= at), time[:, None] > at
    losses = has_failed * survival**2 / np.maximum(staying.at(time, before=True), 1e-12)[:, None]
    losses += goes_on * (1 - survival) ** 2 / np.maximum(staying.at(at), 1e-12)
    return mean(np.trapezoid(losses, at) / np.ptp(at) if np.ptp(at) else losses[:, 0], weight)


def _later(turn: Array, weight: Array) -> Array:
    return np.asarray(np.append(np.bincount(turn, weight)[::-1].cumsum()[::-1], 0)[turn + 1])


def _later_and_lower(turn: Array, rank: Array, weight: Array) -> Array:
    """For each row, the weight of those of later turn and lower rank, and half of equal rank.

    Two turns first differ in one bit, so a sort for each bit meets every pair once.
    """
    total, width = np.zeros(len(turn)), int(rank.max()) + 1
    for bit in range(int(turn.max()).bit_length()):
        is_late, block = (turn >> bit) % 2 == 1, (turn >> (bit + 1)) * width
        keys = block + rank
        order = np.argsort(keys[is_late])
        late, sums, own = (
            keys[is_late][order],
            np.append(0, weight[is_late][order].cumsum()),
            keys[~is_late],
        )
        below = (sums[np.searchsorted(late, own)] + sums[np.searchsorted(late, own, "right")]) / 2
        total[~is_late] += below - sums[np.searchsorted(late, block[~is_late])]
    return total
