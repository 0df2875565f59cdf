"""The treated and untreated patients behind each estimate."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
import pandas as pd

from nearwise._math.survival import kaplan_meier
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
        Padded with inf and NaN. With several outcomes, ``outcomes`` has a last axis for them. A
        censored one is 1 for no event by the horizon, 0 for an event, and NaN if lost before it.
    outcome_names : list of str
    times : dict of str to array of shape (n_rows, n_arms, n_cases)
        For each censored outcome, when the patient had the event or was last seen.
    """

    arms: list[Any]
    positions: Array
    distances: Array
    outcomes: Array
    outcome_names: list[str] = field(default_factory=lambda: ["outcome"])
    times: dict[str, Array] = field(default_factory=dict)

    def to_frame(self) -> pd.DataFrame:
        """A line for each row and patient.

        Returns
        -------
        DataFrame
            The columns row, arm, rank, position, distance, outcome and, if it is censored, time.
            With several outcomes the last two repeat, ending in _NAME.
        """
        row, arm, rank = found = np.nonzero(self.positions >= 0)
        frame = pd.DataFrame({"row": row, "arm": pd.Index(self.arms)[arm], "rank": rank + 1})
        frame = frame.assign(position=self.positions[found], distance=self.distances[found])
        for name, values in self._by_name().items():
            ending = f"_{name}" * (len(self.outcome_names) > 1)
            frame[f"outcome{ending}"] = values[found]
            if name in self.times:
                frame[f"time{ending}"] = self.times[name][found]
        return frame

    def mean_outcomes(self) -> dict[str, Array]:
        """How each row's patients fared.

        Returns
        -------
        dict of str to array of shape (n_rows, n_arms)
            Each outcome's mean or, if it is censored, Kaplan-Meier's survival to the horizon.
        """
        means = {}
        for name, values in self._by_name().items():
            n_known = (~np.isnan(values)).sum(axis=2)
            mean = np.nansum(values, axis=2) / np.maximum(n_known, 1)
            if name in self.times:
                time, seen = (a.reshape(mean.size, -1) for a in (self.times[name], values))
                curves = kaplan_meier(np.nan_to_num(time), seen == 0, ~np.isnan(time))
                mean = curves.survival[:, -1].reshape(mean.shape)
            means[name] = np.where(n_known > 0, mean, np.nan)
        return means

    def _by_name(self) -> dict[str, Array]:
        values = self.outcomes.reshape(*self.positions.shape, len(self.outcome_names))
        return dict(zip(self.outcome_names, np.moveaxis(values, -1, 0), strict=True))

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
    y: Annotated[Array, "y: float[n, outcomes]"]
    times: Annotated[Array, "times: float[n, outcomes]"]  # NaN for an outcome that is not censored
    groups: Annotated[Array, "groups: int[n]"]
    n_table_rows: Annotated[int, "n_table_rows"]

    def nearest(
        self,
        queries: Array,
        arms: list[Any],
        names: list[str],
        count: int,
        training: bool,
        n_jobs: int | None,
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
        y, times = (
            np.pad(part, ((0, 1), (0, 0)), constant_values=np.nan) for part in (self.y, self.times)
        )
        timed = np.flatnonzero(~np.isnan(times).all(axis=0))
        return SimilarPatients(
            arms,
            np.append(self.rows, -1)[found],
            distances,
            y[found] if len(names) > 1 else y[found, 0],
            names,
            {names[at]: times[found, at] for at in timed},
        )
