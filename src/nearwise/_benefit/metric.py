"""First estimates of the effects, and the default metric, which is made of them."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.special import expit

from nearwise._benefit.design import Scaler, with_arm
from nearwise._benefit.regression import SparseRegression
from nearwise._math.linalg import reciprocal
from nearwise._metrics.maps import Map
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

_MOST_COLUMNS = 32
# The spread of the metric's other parts, where the effects have a spread of 1.
_PROGNOSIS, _COLUMNS = 0.4, 0.8


@stored("first-stage")
@dataclass(frozen=True)
class FirstStage:
    """The mean of two sparse estimates of each treatment's effect, whose errors differ.

    The S-learner models the outcome, and shares what the arms have in common. The R-learner is
    fitted to the effect itself, and withstands a wrong model of the outcome.
    """

    outcomes: Annotated[list[SparseRegression], "outcomes"]  # the first column is the arm
    effects: Annotated[list[SparseRegression], "effects"]
    binary: Annotated[bool, "binary"]

    @classmethod
    def mean_of(cls, stages: list[Self]) -> Self:
        outcomes, effects = (
            [SparseRegression.mean_of(list(own)) for own in zip(*models, strict=True)]
            for models in ([one.outcomes for one in stages], [one.effects for one in stages])
        )
        return cls(outcomes, effects, stages[0].binary)

    def expected(self, Z: Array) -> Array:
        """The outcomes under the control, then under the treatment: (2, n_rows, n_treatments)."""
        sums = np.array([[model(with_arm(on, Z)) for model in self.outcomes] for on in (0, 1)])
        return np.asarray(expit(sums) if self.binary else sums).transpose(0, 2, 1)

    def __call__(self, Z: Array) -> Array:
        """Each effect, then the outcome under the control: (n_rows, n_treatments + 1)."""
        control, treated = self.expected(Z)
        direct = np.column_stack([model(Z) for model in self.effects])
        return np.column_stack([(treated - control + direct) / 2, control.mean(axis=1)])

    def importances(self, Z: Array) -> Array:
        """How much of each effect's variance each column carries: (n_treatments, n_columns)."""
        return np.array([model.importances(Z) for model in self.effects])


@stored("response-metric")
@dataclass(frozen=True)
class ResponseMetric(Map):
    """Patients are near if their effects, their prognoses and the columns that matter agree."""

    scaler: Annotated[Scaler, "scaler"]
    first_stage: Annotated[FirstStage, "first_stage"]
    columns: Annotated[Array, "columns: int[_]"]  # positions of the encoded columns that count
    centre: Annotated[Array, "centre: float[n]"]
    scale: Annotated[Array, "scale: float[n]"]

    @classmethod
    def fit(cls, scaler: Scaler, first_stage: FirstStage, Z: Array, varies: Array) -> Self:
        """An effect that is not known to vary adds nothing to the distance."""
        if varies.any():
            matter = first_stage.importances(Z)[varies].sum(axis=0)
        else:
            matter = sum(model.importances(with_arm(0, Z))[1:] for model in first_stage.outcomes)
        # Every column counts a little, so that patients who tie on the rest are still told apart.
        matter = matter / (matter.sum() or 1.0) + 0.02 / len(matter)
        columns = np.sort(np.argsort(-matter, kind="stable")[:_MOST_COLUMNS])
        points = np.column_stack([first_stage(Z), Z[:, columns]])
        variances = points.var(axis=0)
        spreads = np.sqrt([variances[: len(varies)] @ varies, variances[len(varies)]])
        effect, prognosis = reciprocal(np.where(spreads > 1e-9, spreads, 0.0))
        scale = [*effect * varies, _PROGNOSIS * prognosis, *_COLUMNS * np.sqrt(matter[columns])]
        return cls(scaler, first_stage, columns, points.mean(axis=0), np.array(scale))

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        """(n_rows, n_outputs): each treatment's effect, the prognosis, then the columns."""
        Z = self.scaler(encoded)
        points = np.column_stack([self.first_stage(Z), Z[:, self.columns]])
        return np.asarray((points - self.centre) * self.scale)

    transform = embed


@stored("outcome-metrics")
@dataclass(frozen=True)
class JoinedMetric(Map):
    """Patients are near if they are so under the metric of every outcome."""

    maps: Annotated[list[Map], "maps"]

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        return np.hstack([own.embed(encoded, n_jobs) for own in self.maps])
