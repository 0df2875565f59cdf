"""A Gaussian process over the log hazard, in Nyström's form, whose cost is linear in the cases."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearwise._math import kriging
from nearwise._math.cox import RiskSets, fit_cox
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

FEW_LANDMARKS = 256
_MOST_CELLS = 2**22  # of the features on which settings are tried
_LENGTHS = (0.7, 1.4, 0.35, 0.18)  # in root mean squared distances
_VARIANCES = (0.01, 0.04, 0.15, 0.5, 1.5, 4.5, 14.0, 45.0)


@stored("landmarks")
@dataclass(frozen=True, eq=False)
class Landmarks:
    """Features whose inner product is Matérn's kernel of order 3/2: exactly so at the landmarks."""

    points: Annotated[Array, "points: float[_, _]"]
    length: Annotated[float, "length"]

    def similarities(self, points: Array) -> Array:
        """(n_points, n_landmarks)."""
        scaled = points.astype(np.float64) / self.length
        return kriging.kernel(scaled, self.points / self.length, nu=1.5)

    @cached_property
    def root(self) -> Array:
        """From similarities to features."""
        gram = self.similarities(self.points)
        gram[np.diag_indices_from(gram)] += 1e-6  # landmarks may coincide
        return np.linalg.inv(np.linalg.cholesky(gram)).T

    def features(self, points: Array) -> Array:
        return np.asarray(self.similarities(points) @ self.root)

    @classmethod
    def of(cls, points: Array, length: float, count: int = FEW_LANDMARKS) -> Self:
        """The first of these points."""
        return cls(points[:count].astype(np.float64), length)


def spread(points: Array) -> float:
    """The root mean squared distance between two of these points, or 1 if they are all one."""
    return float(np.sqrt(2 * points.var(axis=0, dtype=np.float64).sum())) or 1.0


def n_tried(n_cases: int) -> int:
    """How many cases settings are tried on."""
    return min(n_cases, _MOST_CELLS // FEW_LANDMARKS)


def likeliest_kernel(points: Array, sets: RiskSets) -> tuple[float, float]:
    """The length and the variance of greatest evidence. The points are in random order."""
    trials: list[tuple[float, float, float]] = []
    middle = 4
    for turn, length in enumerate(np.multiply(_LENGTHS, spread(points)).tolist()):
        if turn == 3 and max(trials)[1] != trials[-1][1]:  # shorter has stopped helping
            break
        features = Landmarks.of(points, length).features(points)
        at, best = middle, fit_cox(features, sets, _VARIANCES[middle])
        for step in 1, -1:
            while 0 <= at + step < len(_VARIANCES) and step * (at - middle) >= 0:
                tried = fit_cox(features, sets, _VARIANCES[at + step], best.coefficients)
                if tried.evidence <= best.evidence:
                    break
                at, best = at + step, tried
        middle = at if turn == 0 else middle
        trials.append((best.evidence, length, _VARIANCES[at]))
    return max(trials)[1:]
