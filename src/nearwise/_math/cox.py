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
    place: Array  # each case's time among them
    event: Array
    weight: Array

    @classmethod
    def of(cls, time: Array, event: Array, weight: Array | None = None) -> Self:
        times, place = np.unique(time, return_inverse=True)
        return cls(times, place, 1.0 * event, np.ones(len(time)) if weight is None else weight)

    @cached_property
    def n_events(self) -> Array:
        """The weight of the events at each time."""
        return np.bincount(self.place, self.weight * self.event)

    def at_risk(self, ratios: Array) -> Array:
        """The weighted sum of these numbers over the cases at risk at each time."""
        return np.bincount(self.place, self.weight * ratios)[::-1].cumsum()[::-1] + 1e-300

    def hazards(self, scores: Array) -> Array:
        """The hazard at each time of a row whose score is 0."""
        return np.asarray(self.n_events / self.at_risk(np.exp(scores)))

    def expected(self, scores: Array) -> Array:
        """Each case's expected count of events. The observed less it is the martingale residual."""
        scores = scores - scores.max()
        return np.asarray(self.hazards(scores).cumsum()[self.place] * np.exp(scores))

    def log_likelihood(self, scores: Array) -> float:
        scores = scores - scores.max()
        everyone = self.n_events @ np.log(self.at_risk(np.exp(scores)))
        return float((self.weight * self.event) @ scores - everyone)

    def information(self, features: Array, scores: Array) -> Array:
        """Minus the Hessian of the log likelihood. Of many times, neighbours are taken as tied."""
        sets, ratios = self._coarse, np.exp(scores - scores.max())
        entries = sets.weight * ratios, (sets.place, np.arange(len(scores)))
        sums = (sparse.csr_array(entries) @ features)[::-1].cumsum(axis=0)[::-1]
        means = sums * (np.sqrt(sets.n_events) / sets.at_risk(ratios))[:, None]
        weighted = features * np.sqrt(sets.weight * sets.expected(scores))[:, None]
        return np.asarray(weighted.T @ weighted - means.T @ means)

    @cached_property
    def _coarse(self) -> "RiskSets":
        passed = np.cumsum(self.n_events > 0)
        spans = np.ceil(passed * (_COARSE_TIMES / max(passed[-1], 1)))
        return RiskSets.of(spans[self.place], self.event, self.weight)


class CoxFit(NamedTuple):
    coefficients: Array
    precision: Array  # of their posterior, by Laplace's approximation
    evidence: float  # the log marginal likelihood


def fit_cox(
    features: Array, sets: RiskSets, variance: Any, start: Any = None, tolerance: float = 1e-2
) -> CoxFit:
    """Newton's method, until no score moves by ``tolerance``. ``variance`` is the prior's."""
    variance = np.broadcast_to(variance, features.shape[1])
    found = np.zeros(len(variance)) if start is None else start

    def objective(coefficients: Array, scores: Array) -> float:
        return sets.log_likelihood(scores) - float(coefficients @ (coefficients / variance)) / 2

    scores, travelled = features @ found, np.inf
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
