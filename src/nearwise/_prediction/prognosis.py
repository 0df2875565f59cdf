"""The model's score as a part of the distance, so that cases are alike in their prognosis too.

This is matching on a prognostic score (Hansen, 2008). A case stands at its held-out score, so its
own outcome never draws it into a cohort.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from scipy.special import softmax

from nearwise._ensemble.kriging import main_axes
from nearwise._prediction.probes import Probes
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_MOST_AXES = 16
_STRETCHES = np.array([0, 0.25, 0.5, 1, 1.5, 2, 3])  # the score's spread, over the metric's
_VOTE_STRETCH = 20.0  # a vote is the answer itself, and needs cases of much the same score
_COHORT = 50
# Of a unit of stretch, in the share of cohorts that bias makes disagree. Stretch leaves cases less
# alike in their columns, and lets the score's own noise choose among them.
_COST = 0.055
_LEAST_EVIDENCE = 4.0  # standard errors by which held-out scores must follow the outcomes


@stored("prognosis")
@dataclass(frozen=True, eq=False)
class Prognosis:
    """From a row's scores to its last coordinates."""

    centre: Annotated[Array, "centre: float[scores]"]
    axes: Annotated[Array, "axes: float[scores, _]"]

    @classmethod
    def fit(cls, probes: Probes, scores: Array, *, votes: bool) -> Self:
        """The least stretch at which the cases near a row have, on average, the row's own score."""
        thinned = len(probes.cases) / len(scores)
        scores, loss = scores[probes.cases], probes.loss
        centre, axes = scores.mean(axis=0), main_axes(scores, _MOST_AXES)
        placed, root = (scores - centre) @ axes, np.sqrt(loss.weight)[:, None]
        unit = np.sqrt(probes.points.var(axis=0).sum() / (placed.var(axis=0).sum() + 1e-300))
        codes = loss.codes - np.average(loss.codes, axis=0, weights=loss.weight)
        expected = placed @ np.linalg.lstsq(placed * root, codes * root, rcond=1e-4)[0]
        signal, noise = (
            np.square(own * root).sum(axis=1).mean() for own in (expected, codes - expected)
        )
        # Scores that say nothing of the outcomes would only shuffle the cases.
        evidence = signal * len(codes) / (noise * placed.shape[1] + 1e-12)
        unit *= min(1.0, evidence / _LEAST_EVIDENCE**2)
        if votes:
            return cls(centre, axes * unit * _VOTE_STRETCH)
        costs = _COST * _STRETCHES
        for at, found in enumerate(probes.nearest(_COHORT, placed * unit, _STRETCHES)):
            biases = np.square(expected[found].mean(axis=1) - expected[: len(found)]).sum(axis=1)
            costs[at] += 1 - np.exp(-biases * found.shape[1] / (10 * noise + 1e-12)).mean()
        stretch = softmax(-costs / 0.005) @ _STRETCHES  # a soft minimum
        return cls(centre, axes * unit * stretch * thinned**0.3)  # all the cases lie denser

    def beside(self, points: Array, scores: Array) -> Array:
        """The metric's points, followed by the scores' coordinates."""
        return np.hstack([points, (scores - self.centre) @ self.axes], dtype=points.dtype)
