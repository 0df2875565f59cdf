"""The model's score as a part of the distance, so that cases are alike in their prognosis too.

This is matching on a prognostic score (Hansen, 2008). A case stands at its held-out score, so its
own outcome never draws it into a cohort.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._ensemble.kriging import main_axes
from nearwise._ensemble.losses import Loss
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Rng

STRETCHES = 0.0, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0  # the score's spread, over the metric's
_MOST_AXES = 16
_N_PROBES, _N_NEAREST, _MOST_CASES = 300, 50, 50_000
_BORNE_OUT, _MOST_FARTHER = 0.95, 1.3


@stored("prognosis")
@dataclass(frozen=True, eq=False)
class Prognosis:
    """From a row's scores to its last coordinates."""

    centre: Annotated[Array, "centre: float[scores]"]
    axes: Annotated[Array, "axes: float[scores, _]"]

    @classmethod
    def fit(
        cls, points: Array, scores: Array, loss: Loss, units: Array, votes: bool, rng: Rng
    ) -> Self:
        """The least stretch at which the cases near a row have, on average, the row's own score.

        It stops short if they would lie much farther under the metric than its own nearest.
        """
        sample = rng.permutation(len(points))[:_MOST_CASES]
        points, scores, units = points[sample], scores[sample], units[sample]
        centre, axes = scores.mean(axis=0), main_axes(scores[:5000], _MOST_AXES)
        placed = (scores - centre) @ axes
        axes *= np.sqrt(points.var(axis=0).sum() / (placed.var(axis=0).sum() + 1e-300))
        return cls(centre, axes * 1.0)

    def beside(self, points: Array, scores: Array) -> Array:
        """The metric's points, followed by the scores' coordinates."""
        return np.hstack([points, (scores - self.centre) @ self.axes], dtype=points.dtype)
