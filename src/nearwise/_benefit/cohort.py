"""What all the outcomes of a study share: its columns, folds and chances of treatment."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearwise._benefit.shapes import make_shapes
from nearwise._benefit.study import Study
from nearwise._benefit.terms import Terms, fit_terms
from nearwise._supervision.splits import N_FOLDS
from nearwise._utils.parallel import run_threads, thread_count
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

MAX_LEARNING_ROWS = 30_000
_MOST_SHAPE_VALUES = 40_000_000
_THREADED_ROWS = 4000  # smaller fits are mostly Python, where threads only get in the way


@stored("propensity-models")
@dataclass(frozen=True)
class PropensityModels:
    """The chance of being in each arm."""

    models: Annotated[list[Terms], "models"]  # each treatment's log odds against the control

    def __call__(self, Z: Array) -> Array:
        """(n_rows, n_arms)."""
        odds = np.exp(np.clip([np.zeros(len(Z)), *(model(Z) for model in self.models)], -30, 30))
        return np.asarray(odds / odds.sum(axis=0)).T


class Cohort:
    """A study's patients, who must be in random order, with their standardised columns Z."""

    def __init__(self, Z: Array, study: Study, rng: Rng, n_jobs: int | None) -> None:
        self.Z, self.study, self.folds = Z, study, study.folds(rng)
        self.everyone = np.ones(len(Z), dtype=bool)
        self.n_jobs = min(thread_count(n_jobs), len(Z) // _THREADED_ROWS + 1)
        self.most_rows = min(MAX_LEARNING_ROWS, _MOST_SHAPE_VALUES // (5 * Z.shape[1]))
        # Knots come from the columns alone, so sharing them between folds leaks no outcome.
        survey = Z[:5000]
        self.shapes = make_shapes(survey)
        self.switched_shapes = make_shapes(with_switch(np.arange(len(survey)) % 2, survey))
        known = study.propensity
        self.propensity = self._held_out_propensity() if known is None else known

    def sample(self, rows: Array) -> Array:
        """Positions of the rows in a mask: a random sample, if they are too many."""
        return np.flatnonzero(rows)[: self.most_rows]

    def samples(self, rows: Array) -> list[Array]:
        """A ``sample`` for each treatment, from its arm and the control's."""
        arm = self.study.arm
        return [self.sample(rows & np.isin(arm, (0, t))) for t in range(1, len(self.study.arms))]

    def propensities(self, rows: Array) -> PropensityModels:
        models = []
        for own in self.samples(rows):
            given, weight = 1.0 * (self.study.arm[own] > 0), self.study.learning_weight[own]
            # Where a whole group gets one treatment, its rows are one toss of the coin, not many.
            repeats = self.study.design_effect(own, given - given.mean())
            data = self.Z[own], given, weight
            models.append(fit_terms(*self.shapes, *data, binary=True, design_effect=repeats))
        return PropensityModels(models)

    def _held_out_propensity(self) -> Array:
        propensity = np.empty((len(self.Z), len(self.study.arms)))

        def fill(fold: int) -> None:
            held = self.folds == fold
            propensity[held] = self.propensities(~held)(self.Z[held])

        run_threads(fill, range(N_FOLDS), self.n_jobs)
        return propensity


def with_switch(on: Array | float, Z: Array) -> Array:
    return np.column_stack([np.broadcast_to(on, len(Z)), Z])
