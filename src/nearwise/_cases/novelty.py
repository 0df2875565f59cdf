"""How unlike the cases a row is, and so whether its answer is a guess."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from nearwise._cases.store import CaseStore
from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

FALSE_ALARM_RATE = 0.01
_PROBES = 1000
_MARGIN = 1.25  # past the farthest probe, where there are too few probes for the rate


@stored("novelty")
@dataclass(frozen=True)
class Novelty:
    """How far new rows usually lie from the cases, and each encoded column's range."""

    far_distance: Annotated[float, "far_distance"]  # at the default rate
    ranges: Annotated[Array, "ranges: float[2, _]"]
    distances: Annotated[Array, "distances: float[_]"]  # of the probes, sorted
    far_widths: Annotated[float, "far_widths"] = 1.5  # from the middle of a range

    @classmethod
    def fit(cls, cases: CaseStore, units: Array | None, rng: Rng, n_jobs: int | None) -> Self:
        """By how far some cases, the probes, lie from the nearest that is not of their own unit."""
        points, drawn = cases.index.points, rng.choice(len(cases), min(len(cases), _PROBES), False)
        units = cases.case_groups if units is None else units
        gaps = cases.index.nearest(points[drawn], 1, groups=(units[drawn], units), n_jobs=n_jobs)[0]
        rounding = 1e-5 * float(np.ptp(points[drawn]))
        distances = np.sort(gaps[np.isfinite(gaps)]) + rounding
        return cls(threshold(distances, FALSE_ALARM_RATE), np.empty(0), distances).refitted(cases)

    def refitted(self, cases: CaseStore) -> Self:
        """With this store's ranges. The probes are kept, which errs towards fewer alarms."""
        rows = cases.case_rows()
        return replace(self, ranges=np.vstack([dense(rows.min(axis=0)), dense(rows.max(axis=0))]))

    def strays(self, encoded: Matrix, indicator: Array) -> Array:
        """Whether some number of each row lies far outside its column's range."""
        strays, (low, high) = np.empty(encoded.shape[0], dtype=bool), self.ranges
        for block in row_blocks(encoded, encoded.shape[1]):
            out = np.abs(dense(encoded[block]) - (low + high) / 2) > self.far_widths * (high - low)
            strays[block] = (out & (high > low) & ~indicator).any(axis=1)
        return strays


def threshold(distances: Array, rate: float) -> float:
    """The distance that a share ``rate`` of new rows exceeds, by the conformal rule."""
    if not len(distances):
        return np.inf
    beyond = int(rate * (len(distances) + 1))
    return float(distances[-beyond] if beyond else _MARGIN * distances[-1])
