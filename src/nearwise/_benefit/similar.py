"""The treated and untreated patients behind each estimate."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from nearwise._search.exact import ExactSearch
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@dataclass(frozen=True)
class SimilarPatients:
    """For each row, the nearest patients of every arm, nearest first.

    Attributes
    ----------
    arms : list
        The control, then the treatments.
    positions : array of shape (n_rows, n_arms, n_cases)
        Rows of the training table. -1 pads an arm that has fewer.
    distances, outcomes : arrays of shape (n_rows, n_arms, n_cases)
        Padded with inf and NaN.
    """

    arms: list[Any]
    positions: Array
    distances: Array
    outcomes: Array

    def to_frame(self) -> pd.DataFrame:
        """A line for each row and patient: row, arm, rank, position, distance, outcome."""
        row, arm, rank = found = np.nonzero(self.positions >= 0)
        frame = pd.DataFrame({"row": row, "arm": pd.Index(self.arms)[arm], "rank": rank + 1})
        return frame.assign(
            position=self.positions[found],
            distance=self.distances[found],
            outcome=self.outcomes[found],
        )

    def names(self, arm: int, names: Array | None) -> list[str]:
        """Each row's patients in this arm, by position or by name, joined by "; "."""
        lists = [row[row >= 0] for row in self.positions[:, arm]]
        return ["; ".join(map(str, row if names is None else names[row])) for row in lists]


@stored("patients")
@dataclass(frozen=True)
class Patients:
    """The training patients, as points of the metric."""

    points: Annotated[Array, "points: matrix[n, _]"]
    rows: Annotated[Array, "rows: int[n]"]  # positions in the training table
    arm: Annotated[Array, "arm: int[n]"]
    y: Annotated[Array, "y: float[n]"]
    groups: Annotated[Array, "groups: int[n]"]
    n_table_rows: Annotated[int, "n_table_rows"]

    def nearest(
        self, queries: Array, arms: list[Any], count: int, training: bool, n_jobs: int | None
    ) -> SimilarPatients:
        """With ``training``, the queries are the training table, and each skips its own group."""
        own = np.full(len(queries), -1)
        if training and len(queries) != self.n_table_rows:
            raise ValueError(
                f"training=True is for the table given to fit, which has {self.n_table_rows} rows, "
                f"but X has {len(queries)}."
            )
        if training:
            own[self.rows] = self.groups
        count = min(count, int(np.bincount(self.arm).max()))
        found = np.empty((len(queries), len(arms), count), dtype=np.intp)
        distances = np.empty(found.shape)
        for arm in range(len(arms)):
            members = np.flatnonzero(self.arm == arm)
            groups = (own, self.groups[members]) if training else None
            search = ExactSearch(self.points[members])
            distances[:, arm], near = search.nearest(queries, count, groups=groups, n_jobs=n_jobs)
            found[:, arm] = np.append(members, -1)[near]
        positions, outcomes = np.append(self.rows, -1), np.append(self.y, np.nan)
        return SimilarPatients(arms, positions[found], distances, outcomes[found])
