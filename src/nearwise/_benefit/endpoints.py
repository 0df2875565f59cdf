"""What is kept of each outcome, and its estimates for new patients."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from scipy.special import ndtri

from nearwise._benefit.evidence import Evidence
from nearwise._benefit.kriging import NystroemProcess
from nearwise._benefit.metric import FirstStage
from nearwise._benefit.outcomes import Protocol
from nearwise._metrics.maps import Map
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_NEIGHBORHOOD = 0.25  # no estimate is taken as surer than the mean of this share of the study


@stored("endpoint")
@dataclass(frozen=True)
class Endpoint:
    """One outcome. Its models work in units of ``unit``, counted from ``origin``."""

    name: Annotated[str, "name"]
    protocol: Annotated[Protocol, "protocol"]
    evidence: Annotated[list[Evidence], "evidence"]  # one for each treatment
    map: Annotated[Map, "map"]
    # What kriging corrects. Under a user's metric there is none, and kriging gives it all.
    first_stage: Annotated[FirstStage | None, "first_stage"]
    processes: Annotated[list[NystroemProcess], "processes"]
    fold_stages: Annotated[list[FirstStage], "fold_stages"]
    origin: Annotated[float, "origin"]
    unit: Annotated[float, "unit"]

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The two values of a binary outcome."""
        return (self.origin, self.origin + self.unit) if self.fold_stages[0].binary else None

    def kriged(self, Z: Array, points: Array) -> tuple[Array, Array]:
        """The effects whether or not they are shown to vary, and the kriging's variances."""
        values, variances = np.transpose([process(points) for process in self.processes], (1, 2, 0))
        start = 0.0 if self.first_stage is None else self.first_stage(Z)[:, :-1]
        return self.unit * (start + values), self.unit**2 * variances

    def estimate(self, Z: Array, points: Array, coverage: float | None = None) -> Array:
        """The effect and, given a coverage, its interval: (n_rows, n_treatments, 1 or 3).

        The variance adds up the kriging's, the first stage's jackknife over the folds, the noise
        in a neighbourhood's mean score, and any pattern that the test of variation set aside.
        """
        (kriged, variance), most = self.kriged(Z, points), self.evidence[0].average.most
        varies, averages = zip(*((e.varies, e.average.value) for e in self.evidence), strict=True)
        effects = np.where(varies, kriged, averages).clip(-most, most)
        if coverage is None:
            return effects[:, :, None]
        repeats, tail = np.array([own(Z)[:, :-1] for own in self.fold_stages]), (1 - coverage) / 2
        variance += self.unit**2 * (len(repeats) - 1) * repeats.var(axis=0)
        variance += (kriged - effects) ** 2
        noise = [e.average.noise.margins(tail, _NEIGHBORHOOD) for e in self.evidence]
        below, above = np.sqrt(ndtri(tail) ** 2 * variance + np.square(noise).T[:, None])
        return np.dstack([effects, effects - below, effects + above]).clip(-most, most)

    def expected(self, Z: Array, effects: Array) -> Array:
        """The outcome under each arm: that under the control, plus these effects. (n_rows, n_arms).

        One difference in risk cannot suit every risk, so in its place the outcome's model answers.
        """
        both = self.origin + self.unit * np.mean([own.expected(Z) for own in self.fold_stages], 0)
        control, is_own = both[0].mean(axis=1, keepdims=True), [e.varies for e in self.evidence]
        treated = np.where(is_own if self.bounds else True, control + effects, both[1])
        return np.hstack([control, treated]).clip(*self.bounds or (-np.inf, np.inf))


@stored("net-benefit")
@dataclass(frozen=True)
class NetBenefit:
    """The sum of the outcomes' gains, each times its weight."""

    # Of the weighted gains' errors, for each treatment
    correlations: Annotated[Array, "correlations: float[_, n, n]"]
    evidence: Annotated[list[Evidence], "evidence"]

    def estimate(self, parts: list[Array]) -> Array:
        """As ``Endpoint.estimate``, from what that gave for each outcome."""
        factors = np.array(list(self.evidence[0].protocol.factors.values()))
        gains = np.stack(parts, axis=2) * factors[:, None]
        offsets = np.sort(gains[..., 1:] - gains[..., :1], axis=-1)
        margins = np.sqrt(np.einsum("rtis,tij,rtjs->rts", offsets, self.correlations, offsets))
        net = gains[..., :1].sum(axis=2)
        return np.dstack([net, net - margins[..., :1], net + margins[..., 1:]])
