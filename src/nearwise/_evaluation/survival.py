"""Folds on which predictions of censored times are scored."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from sklearn.base import clone

from nearwise._evaluation.trial import CannotScore, Trial, joined, take_rows
from nearwise._math.survival import kaplan_meier
from nearwise._supervision.splits import Split
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Durations
from nearwise._supervision.targets.base import Predictions
from nearwise._utils.messages import quietly
from nearwise._utils.types import Array, Matrix, Rng, Table

KAPLAN_MEIER = "Kaplan-Meier"
_N_TIMES = 41


@dataclass(frozen=True)
class SurvivalTrial(Trial):
    """Answers are risks, and the chances of no event by the times in ``names``."""

    @classmethod
    def read(cls, X: Table, y: Any, classifies: bool = False, **told: Any) -> Self:
        target = Durations.read(y, X.shape[0])
        with quietly():
            supervision = Supervision.read(X.shape[0], target, **told)
        ends = np.quantile(target.time[supervision.labelled()], [0.1, 0.9])
        return cls(X, supervision, target, np.linspace(ends[0], ends[1], _N_TIMES))

    @property
    def durations(self) -> Durations:
        return cast(Durations, self.target)

    @property
    def classifies(self) -> bool:
        return False

    def surveyed(self, encoded: Matrix) -> Self:
        return replace(self, supervision=self.supervision.of_durations(self.durations, encoded))

    def split(self, rng: Rng, *, every_fold: bool = False, among: Array | None = None) -> Self:
        """Events, not rows, make a score steady."""
        trial = super().split(rng, every_fold=every_fold or self.durations.event.sum() < 2000)
        try:
            self.durations.take(trial.rows).check_order()
        except ValueError:
            raise CannotScore("too few of the held-out rows had the event.") from None
        return trial

    def answer(
        self, model: Any, split: Split, *, judged: bool = True, dated: bool = True
    ) -> Predictions:
        given = self.supervision.take(split.train).fit_arguments()
        given = {
            name: own
            for name, own in given.items()
            if judged or name not in ("pairs", "comparisons")
        }
        given["y"], new = self.durations.take(split.train).to_frame(), take_rows(self.X, split.test)
        try:
            with quietly():
                fitted = clone(model).fit(take_rows(self.X, split.train), **given)
                return Predictions(
                    fitted.predict(new)[:, None], fitted.predict_survival(new, self.names)
                )
        except ValueError as error:
            raise CannotScore(f"too little is left once rows are held out. {error}") from error

    def guess(self) -> Predictions:
        """One risk for everyone, and the curve of all the rows that each fold learns from."""
        parts = []
        for train, test in self.splits:
            rows = np.intersect1d(train, self.supervision.labelled())
            seen = self.durations.take(rows)
            curve = kaplan_meier(seen.time, seen.event, self.weight[rows]).at(self.names)
            parts.append(Predictions(np.zeros((len(test), 1)), np.tile(curve, (len(test), 1))))
        return joined(parts)
