"""First estimates of the effects, and the default metric, which is made of them."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._benefit.cohort import with_switch
from nearwise._benefit.scores import OutcomeModels, Scaler
from nearwise._benefit.terms import Terms
from nearwise._math.linalg import reciprocal
from nearwise._metrics.maps import Map
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

MAX_METRIC_COLUMNS = 32
# The spread of the metric's other parts, where the effects have a spread of 1.
_PROGNOSIS, _COLUMNS = 0.4, 0.8


@stored("first-stage")
@dataclass(frozen=True)
class FirstStage:
    """The mean of two sparse estimates of each effect, whose errors differ.

    One is the difference of the modelled outcomes, and shares what the arms have in common. The
    other is fitted to the effect itself, and withstands a wrong model of the outcome.
    """

    outcomes: Annotated[OutcomeModels, "outcomes"]
    effects: Annotated[list[Terms], "effects"]

    def __call__(self, Z: Array) -> tuple[Array, Array]:
        """The effects, (n_rows, n_treatments), and the outcome under the control, (n_rows,)."""
        control, treated = self.outcomes(Z)
        direct = np.column_stack([model(Z) for model in self.effects])
        return (treated - control + direct) / 2, control.mean(axis=1)

    def dependence(self, Z: Array) -> Array:
        """How much of each effect's variance each column carries: (n_treatments, n_columns)."""
        slope = 0.2 if self.outcomes.binary else 1.0  # of a typical chance against its log odds
        switched = with_switch(1.0, Z)
        # The switch's line runs from -1/2 to 1/2, so its products are counted at about half.
        modelled = [4 * model.dependence(switched, times=0)[1:] for model in self.outcomes.models]
        return np.array([m.dependence(Z) for m in self.effects]) + slope**2 * np.array(modelled)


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
        effects, prognosis = first_stage(Z)
        if varies.any():
            matter = first_stage.dependence(Z)[varies].sum(axis=0)
        else:
            switched = with_switch(0.0, Z)
            matter = sum(model.dependence(switched)[1:] for model in first_stage.outcomes.models)
        # Every column counts a little, so that patients who tie on the rest are still told apart.
        matter = matter / (matter.sum() or 1.0) + 0.02 / len(matter)
        columns = np.sort(np.argsort(-matter, kind="stable")[:MAX_METRIC_COLUMNS])
        spreads = np.array([np.sqrt(effects.var(axis=0) @ varies), prognosis.std()])
        of_effects, of_prognosis = reciprocal(np.where(spreads > 1e-9, spreads, 0.0))
        scale = [
            *of_effects * varies,
            _PROGNOSIS * of_prognosis,
            *_COLUMNS * matter[columns] ** 0.5,
        ]
        centre = np.column_stack([effects, prognosis, Z[:, columns]]).mean(axis=0)
        return cls(scaler, first_stage, columns, centre, np.array(scale))

    def transform(self, encoded: Matrix) -> Array:
        """(n_rows, n_outputs): each treatment's effect, the prognosis, then the columns."""
        Z = self.scaler(encoded)
        return self.place(Z, *self.first_stage(Z))

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        return self.transform(encoded)

    def place(self, Z: Array, effects: Array, prognosis: Array) -> Array:
        points = np.column_stack([effects, prognosis, Z[:, self.columns]])
        return np.asarray((points - self.centre) * self.scale)


@stored("outcome-metrics")
@dataclass(frozen=True)
class JoinedMetric(Map):
    """Patients are near if they are so under the metric of every outcome."""

    maps: Annotated[list[Map], "maps"]

    def embed(self, encoded: Matrix, n_jobs: int | None = None) -> Array:
        return np.hstack([own.embed(encoded, n_jobs) for own in self.maps])
