"""The calibration of times to an event: from scores to each cause's hazard, and on to risks."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearwise._math.cox import RiskSets, fit_cox
from nearwise._utils.blocks import slices
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_MOST_SPANS, _LEAST_EVENTS = 4, 30  # in each span
_SLOPE_VARIANCE, _SPAN_VARIANCE = 0.1, 0.3
# A held-out score is one member's, and a new row's is the mean of all, which is less noisy and so
# bears a steeper slope. The noise is a share of the score that goes with the slope's variance.
_BAGGING_GAIN = 3.0
_LEAST_SLOPE = 0.1  # so that calibration never turns the order of rows round
_MOST_LOG_HAZARD = 30.0
_MANY_STEPS = 2000


@stored("cause-hazard")
@dataclass(frozen=True, eq=False)
class CauseHazard:
    """Cox's model of one cause, on the scores. In each span of time it has other coefficients."""

    centre: Annotated[Array, "centre: float[scores]"]
    slopes: Annotated[Array, "slopes: float[scores]"]  # over all of follow-up
    by_span: Annotated[Array, "by_span: float[scores, spans]"]
    times: Annotated[Array, "times: float[times]"]  # of the events
    span: Annotated[Array, "span: int[times]"]
    baseline: Annotated[Array, "baseline: float[times]"]  # Breslow's hazard at each

    @classmethod
    def fit(cls, sets: RiskSets, scores: Array, own: int, anew: bool) -> Self:
        """From held-out scores or, if ``anew``, those of another place. There is no baseline yet.

        The hazard follows the score ``own``. The last score tells how the first cause's changes.
        """
        count = int(np.clip(np.count_nonzero(sets.event) // _LEAST_EVENTS, 1, _MOST_SPANS))
        centre, slopes = np.zeros(scores.shape[1]), np.eye(scores.shape[1])[own]
        by_span, varying = np.zeros((len(slopes), count)), [own] if own else [0, -1]
        if sets.event.any():
            scores = scores - (centre := np.average(scores, axis=0, weights=sets.weight))
            variance = _SLOPE_VARIANCE * (10 if anew else 1)
            found = fit_cox(scores[:, [own]], sets, variance, offset=scores[:, own])
            slopes[own] = max(1 + found.coefficients[0], _LEAST_SLOPE)
            for at, part in enumerate(by_spans(sets, count) if count > 1 else []):
                change = fit_cox(scores[:, varying], part, _SPAN_VARIANCE, offset=scores @ slopes)
                by_span[varying, at] = change.coefficients
            slopes[own] *= 1 if anew else 1 + _BAGGING_GAIN / found.precision[0, 0]
        return cls(centre, slopes, slopes[:, None] + by_span, *np.empty((3, 0)))

    def with_baseline(self, sets: RiskSets, scores: Array) -> Self:
        """Of the cases that have these scores."""
        span, has_events = _event_spans(sets, self.by_span.shape[1]), sets.n_events > 0
        hazards = np.choose(span, [sets.hazards(own) for own in self._logs(scores).T])
        at = np.flatnonzero(has_events)
        at = at[:: -max(1, len(at) // _MANY_STEPS)][::-1]  # so many that neighbours can be merged
        baseline = np.diff(hazards.cumsum()[at], prepend=0)
        return replace(self, times=sets.times[at], span=span[at], baseline=baseline)

    def log_hazard(self, scores: Array) -> Array:
        """Over an average case's: (n_rows,)."""
        return np.asarray((scores - self.centre) @ self.slopes)

    def cumulative(self, scores: Array, times: Array) -> Array:
        """The hazard up to ``times``, (n_times,); or up to a time for each row, (n_rows, 1)."""
        sums = self._sums[np.searchsorted(self.times, times, "right")]
        ratios = np.exp(self._logs(scores))
        return np.asarray(ratios @ sums.T if times.ndim == 1 else np.vecdot(sums, ratios[:, None]))

    @cached_property
    def _sums(self) -> Array:
        steps = self.baseline[:, None] * (self.span[:, None] == np.arange(self.by_span.shape[1]))
        return np.pad(steps, ((1, 0), (0, 0))).cumsum(axis=0)

    def _logs(self, scores: Array) -> Array:
        logs = (scores - self.centre) @ self.by_span
        return np.asarray(logs.clip(-_MOST_LOG_HAZARD, _MOST_LOG_HAZARD))


def incidence(hazards: list[CauseHazard], scores: Array, times: Array, entry: Array) -> Array:
    """The chance of each cause after ``entry`` and by each time: (n_rows, n_causes, n_times)."""
    start = np.where(entry > 0, entry, -1)[:, None]
    if len(hazards) == 1:  # there is no need to walk through the events
        passed = hazards[0].cumulative(scores, times) - hazards[0].cumulative(scores, start)
        return np.asarray(-np.expm1(-passed.clip(0)))[:, None]
    steps = event_times(hazards)
    chances = np.empty((len(scores), len(hazards), len(times)))
    for rows in slices(len(scores), 2**18 // len(steps) + 1):
        each = np.zeros((len(start[rows]), len(hazards), 1 + len(steps)))
        for at, own in enumerate(hazards):
            each[:, at, 1:] = np.diff(own.cumulative(scores[rows], steps), prepend=0)
        each[..., 1:] *= steps > start[rows, None]
        total = each.sum(axis=1, keepdims=True)
        ending = -np.diff(np.exp(-total.cumsum(axis=2)), prepend=1)
        sums = np.cumsum(each * (ending / (total + 1e-300)), axis=2)
        chances[rows] = sums[..., steps.searchsorted(times, "right")]
    return chances


def event_times(hazards: list[CauseHazard]) -> Array:
    """Where any curve steps."""
    return np.unique(np.concatenate([own.times for own in hazards]))


def _event_spans(sets: RiskSets, count: int) -> Array:
    """The span of each time. Spans have about as many events each."""
    before = (sets.n_events.cumsum() - sets.n_events / 2) / (sets.n_events.sum() + 1e-300)
    return np.minimum((before * count).astype(np.intp), count - 1)


def by_spans(sets: RiskSets, count: int) -> list[RiskSets]:
    """With the events of each span alone."""
    span = _event_spans(sets, count)[sets.place]
    return [replace(sets, event=sets.event * (span == at)) for at in range(count)]
