"""Doubly robust scores from models of the other folds, and the means and test made of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from nearwise._benefit.design import Design
from nearwise._benefit.intervals import Estimate, Noise
from nearwise._utils.types import Array

_SIDES = np.array([[-1.0], [1.0]])  # an effect is the treatment less the control


@dataclass(frozen=True)
class Scores:
    """One treatment and one outcome, in its units. A pair is the control, then the treatment."""

    design: Design
    arm: int  # the treatment's
    expected: Array  # (2, n) the modelled outcomes
    inverses: Array  # (2, n) of the propensity of the arm; 0 for a patient who is not in it
    residuals: Array  # (2, n) the outcome less the modelled one
    targets: Array  # (n,) the R-learner's measures of the effect, less noisy than doubly robust
    precision: Array  # (n,) their weights
    bounds: tuple[float, float] | None = None  # the two values of a binary outcome
    inflation: tuple[float, float] = (1.0, 1.0)  # how many events a seen one stands for

    @classmethod
    def of(cls, design: Design, arm: int, y: Array, expected: Array) -> Self:
        """y is NaN where it is unknown, which counts as a third way not to be in an arm."""
        study, pair = design.study, [0, arm]
        weight, propensity = study.capped_weight, design.propensity.T[pair]
        if study.propensity is None:  # an estimate near 0 would let one patient decide the result
            propensity = np.maximum(propensity, np.minimum(0.02, study.shares[pair, None] / 10))
        members, residuals = study.members[pair] & ~np.isnan(y), np.nan_to_num(y - expected)
        propensity = propensity * (members @ weight / (study.members[pair] @ weight))[:, None]
        # Weights that average exactly 1 in each arm steady the result where overlap is thin.
        inverses = members / propensity
        inverses /= np.average(inverses, axis=1, weights=study.weight)[:, None]
        shares = propensity / propensity.sum(axis=0)
        surprise = members[1] - shares[1]
        targets = (shares * residuals).sum(axis=0) / surprise
        precision = weight * members.any(axis=0) * surprise**2
        return cls(design, arm, expected, inverses, residuals, targets, precision)

    @classmethod
    def weighted_sum(cls, parts: list[Self], factors: Array) -> Self:
        """The scores of a sum of outcomes, each of which other patients may lack."""
        parts, factors = [parts[at] for at in np.flatnonzero(factors)], factors[factors != 0]
        inverses = np.max([own.inverses for own in parts], axis=0)
        precision = np.max([own.precision for own in parts], axis=0)

        def total(values: list[Array], over: Array | float = 1.0) -> Array:
            return np.asarray(np.tensordot(factors, values, 1) / np.where(over, over, 1.0))

        expected = total([own.expected for own in parts])
        residuals = total([own.inverses * own.residuals for own in parts], inverses)
        targets = total([own.errors for own in parts], precision / precision.sum())
        return cls(parts[0].design, parts[0].arm, expected, inverses, residuals, targets, precision)

    @cached_property
    def outcomes(self) -> Array:
        """Doubly robust, under each arm: (2, n). Their means are right if either model is."""
        return np.asarray(self.expected + self.inverses * self.residuals)

    @property
    def errors(self) -> Array:
        """What each patient adds to the error of the targets' mean."""
        return np.asarray(self.precision / self.precision.sum() * self._centred(self.targets))

    def mean_effect(self, factor: Array | float = 1.0, rows: Array | bool = True) -> Estimate:
        """The mean over ``rows`` of each patient's effect times ``factor``, which is 1, 0 or -1."""
        share = self.design.study.weight * rows
        share = share / share.sum()
        counted = _SIDES * (share * factor)
        modelled = factor * (self.expected[1] - self.expected[0])
        pulls, smooth = counted * self.inverses, share * (modelled - share @ modelled)
        unseen = [  # where none of an arm counts, any event of it may be unseen
            float(own[np.abs(own).argmax()] / members.mean()) * self._event_size(arm, 1.0 * members)
            for arm, (own, members) in enumerate(zip(counted, self.inverses > 0, strict=True))
            if own.any() and not pulls[arm].any()
        ]
        noise = self._noise(pulls, pulls * self.residuals, smooth, unseen)
        most = np.inf if self.bounds is None else self.bounds[1] - self.bounds[0]
        return Estimate.of(float((counted * self.outcomes).sum()), noise, most)

    def test_variation(self, estimates: Array) -> float:
        """The one-sided p-value of the covariance of estimates with targets they did not see."""
        estimates, targets = self._centred(estimates), self._centred(self.targets)
        counts, members = self.precision > 0, self.inverses > 0
        rounding = 1e-5 * np.abs(self.targets[counts]).mean()
        if min(np.abs(own[counts]).max() for own in (estimates, targets)) <= rounding:
            return 1.0
        estimates = estimates / np.abs(estimates).max()
        # The precision is the weight times the square of how surprising the patient's arm is.
        pull = estimates * np.sqrt(self.precision * self.design.study.capped_weight)
        parts = self.precision * estimates * targets
        noise = self._noise(_SIDES * members * pull, members * parts, 0 * parts, [])
        # Two patients of different folds each help to estimate the other, so their chance agreement
        # counts twice. That at most doubles the variance.
        return noise.p_value(float(parts.sum()) / np.sqrt(2))

    def _centred(self, values: Array) -> Array:
        """Fold by fold: a high mean in one fold raises the estimates of every other."""
        folds = self.design.folds
        sums, totals = (np.bincount(folds, self.precision * own) for own in (values, 1))
        return np.asarray(values - (sums / np.maximum(totals, 1e-300))[folds])

    def _noise(self, pulls: Array, errors: Array, smooth: Array, unseen: list[float]) -> Noise:
        """Of a sum of ``errors``, which move with the outcomes by ``pulls``, and of ``smooth``.

        Each arm is a source, or two if its outcomes pull both ways. ``smooth`` is symmetric, and
        ``unseen`` holds the steps of sources that have no patients.
        """
        sources = [(float(smooth @ smooth), 0.0, 0.0), *((0.0, step, 0.0) for step in unseen)]
        for arm, pull in enumerate(pulls):
            for rows in filter(np.any, (pull > 0, pull < 0)):
                own = errors[arm, rows]
                step = _skew(pull[rows]) * self._event_size(arm, np.abs(pull) * rows)
                sources.append((own @ own, step, np.clip(_skew(own), min(step, 0), max(step, 0))))
        # Each group is one independent patient.
        total = np.square(np.bincount(self.design.study.groups, smooth + errors.sum(axis=0))).sum()
        (_, clustering, freedom), (variances, *sizes) = self._pooled, np.transpose(sources)
        variances *= total / (variances.sum() or 1.0)
        steps, seen = (clustering * np.array(sizes)).tolist()
        return Noise(variances.tolist(), steps, seen, freedom)

    def _event_size(self, arm: int, weight: Array) -> float:
        """How fast the variance of these patients' outcomes grows with their mean."""
        if self.bounds is None:
            return self._pooled[0]  # an arm may be too small to show its own skew
        mean = np.average(self.expected[arm] + self.residuals[arm], weights=weight)
        return self.inflation[arm] * float(sum(self.bounds) - 2 * np.clip(mean, *self.bounds))

    @cached_property
    def _pooled(self) -> tuple[float, float, int]:
        """The residuals' skew, their clustering and their degrees of freedom."""
        study, members = self.design.study, self.inverses > 0
        own = (self.residuals * members).sum(axis=0)
        freedom = max(min(map(study.n_groups, members)) - 1, 1)
        return _skew(own), study.clustering(slice(None), own), freedom


def _skew(values: Array) -> float:
    """The third moment over the second: the size of an event, if the values are rare events."""
    squares = values**2
    return float(values @ (squares / (squares.sum() or 1.0)))
