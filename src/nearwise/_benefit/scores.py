"""Cross-fitting: each patient's doubly robust outcome in every arm, from models of the others."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
from scipy.special import expit

from nearwise._benefit.shapes import make_shapes
from nearwise._benefit.study import Study
from nearwise._benefit.terms import Terms, fit_terms
from nearwise._math.linalg import column_moments, reciprocal
from nearwise._utils.blocks import dense
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

MAX_COLUMNS, MAX_CELLS = 5000, 200_000_000  # once encoded
MAX_LEARNING_ROWS = 30_000
_MOST_SHAPE_VALUES = 40_000_000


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


@stored("propensity-models")
@dataclass(frozen=True)
class PropensityModels:
    """The chance of being in each arm."""

    models: Annotated[list[Terms], "models"]  # each treatment's log odds against the control

    def __call__(self, Z: Array) -> Array:
        """(n_rows, n_arms)."""
        odds = np.exp(np.clip([np.zeros(len(Z)), *(model(Z) for model in self.models)], -30, 30))
        return np.asarray(odds / odds.sum(axis=0)).T


class Scores(NamedTuple):
    """What the patients say of the effects. Each mean is right if either model is."""

    outcomes: Array  # (2, n, n_treatments) doubly robust, under the control and the treatment
    effects: Array  # (n, n_treatments) the R-learner's target: less noisy than their difference
    precision: Array  # (n, n_treatments) its weight; 0 for a patient in another treatment's arm


class Regressions:
    """Fits models of a study to some of its rows. The outcome is in units of about 1."""

    def __init__(self, Z: Array, study: Study, rng: Rng) -> None:
        self.Z, self.study = Z, study
        self.binary = len(np.unique(study.y)) == 2
        self.origin = float(study.y.min() if self.binary else np.median(study.y))
        self.unit = float(np.ptp(study.y) if self.binary else study.y.std())
        self.y = (study.y - self.origin) / self.unit
        self._order = rng.permutation(len(Z))
        self._most = min(MAX_LEARNING_ROWS, _MOST_SHAPE_VALUES // (5 * Z.shape[1]))
        # Knots come from the columns alone, so sharing them between folds leaks no outcome.
        survey = Z[self._order[:5000]]
        self._shapes = make_shapes(survey)
        self._switched = make_shapes(with_switch(np.arange(len(survey)) % 2, survey))

    def sample(self, rows: Array) -> Array:
        """Positions of the rows in a mask: a random sample, if they are too many."""
        return np.asarray(self._order[rows[self._order]][: self._most])

    def samples(self, rows: Array) -> list[Array]:
        """A ``sample`` for each treatment, from its arm and the control's."""
        arm = self.study.arm
        return [self.sample(rows & np.isin(arm, (0, t))) for t in range(1, len(self.study.arms))]

    def outcomes(self, rows: Array) -> OutcomeModels:
        models = []
        for own in self.samples(rows):
            table = with_switch(self.study.arm[own] > 0, self.Z[own])
            data = table, self.y[own], self.study.weight[own]
            models.append(fit_terms(*self._switched, *data, binary=self.binary, switch=True))
        return OutcomeModels(models, self.binary)

    def propensities(self, rows: Array) -> PropensityModels:
        given = 1.0 * (self.study.arm > 0)
        # Where a whole group gets one treatment, its rows are one toss of the coin, not many.
        surprise = given - given.mean()
        repeats = np.square(np.bincount(self.study.groups, surprise)).sum() / (surprise @ surprise)
        weight = self.study.weight / max(repeats, 1.0)
        return PropensityModels(
            [
                fit_terms(*self._shapes, self.Z[own], given[own], weight[own], binary=True)
                for own in self.samples(rows)
            ]
        )

    def effects(self, rows: Array, scores: Scores) -> list[Terms]:
        return [
            fit_terms(*self._shapes, self.Z[own], scores.effects[own, t], scores.precision[own, t])
            for t, own in enumerate(self.samples(rows))
        ]

    def scores(self, expected: Array, propensity: Array) -> Scores:
        """From each row's held-out ``expected`` outcomes and ``propensity`` of the arms."""
        study, y = self.study, self.y[:, None]
        if study.propensity is None:  # an estimate near 0 would let one patient decide the result
            propensity = np.maximum(propensity, np.minimum(0.02, study.shares / 10))
        member = study.arm[:, None] == np.arange(len(study.arms))
        # Weights that average exactly 1 in each arm steady the result where overlap is thin.
        inverse = member / propensity
        inverse /= np.average(inverse, axis=0, weights=study.weight)
        inverses = np.array(np.broadcast_arrays(inverse[:, :1], inverse[:, 1:]))
        outcomes = expected + inverses * (y - expected)
        chance = propensity[:, 1:] / (propensity[:, :1] + propensity[:, 1:])
        surprise = member[:, 1:] - chance
        residual = y - (1 - chance) * expected[0] - chance * expected[1]
        compared = member[:, :1] | member[:, 1:]
        return Scores(outcomes, residual / surprise, study.weight[:, None] * compared * surprise**2)


def with_switch(on: Array | float, Z: Array) -> Array:
    return np.column_stack([np.broadcast_to(on, len(Z)), Z])
