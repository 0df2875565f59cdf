"""Whether a row is so unlike the cases that its answer is a guess."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._cases.store import CaseStore
from nearwise._utils.blocks import dense, row_blocks
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix, Rng

_FAR_SHARE, _FAR_MARGIN = 0.99, 1.25


@stored("novelty")
@dataclass(frozen=True)
class Novelty:
    """How far training rows lie from each other, and each encoded column's range."""

    far_distance: Annotated[float, "far_distance"]
    ranges: Annotated[Array, "ranges: float[2, _]"]
    far_widths: Annotated[float, "far_widths"] = 1.5  # from the middle of a range

    @classmethod
    def fit(cls, cases: CaseStore, rng: Rng, n_jobs: int | None) -> Self:
        drawn = rng.choice(len(cases), min(len(cases), 500), replace=False)
        points, own = cases.index.points[drawn], cases.row_groups[cases.positions[drawn]]
        gaps = cases.nearest(points, min(3, len(cases)), own, n_jobs)[0]
        # A table of repeated rows has no distance to its nearest case: the third is the yardstick.
        gaps = gaps[:, 0] if np.median(gaps[:, 0]) > 0 else gaps[:, -1]
        gaps = gaps[np.isfinite(gaps)]
        usual = float(np.quantile(gaps, _FAR_SHARE, method="higher")) if len(gaps) else np.inf
        ranges = np.vstack([dense(cases.rows.min(axis=0)), dense(cases.rows.max(axis=0))])
        return cls(_FAR_MARGIN * usual + 1e-5 * float(np.ptp(points)), ranges)

    def is_far(self, distances: Array, encoded: Matrix, indicator: Array) -> Array:
        """``distances`` are those of the rows to their nearest cases."""
        far, (low, high) = distances > self.far_distance, self.ranges
        for block in row_blocks(encoded, encoded.shape[1]):
            strayed = np.abs(dense(encoded[block]) - (low + high) / 2) > self.far_widths * (
                high - low
            )
            far[block] |= (strayed & (high > low) & ~indicator).any(axis=1)
        return far
