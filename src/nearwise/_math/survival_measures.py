"""Measures of predictions of censored times, each with every row's influence on it.

In ``cause``, 0 is censoring, 1 is the event, and any other number competes with it. A row is at
risk after its entry, up to and at its time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearwise._math.cox import RiskSets, fit_cox
from nearwise._math.measures import SHARE, Measure, mean, undefined
from nearwise._utils.types import Array

_STEEPEST = 50  # a slope beyond this is that of risks which order the events without fault


def concordance(
    time: Array, event: Array, risk: Array, weight: Array, entry: Array | None = None
) -> Measure:
    """Harrell's: of the pairs whose order is known, the share in which the riskier fails first.

    Equal risks count half. It is NaN if no pair's order is known.
    """
    support, owner = event & (weight > 0), np.arange(len(time))
    if entry is not None:  # a censored copy of negative weight cancels a row until its entry
        late = np.flatnonzero(entry > 0)
        start = np.minimum(entry, np.nextafter(time, 0))[late]
        owner, weight = np.append(owner, late), np.append(weight, -weight[late])
        time, event = np.append(time, start), np.append(event, np.zeros(len(late), bool))
    turn = np.unique(2 * np.unique(time, return_inverse=True)[1] + ~event, return_inverse=True)[1]
    rank, failed = np.unique(risk, return_inverse=True)[1][owner], weight * event
    last, top = turn.max(), rank.max()
    pairs = failed * _later(turn, weight) + weight * _later(last - turn, failed)
    right = failed * _later_and_lower(turn, rank, weight)
    right += weight * _later_and_lower(last - turn, top - rank, failed)
    if pairs.sum() <= 1e-12 * np.abs(pairs).sum():
        return undefined(len(risk))
    value = float(right.sum() / pairs.sum())
    return Measure(
        value, np.bincount(owner, right - value * pairs) * 2 / pairs.sum(), SHARE, support
    )


def cox_slope(sets: RiskSets, scores: Array) -> Measure:
    """The coefficient of the scores in Cox's model, with Lin and Wei's influences."""
    if not sets.event.any() or np.ptp(scores) < 1e-9:
        return undefined(len(scores))
    scores = scores - scores.mean()
    value = float(fit_cox(scores[:, None], sets, 1e8, tolerance=1e-7).coefficients[0])
    if abs(value) > _STEEPEST:
        return undefined(len(scores))
    ratios = np.exp(value * scores - (value * scores).max())
    at_risk = sets.at_risk(ratios)
    raised = scores - scores.min()  # at_risk takes no negative number
    means, hazards = sets.at_risk(ratios * raised) / at_risk, sets.n_events / at_risk
    none, first, second = (ratios * sets.while_at_risk(hazards * means**k) for k in range(3))
    residuals = sets.event * (raised - means[sets.place]) - (raised * none - first)
    information = sets.weight * (raised**2 * none - 2 * raised * first + second)
    if information.sum() < 1e-6 * sets.weight.mean():
        return undefined(len(scores))
    left = np.maximum(information.sum() - information, 0.1 * information.sum())
    return Measure(value, sets.weight * residuals / left)


@dataclass(frozen=True)
class FollowUp:
    """The rows whose state at a horizon is known, weighted to stand in for the others too.

    Each gets its step of Kaplan-Meier's curve. With no late entry, that is the inverse of its
    chance of not having been censored (Graf and others, 1999); with it, Geskus's weight (2011).
    """

    sets: RiskSets  # in which every row that reaches the horizon ends just after it
    happened: Array

    @classmethod
    def to(
        cls, horizon: float, time: Array, cause: Array, weight: Array, entry: Array | None = None
    ) -> Self:
        is_in = np.ones(len(time), bool) if entry is None else (entry < horizon) | (time <= horizon)
        goes_on = (time > horizon) | ((time == horizon) & (cause == 0))
        ends = np.where(goes_on, np.nextafter(horizon, np.inf), time)
        sets = RiskSets.of(ends, goes_on | (cause > 0), weight * is_in, entry)
        return cls(sets, (cause == 1) & ~goes_on)

    @cached_property
    def weight(self) -> Array:
        """They add up to 1, unless follow-up ends before the horizon."""
        sets = self.sets
        before = np.append(1.0, np.cumprod(1 - sets.n_events / self._at_risk)[:-1])
        return np.asarray(sets.weight * sets.event * (before / self._at_risk)[sets.place])

    @property
    def is_complete(self) -> bool:
        """Whether the curve is known up to the horizon."""
        return bool(self.weight.sum() > 1 - 1e-9)

    def incidence(self) -> Measure:
        """Aalen-Johansen's chance of the event by the horizon."""
        parts = self.weight * self.happened
        return self.settled(Measure(float(parts.sum()), parts, SHARE, self.weight > 0))

    def settled(self, measure: Measure) -> Measure:
        """A measure under ``weight``, with what each row does to it through the others' weights."""
        sets, at_risk = self.sets, self._at_risk
        own = np.bincount(sets.place, measure.influence)
        left = at_risk - sets.n_events
        later = (own.sum() - own.cumsum()) / np.where(left > 1e-9 * at_risk, left, np.inf)
        moved = sets.while_at_risk((later * sets.n_events - own) / at_risk)
        moved -= sets.event * later[sets.place]
        return measure._replace(influence=measure.influence + sets.weight * moved)

    @cached_property
    def _at_risk(self) -> Array:
        return self.sets.at_risk(np.ones(len(self.happened)))


def integrated_brier(
    time: Array, cause: Array, survival: Array, at: Array, weight: Array, entry: Array | None = None
) -> Measure:
    """The squared error of the chances of no event, (n_rows, n_times), averaged over time."""
    spans = np.trapezoid(np.eye(len(at)), at) / np.ptp(at) if np.ptp(at) else np.eye(len(at))[0]
    value, influence = 0.0, np.zeros(len(time))
    for horizon, span, chances in zip(at, spans, survival.T, strict=True):
        if not (known := FollowUp.to(horizon, time, cause, weight, entry)).weight.any():
            continue  # nobody has entered yet
        part = known.settled(mean((known.happened - 1 + chances) ** 2, known.weight))
        value, influence = value + span * part.value, influence + span * part.influence
    return Measure(float(value), influence, SHARE)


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
