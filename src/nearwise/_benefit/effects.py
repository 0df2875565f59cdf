"""From a study to its effects: cross-fitting, the estimate in the metric, and its error."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.special import ndtri

from nearwise._benefit.evidence import Evidence
from nearwise._benefit.gaussian_process import NystroemProcess, fit_process
from nearwise._benefit.held_out import HeldOut
from nearwise._benefit.response import FirstStage
from nearwise._benefit.scores import OutcomeModels, Regressions, Scores
from nearwise._supervision.splits import N_FOLDS
from nearwise._utils.checks import draw_seeds
from nearwise._utils.messages import quietly
from nearwise._utils.parallel import run_threads
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

# Learns a metric from these rows, their first estimates and which of those vary. Returns every
# row's point, and the part of its effects that kriging need not supply.
Learn = Callable[[Array, FirstStage, Array, Rng], tuple[Array, Array]]


class CrossFit(NamedTuple):
    """Every row's figures from the models that did not see its fold."""

    expected: Array  # (2, n, n_treatments) outcomes under the control and the treatment
    scores: Scores
    estimates: Array  # (n, n_treatments)
    first_stages: list[FirstStage]  # one for each fold left out

    def held_out(self, treatment: int, models: Regressions) -> HeldOut:
        expected, outcome = self.expected[:, :, treatment], models.outcome
        return HeldOut(
            models.cohort.study,
            models.cohort.folds,
            models.unit * self.estimates[:, treatment],
            models.origin + models.unit * expected,
            self.scores.inverses[:, :, treatment],
            models.unit * (models.y - expected),
            models.unit * self.scores.effects[:, treatment],
            self.scores.precision[:, treatment],
            outcome.bounds,
            (outcome.stretch[0], outcome.stretch[treatment + 1]),
        )


def cross_fit(models: Regressions, learn: Learn, rng: Rng) -> CrossFit:
    """Score every patient, then repeat the whole estimate without each fold."""
    Z, folds, n_jobs = models.cohort.Z, models.cohort.folds, models.cohort.n_jobs
    seeds, shape = draw_seeds(rng, N_FOLDS), (len(Z), len(models.cohort.study.arms) - 1)
    expected, estimates = np.empty((2, *shape)), np.empty(shape)

    def model_outcomes(fold: int) -> OutcomeModels:
        fitted = models.outcomes(folds != fold)
        expected[:, folds == fold] = fitted(Z[folds == fold])
        return fitted

    outcomes = run_threads(model_outcomes, range(N_FOLDS), n_jobs)
    expected = models.steadied(expected)
    scores = models.scores(expected)
    effects = run_threads(
        lambda fold: models.effects(folds != fold, scores), range(N_FOLDS), n_jobs
    )
    first_stages = [FirstStage(*parts) for parts in zip(outcomes, effects, strict=True)]
    for fold, (first_stage, seed) in enumerate(zip(first_stages, seeds, strict=True)):
        held, own = folds == fold, np.random.default_rng(seed)
        with quietly():
            points, start = learn(~held, first_stage, np.ones(shape[1], dtype=bool), own)
        for t, process in enumerate(krige(models, ~held, scores, points, start, own)):
            estimates[held, t] = start[held, t] + process(points[held])[0]
    return CrossFit(expected, scores, estimates, first_stages)


def krige(
    models: Regressions, rows: Array, scores: Scores, points: Array, start: Array, rng: Rng
) -> list[NystroemProcess]:
    """For each treatment, what the scores of near patients add to ``start``."""
    return [
        fit_process(points[own], left, weight, rng, repeats)
        for own, left, weight, repeats in models.scored(
            rows, scores.effects - start, scores.precision
        )
    ]


@stored("effects")
@dataclass(frozen=True)
class Effects:
    """Estimates of new patients' effects, in the outcome's units."""

    # Only under the default metric: another supplies the whole estimate
    first_stage: Annotated[FirstStage | None, "first_stage"]
    processes: Annotated[list[NystroemProcess], "processes"]
    fold_stages: Annotated[list[FirstStage], "fold_stages"]
    unit: Annotated[float, "unit"]
    most: Annotated[float, "most"]  # that an effect can be, either way
    # No estimate is taken as surer than the mean of this share of the study.
    neighborhood: Annotated[float, "neighborhood"] = 0.25

    def values(self, Z: Array, points: Array, evidence: list[Evidence]) -> Array:
        """(n_rows, n_treatments)."""
        return self._tested(self._kriged(Z, points)[0], evidence)

    def interval(self, Z: Array, points: Array, evidence: list[Evidence], coverage: float) -> Array:
        """(n_rows, n_treatments, 2).

        The variance adds up the kriging's, the first estimates' jackknife over the folds, the
        noise in a neighbourhood's mean score, and any pattern that the test set aside.
        """
        kriged, variance = self._kriged(Z, points)
        values = self._tested(kriged, evidence)
        repeats = np.array([first_stage(Z)[0] for first_stage in self.fold_stages])
        variance += (len(repeats) - 1) * self.unit**2 * repeats.var(axis=0)
        variance += (kriged - values) ** 2
        z = ndtri((1 + coverage) / 2)
        noise = [
            [z * e.average.error / np.sqrt(self.neighborhood)] * 2
            if e.average.noise is None
            else e.average.noise.of_share(self.neighborhood).margins((1 - coverage) / 2)
            for e in evidence
        ]
        margins = np.sqrt(z**2 * variance[:, :, None] + np.square(noise))
        return np.asarray(np.clip(values[:, :, None] + [-1, 1] * margins, -self.most, self.most))

    def _tested(self, kriged: Array, evidence: list[Evidence]) -> Array:
        """An effect that is not known to vary is its average for all."""
        varies, average = zip(*((e.varies, e.average.value) for e in evidence), strict=True)
        return np.clip(np.where(varies, kriged, average), -self.most, self.most)

    def _kriged(self, Z: Array, points: Array) -> tuple[Array, Array]:
        values, variances = np.transpose([process(points) for process in self.processes], (1, 2, 0))
        start = 0.0 if self.first_stage is None else self.first_stage(Z)[0]
        return self.unit * (start + values), self.unit**2 * variances
