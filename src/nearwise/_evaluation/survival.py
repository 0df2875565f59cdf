"""Folds on which predictions of censored times are scored."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from nearwise._evaluation.scorer import N_TIMES
from nearwise._evaluation.trial import ENOUGH_EVENTS, ENOUGH_ROWS, CannotScore, Trial
from nearwise._math.survival import aalen_johansen
from nearwise._supervision.targets import Durations
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.types import Array, Matrix, Rng, Table

KAPLAN_MEIER = "Kaplan-Meier"  # or Aalen-Johansen's curve, where causes compete


@dataclass(frozen=True)
class SurvivalTrial(Trial):
    """Its ``names`` are the times over which the Brier score is integrated."""

    @classmethod
    def read(cls, X: Table, y: Any, classifies: bool = False, **told: Any) -> Self:
        target = Durations.read(y, X.shape[0])
        first, last = np.nanquantile(target.time, [0.1, 0.9])
        times = np.linspace(first, last, N_TIMES)
        return replace(super().read(X, target, False, **told), names=times, horizon=target.horizon)

    @property
    def durations(self) -> Durations:
        return cast(Durations, self.target)

    def surveyed(self, encoded: Matrix) -> Self:
        return replace(self, supervision=self.supervision.of_durations(self.durations, encoded))

    def split(self, rng: Rng, *, every_fold: bool = False, among: Array | None = None) -> Self:
        """Events, not rows, make a score steady."""
        every_fold = every_fold or self.durations.event.sum() < ENOUGH_ROWS
        trial = super().split(rng, every_fold=every_fold, among=among)
        if not self.durations.event[trial.rows].any():
            raise CannotScore("too few of the held-out rows had the event.")
        return trial

    def has_few_events(self, rows: Array) -> bool:
        return bool(self.durations.event[rows].sum() < ENOUGH_EVENTS)

    def _target_of(self, rows: Array, model: Any) -> Any:
        return self.durations.take(rows).with_residuals()

    def _guess(self, rows: Array, count: int) -> Predictions:
        seen, times = self.durations.take(rows), np.append(self.names, self.horizon)
        risks = aalen_johansen(seen.time, seen.cause, times, self.weight[rows], seen.entry).risk
        return Predictions(
            np.tile([0, risks[-1], 0], (count, 1)), np.tile(1 - risks[:-1], (count, 1))
        )
