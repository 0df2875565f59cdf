"""Cox's partial likelihood under a normal prior, with Breslow's rule for ties."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve

from nearwise._utils.types import Array

_COARSE_TIMES = 128


@dataclass(frozen=True)
class RiskSets:
    """Who is still followed at each distinct time. ``scores`` are log hazard ratios."""

    times: Array  # distinct, rising
    first: Array  # the first of them at which each case is at risk
    place: Array  # the last: its own time
    event: Array
    weight: Array

    @classmethod
    def of(
        cls, time: Array, event: Array, weight: Array | None = None, entry: Array | None = None
    ) -> Self:
        """A case is at risk after its entry, and always at its own time."""
        times, place = np.unique(time, return_inverse=True)
        first = np.zeros_like(place)
        if entry is not None and entry.any():
            first = np.minimum(np.searchsorted(times, entry, "right") * (entry > 0), place)
        weight = np.ones(len(time)) if weight is None else weight
        return cls(times, first, place, 1.0 * event, weight)

    @cached_property
    def n_events(self) -> Array:
        """The weight of the events at each time."""
        return np.bincount(self.place, self.weight * self.event)

    def at_risk(self, ratios: Array) -> Array:
        """The weighted sum of these numbers over the cases at risk at each time."""
        mass = self.weight * ratios
        leaving = np.bincount(self.place, mass)
        entering = np.bincount(self.first, mass, len(leaving) + 1)[1:]
        # The difference of two sums can round below the cases that it must hold.
        return np.maximum((leaving - entering)[::-1].cumsum()[::-1], leaving) + 1e-300

    def while_at_risk(self, steps: Array) -> Array:
        """For each case, the sum of these numbers over the times at which it is at risk."""
        sums = np.append(0.0, steps.cumsum())
        return np.asarray(sums[self.place + 1] - sums[self.first])

    def hazards(self, scores: Array) -> Array:
        """The hazard at each time of a row whose score is 0."""
        return np.asarray(self.n_events / self.at_risk(np.exp(scores)))

    def expected(self, scores: Array) -> Array:
        """Each case's expected count of events. The observed less it is the martingale residual."""
        scores = scores - scores.max()
        return np.asarray(self.while_at_risk(self.hazards(scores)) * np.exp(scores))

    def log_likelihood(self, scores: Array) -> float:
        scores = scores - scores.max()
        everyone = self.n_events @ np.log(self.at_risk(np.exp(scores)))
        return float((self.weight * self.event) @ scores - everyone)

    def information(self, features: Array, scores: Array) -> Array:
        """Minus the Hessian of the log likelihood. Of many times, neighbours are taken as tied."""
        sets, ratios = self._coarse, np.exp(scores - scores.max())
        shape, mass = (len(sets.times) + 1, len(scores)), sets.weight * ratios
        leaving, entering = (
            sparse.csr_array((mass, (at, np.arange(len(scores)))), shape)
            for at in (sets.place + 1, sets.first)
        )
        sums = ((leaving - entering)[1:] @ features)[::-1].cumsum(axis=0)[::-1]
        means = sums * (np.sqrt(sets.n_events) / sets.at_risk(ratios))[:, None]
        weighted = features * np.sqrt(sets.weight * sets.expected(scores))[:, None]
        return np.asarray(weighted.T @ weighted - means.T @ means)

    @cached_property
    def _coarse(self) -> "RiskSets":
        passed = np.cumsum(self.n_events > 0)
        spans = np.ceil(passed * (_COARSE_TIMES / max(passed[-1], 1)))
        times, span = np.unique(spans, return_inverse=True)
        return RiskSets(times, span[self.first], span[self.place], self.event, self.weight)


def cox_loss(causes: list[RiskSets], scores: Array) -> tuple[float, Array, Array]:
    """Minus the log partial likelihood of each cause's scores, (n, n_causes), added up.

    Then its gradient, and a bound on its curvature: Poisson's, with Breslow's baseline held fixed.
    """
    pairs = list(zip(causes, scores.T.astype(np.float64), strict=True))
    expected = np.column_stack([sets.weight * sets.expected(own) for sets, own in pairs])
    observed = np.column_stack([sets.weight * sets.event for sets in causes])
    return -sum(sets.log_likelihood(own) for sets, own in pairs), expected - observed, expected


class CoxFit(NamedTuple):
    coefficients: Array
    precision: Array  # of their posterior, by Laplace's approximation
    evidence: float  # the log marginal likelihood


def fit_cox(
    features: Array,
    sets: RiskSets,
    variance: Any,
    start: Any = None,
    tolerance: float = 1e-2,
    offset: Array | float = 0.0,
) -> CoxFit:
    """Newton's method, until no score moves by ``tolerance``. ``variance`` is the prior's."""
    variance = np.broadcast_to(variance, features.shape[1])
    found = np.zeros(len(variance)) if start is None else start

    def objective(coefficients: Array, scores: Array) -> float:
        return sets.log_likelihood(scores) - float(coefficients @ (coefficients / variance)) / 2

    scores, travelled = features @ found + offset, np.inf
    for _ in range(100):
        if travelled > 0.3:  # near its end the search keeps its Hessian
            precision, travelled = sets.information(features, scores) + np.diag(1 / variance), 0.0
            factor = cho_factor(precision, check_finite=False)
        residuals = sets.weight * (sets.event - sets.expected(scores))
        step = cho_solve(factor, residuals @ features - found / variance, check_finite=False)
        moves = features @ step
        largest, before = float(np.abs(moves).max()), objective(found, scores)
        size = 3 / max(3, largest)
        while (
            size * largest > 1e-3 and objective(found + size * step, scores + size * moves) < before
        ):
            size /= 2
        found, scores = found + size * step, scores + size * moves
        travelled += largest
        if largest < tolerance:
            break
    volume = np.log(np.diag(factor[0])).sum() + np.log(variance).sum() / 2
    return CoxFit(found, precision, objective(found, scores) - float(volume))
