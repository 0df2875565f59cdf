"""Regressions of one outcome, and the scores of each patient's effect that they give."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearwise._benefit.cohort import Cohort, with_switch
from nearwise._benefit.outcomes import FEW_EVENTS, Outcome
from nearwise._benefit.terms import Terms, fit_terms
from nearwise._math.linalg import column_moments, reciprocal
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

MAX_COLUMNS, MAX_CELLS = 5000, 200_000_000  # once encoded


@stored("tail-scaler")
@dataclass(frozen=True)
class Scaler:
    """Standardises the encoded columns, and pulls in their tails so that no outlier rules."""

    mean: Annotated[Array, "mean: float[n]"]
    scale: Annotated[Array, "scale: float[n]"]
    tail: Annotated[float, "tail"] = 3.0  # standard deviations, past which a column grows as a log

    @classmethod
    def fit(cls, encoded: Matrix) -> Self:
        n_rows, n_columns = encoded.shape
        if n_columns > MAX_COLUMNS or n_rows * n_columns > MAX_CELLS:
            raise ValueError(
                f"The table has {n_rows:,} rows and {n_columns:,} encoded columns. The limits are "
                f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells: ignore some columns."
            )
        mean, spread = column_moments(encoded)
        return cls(mean, reciprocal(spread))

    def __call__(self, encoded: Matrix) -> Array:
        Z = dense(encoded)
        Z -= self.mean
        Z *= self.scale
        far = np.abs(Z) > self.tail
        Z[far] = np.sign(Z[far]) * (self.tail + np.log1p(np.abs(Z[far]) - self.tail))
        return Z


@stored("outcome-models")
@dataclass(frozen=True)
class OutcomeModels:
    """The expected outcome with and without each treatment."""

    # One for each treatment, whose first column says whether it was given
    models: Annotated[list[Terms], "models"]
    binary: Annotated[bool, "binary"]

    def __call__(self, Z: Array) -> Array:
        """(2, n_rows, n_treatments): under the control, then under the treatment."""
        sums = np.array([[m(with_switch(on, Z)) for m in self.models] for on in (0.0, 1.0)])
        return np.asarray(expit(sums) if self.binary else sums).transpose(0, 2, 1)


class Scores(NamedTuple):
    """What the patients say of the effects."""

    inverses: Array  # (2, n, n_treatments) of the chance of the control's and the treatment's arm
    effects: Array  # (n, n_treatments) the R-learner's target: less noisy than a doubly robust one
    precision: Array  # (n, n_treatments) its weight; 0 for a patient in another treatment's arm


class Regressions:
    """Fits models of an outcome to some of a cohort's rows. The outcome is in units of about 1."""

    def __init__(self, cohort: Cohort, outcome: Outcome) -> None:
        self.cohort, self.outcome, self.observed = cohort, outcome, outcome.observed
        y = outcome.y[self.observed]
        self.binary = outcome.bounds is not None
        self.origin = float(np.median(y) if outcome.bounds is None else outcome.bounds[0])
        self.unit = float(y.std() if outcome.bounds is None else np.ptp(outcome.bounds))
        self.y = np.where(self.observed, (outcome.y - self.origin) / self.unit, 0.0)
        # Censoring makes survival noisier than a coin with its chance.
        self._dispersion = 1.0
        if outcome.time is not None:
            self._dispersion = max(y.var() / max(y.mean() * (1 - y.mean()), 1 / len(y)), 1.0)

    def outcomes(self, rows: Array) -> OutcomeModels:
        cohort, study, models = self.cohort, self.cohort.study, []
        for own in cohort.samples(rows & self.observed):
            y = self.y[own]
            model = fit_terms(
                *cohort.switched_shapes,
                with_switch(study.arm[own] > 0, cohort.Z[own]),
                y,
                study.learning_weight[own],
                binary=self.binary,
                switch=True,
                design_effect=self._dispersion * study.design_effect(own, y - y.mean()),
            )
            models.append(model)
        return OutcomeModels(models, self.binary)

    def effects(self, rows: Array, scores: Scores) -> list[Terms]:
        Z, shapes = self.cohort.Z, self.cohort.shapes
        return [
            fit_terms(*shapes, Z[own], y, weight, design_effect=repeats)
            for own, y, weight, repeats in self.scored(rows, scores.effects, scores.precision)
        ]

    def scored(
        self, rows: Array, values: Array, precision: Array
    ) -> list[tuple[Array, Array, Array, float]]:
        """For each treatment: a sample of the rows, its values, precision and design effect."""
        samples = []
        for t, own in enumerate(self.cohort.samples(rows & self.observed)):
            y, weight = values[own, t], precision[own, t]
            errors = weight * (y - np.average(y, weights=weight))
            samples.append((own, y, weight, self.cohort.study.design_effect(own, errors)))
        return samples

    def steadied(self, expected: Array) -> Array:
        """Held-out outcomes, drawn toward their arm's mean as far as it has few events.

        A model of one or two events is wild for patients whom that arm has no one to check against.
        """
        study = self.cohort.study
        weights = study.learning_weight * self.observed * (study.arm == np.c_[: len(study.arms)])
        means, counts = weights @ self.y / weights.sum(axis=1), self.outcome.count_events(study)[0]
        mean, kept = (
            np.array(np.broadcast_arrays(part[:1], part[1:]))[:, None]
            for part in (means, np.minimum(counts / FEW_EVENTS, 1))
        )
        return np.asarray(mean + kept * (expected - mean))

    def scores(self, expected: Array) -> Scores:
        """From each row's held-out ``expected`` outcomes."""
        study, propensity, y = self.cohort.study, self.cohort.propensity, self.y[:, None]
        weight = study.learning_weight
        if study.propensity is None:  # an estimate near 0 would let one patient decide the result
            propensity = np.maximum(propensity, np.minimum(0.02, study.shares / 10))
        member = (study.arm[:, None] == np.arange(len(study.arms))) & self.observed[:, None]
        propensity = propensity * (weight @ member / np.bincount(study.arm, weight))  # and observed
        # Weights that average exactly 1 in each arm steady the result where overlap is thin.
        inverse = member / propensity
        inverse /= np.average(inverse, axis=0, weights=study.weight)
        inverses = np.array(np.broadcast_arrays(inverse[:, :1], inverse[:, 1:]))
        chance = propensity[:, 1:] / (propensity[:, :1] + propensity[:, 1:])
        surprise = member[:, 1:] - chance
        residual = y - (1 - chance) * expected[0] - chance * expected[1]
        compared = member[:, :1] | member[:, 1:]
        return Scores(inverses, residual / surprise, weight[:, None] * compared * surprise**2)
