"""Each patient's figures from models of the other folds, and the means and test made of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearwise._benefit.intervals import Estimate, Noise
from nearwise._benefit.study import Study
from nearwise._utils.types import Array

_SIDES = np.array([[-1.0], [1.0]])  # an effect is the treatment less the control


@dataclass(frozen=True)
class HeldOut:
    """One treatment and one outcome, in its units. A pair is the control, then the treatment."""

    study: Study
    folds: Array  # (n,)
    estimates: Array  # (n,) of the effect
    expected: Array  # (2, n) the modelled outcomes
    inverses: Array  # (2, n) of the chance of being in the arm; 0 for a patient who is not
    residuals: Array  # (2, n) the outcome less the modelled one
    scores: Array  # (n,) noisy measures of the effect
    precision: Array  # (n,) their weights
    bounds: tuple[float, float] | None = None  # the two values of a binary outcome
    stretch: tuple[float, float] = (1.0, 1.0)  # how many events a seen one stands for, if censored

    @classmethod
    def weighted_sum(cls, parts: list[Self], factors: Array) -> Self:
        """The figures of a sum of outcomes, each of which other patients may lack."""
        terms = [(part, factor) for part, factor in zip(parts, factors, strict=True) if factor]
        inverses = np.max([part.inverses for part, _ in terms], axis=0)
        precision = np.max([part.precision for part, _ in terms], axis=0)

        def total(values: list[Array], over: Array | float = 1.0) -> Array:
            summed = np.tensordot([factor for _, factor in terms], values, 1)
            return np.asarray(summed / np.where(over, over, 1.0))

        scores = [p.precision / p.precision.sum() * p.centred(p.scores) for p, _ in terms]
        return cls(
            parts[0].study,
            parts[0].folds,
            total([part.estimates for part, _ in terms]),
            total([part.expected for part, _ in terms]),
            inverses,
            total([part.inverses * part.residuals for part, _ in terms], inverses),
            total(scores, precision / precision.sum()),
            precision,
        )

    @cached_property
    def outcomes(self) -> Array:
        """Doubly robust, under each arm: (2, n). Their means are right if either model is."""
        return np.asarray(self.expected + self.inverses * self.residuals)

    @cached_property
    def effects(self) -> Array:
        return np.asarray(self.outcomes[1] - self.outcomes[0])

    def mean_effect(self, factor: Array | float = 1.0, rows: Array | bool = True) -> Estimate:
        """The mean over ``rows`` of each patient's effect times ``factor``, which is 1, 0 or -1."""
        share = self.study.weight * rows
        share = share / share.sum()
        counted = _SIDES * (share * factor)
        modelled = factor * (self.expected[1] - self.expected[0])
        pulls, smooth = counted * self.inverses, share * (modelled - share @ modelled)
        unseen = []
        for arm, members in enumerate(self.inverses > 0):
            if (
                counted.any() and not pulls[arm].any()
            ):  # none of the arm, so any event may be unseen
                pull = counted[arm, np.abs(counted[arm]).argmax()] / members.mean()
                unseen.append(float(pull) * self._event_size(arm, 1.0 * members))
        most = np.inf if self.bounds is None else self.bounds[1] - self.bounds[0]
        noise = self._noise(pulls, pulls * self.residuals, smooth, unseen)
        return Estimate.of(float(share @ (factor * self.effects)), noise, most)

    def test_variation(self) -> float:
        """The one-sided p-value of the covariance of the estimates with scores they did not see."""
        estimates, scores = self.centred(self.estimates), self.centred(self.scores)
        counts = self.precision > 0
        rounding = 1e-5 * np.abs(self.scores[counts]).mean()
        if min(np.abs(v[counts]).max() for v in (estimates, scores)) <= rounding:
            return 1.0
        members, estimates = self.inverses > 0, estimates / np.abs(estimates).max()
        # The precision is the weight times the square of how surprising the patient's arm is.
        pull = estimates * np.sqrt(self.precision * self.study.learning_weight)
        parts = self.precision * estimates * scores
        noise = self._noise(_SIDES * members * pull, members * parts, 0 * parts)
        # Two patients of different folds each help to estimate the other, so their chance agreement
        # counts twice. That at most doubles the variance.
        return noise.p_value(float(parts.sum()) / np.sqrt(2))

    def centred(self, values: Array) -> Array:
        """Fold by fold: a high mean in one fold raises the estimates of every other."""
        sums, totals = (np.bincount(self.folds, self.precision * v) for v in (values, 1))
        return np.asarray(values - (sums / np.maximum(totals, 1e-300))[self.folds])

    def _noise(
        self, pulls: Array, errors: Array, smooth: Array, unseen: Sequence[float] = ()
    ) -> Noise:
        """Of a sum of ``errors``, which move with the outcomes by ``pulls``, and of ``smooth``.

        Each arm is a source, or two if its outcomes pull both ways. ``smooth`` is symmetric, and
        ``unseen`` holds the steps of sources that have no patients.
        """
        sources = [(float(smooth @ smooth), 0.0, 0.0), *((0.0, step, 0.0) for step in unseen)]
        for arm, pull in enumerate(pulls):
            for rows in (pull > 0, pull < 0):
                if rows.any():
                    own = errors[arm, rows]
                    step = _skew(pull[rows]) * self._event_size(arm, np.abs(pull) * rows)
                    seen = float(np.clip(_skew(own), min(step, 0), max(step, 0)))
                    sources.append((float(own @ own), step, seen))
        variances, steps, seen_steps = np.transpose(sources)
        # Each group is one independent patient.
        total = np.square(np.bincount(self.study.groups, smooth + errors.sum(axis=0))).sum()
        variances *= total / (variances.sum() or 1.0)
        repeated = (np.array([steps, seen_steps]) * self._repeats).tolist()
        return Noise(variances.tolist(), repeated[0], repeated[1], self._freedom)

    def _event_size(self, arm: int, weight: Array) -> float:
        """How fast the variance of these patients' outcomes grows with their mean."""
        if self.bounds is None:
            return self._pooled_size
        low, high = self.bounds
        mean = np.average(self.expected[arm] + self.residuals[arm], weights=weight)
        return self.stretch[arm] * float(low + high - 2 * np.clip(mean, low, high))

    @cached_property
    def _own_residuals(self) -> Array:
        return np.asarray((self.residuals * (self.inverses > 0)).sum(axis=0))

    @cached_property
    def _pooled_size(self) -> float:
        """An arm may be too small to show its own skew."""
        return _skew(self._own_residuals)

    @cached_property
    def _repeats(self) -> float:
        return self.study.repeats(slice(None), self._own_residuals)

    @cached_property
    def _freedom(self) -> int:
        return max(min(self.study.n_units(members) for members in self.inverses > 0) - 1, 1)


def _skew(values: Array) -> float:
    """The third moment over the second: the size of an event, if the values are rare events."""
    squares = values**2
    return float(values @ (squares / (squares.sum() or 1.0)))
