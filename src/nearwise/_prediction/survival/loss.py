"""Cox's partial likelihood as the ensemble's loss.

There is a score for each cause, in which an event counts by the share of the rows that were still
at risk. That is weighted Cox regression (Schemper, 1992): where hazards are not in proportion, it
finds the ratio that orders the most pairs rightly. A last score is for the event of interest with
late events counting most, from which calibration learns how its hazard ratios change with time.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from scipy.optimize import minimize

from nearwise._ensemble.losses import Link, Loss
from nearwise._math.cox import RiskSets, cox_loss
from nearwise._supervision.targets import Durations
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_LATE_WEIGHT = 0.3  # of the last score's events, beside the first's
_BLEND_PRIOR = 100.0  # the precision with which the kinds' weights are drawn to one another
_LEAST_WEIGHT = 0.06


@stored("log-hazard-link")
@dataclass(eq=False)
class LogHazard:
    """From means of ``CoxLoss.response``, which is 2 tanh(s / 2) for a log hazard ratio s."""

    shares: Annotated[Array, "shares: float[_]"]  # of the events, for each score

    def __call__(self, means: Array) -> Array:
        own, every = means / self.shares, means[:, :-1].sum(axis=1, keepdims=True)
        half = own[:, :-1] / np.maximum(2 - every + own[:, :-1], 1)
        # The start of artanh's series, which unlike artanh bears an estimate that overshoots.
        half = np.column_stack([half + half**3 / 3, own[:, -1] / 2])
        return np.asarray(2 * half)


@dataclass(frozen=True, eq=False)
class CoxLoss(Loss):
    """``weight`` is a row's information: the mean of its observed and expected events."""

    per_row = (*Loss.per_row, "time", "entry", "events", "sample_weight", "excess")

    time: Array
    entry: Array
    events: Array  # (n_rows, n_scores) how much each row's event counts
    sample_weight: Array
    excess: Array  # observed less expected events, for a unit of information
    shares: Array

    @classmethod
    def of(cls, target: Durations, weight: Array | None) -> Self:
        causes = target.risk_sets(weight)
        sets, flat = causes[0], np.zeros(len(target.time))
        at_risk = sets.at_risk(np.ones(len(flat)))
        early = (at_risk / at_risk.max())[sets.place]
        late = sets.event * (sets.n_events.cumsum() - sets.n_events / 2)[sets.place]
        events = np.column_stack([*(own.event * early for own in causes), late])
        counts = np.array([own.n_events.sum() for own in (*causes, sets)])
        counts[-1] *= _LATE_WEIGHT
        events *= counts / (sets.weight @ events + 1e-300)
        expected = np.column_stack([replace(sets, event=own).expected(flat) for own in events.T])
        information = (events + expected)[:, :-1].sum(axis=1) / 2
        information += 0.01 * information.mean()  # a row that left before any event has none
        excess, weight = (events - expected) / information[:, None], sets.weight * information
        spread = np.sqrt(np.average(excess[:, :-1] ** 2, axis=0, weights=weight) * len(causes))
        return cls(
            (weight / weight.mean()).astype(np.float32),
            (excess[:, :-1] / (spread + 1e-12)).astype(np.float32),
            target.time,
            target.entry,
            events,
            sets.weight,
            excess,
            (counts + 0.5) / (counts[:-1] + 0.5).sum(),
        )

    @property
    def n_outputs(self) -> int:
        return int(self.events.shape[1])

    @cached_property
    def risk_sets(self) -> list[RiskSets]:
        """For each score."""
        sets = RiskSets.of(self.time, self.events[:, 0], self.sample_weight, self.entry)
        return [replace(sets, event=own) for own in self.events.T]

    def derivatives(self, outputs: Array) -> tuple[float, Array, Array]:
        """The likelihood is blind to a shift of all scores, so a penalty holds their mean at 0."""
        value, gradient, curvature = cox_loss(self.risk_sets, outputs)
        mean, mass = outputs.mean(axis=0), curvature.sum(axis=0)
        gradient += mass * mean / len(outputs)
        return value + mass @ mean**2 / 2, gradient.astype(outputs.dtype), curvature

    def response(self, rows: Array | slice = slice(None)) -> Array:
        return self.excess[rows]

    @property
    def response_link(self) -> Link:
        return LogHazard(self.shares)

    def blend(self, scores: Array) -> Array:
        """By the causes' likelihood. Few events say little, and leave the weights nearly equal."""
        causes, scores = self.risk_sets[:-1], scores[..., :-1]

        def objective(weights: Array) -> tuple[float, Array]:
            value, gradient, _ = cox_loss(causes, np.tensordot(weights, scores, 1))
            apart, excess = weights - weights.mean(), weights.sum() - 1
            surprise = 1 + _BLEND_PRIOR * apart @ apart / 2  # a heavy tail yields to evidence
            pull = _BLEND_PRIOR * apart / surprise + excess
            value += np.log(surprise) + excess**2 / 2
            return value, np.tensordot(scores, gradient, 2) + pull

        start = np.full(len(scores), 1 / len(scores))
        found = minimize(objective, start, jac=True, bounds=[(1e-6, 3)] * len(start)).x
        found *= found >= _LEAST_WEIGHT * found.sum()
        return np.asarray(found / found.sum())
