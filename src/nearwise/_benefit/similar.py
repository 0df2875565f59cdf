"""The patients of each arm who are most like a row, and what became of them."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from nearwise._benefit.endpoints import Endpoint
from nearwise._benefit.outcomes import mean_outcome
from nearwise._benefit.wording import survived
from nearwise._cases import cohort, wording
from nearwise._cases.similar import Found
from nearwise._math.survival import aalen_johansen
from nearwise._supervision.targets.base import Target
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("arms-target")
@dataclass(frozen=True, eq=False)
class ArmOutcomes(Target):
    """Each patient's arm and outcomes. ``known`` has a column of ``Outcome.seen`` for each."""

    per_row = ("known", "times", "arm")

    times: Annotated[Array, "times: float[rows, _]"]  # NaN for an outcome that is not censored
    arm: Annotated[Array, "arm: int[rows]"]
    arms: Annotated[list[Any], "arms"]
    names: Annotated[list[str], "names"]

    def columns(self, rows: Array) -> dict[str, Array]:
        columns = {"arm": np.asarray(pd.Index(self.arms))[self.arm[rows]]}
        for name, seen, times in zip(self.names, self.known.T, self.times.T, strict=True):
            ending = f"_{name}" * (len(self.names) > 1)
            columns[f"outcome{ending}"] = seen[rows]
            columns |= {} if np.isnan(times).all() else {f"time{ending}": times[rows]}
        return columns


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
    """

    def __init__(self, found: Found) -> None:
        """``found`` has as many places for each arm, one arm after another."""
        self.found, target = found, found.store.target
        assert isinstance(target, ArmOutcomes)
        self._target, self.arms = target, target.arms
        shape = len(found.cases), len(target.arms), -1
        self._cases, self.distances = found.cases.reshape(shape), found.distances.reshape(shape)
        self.positions = np.append(found.store.positions, -1)[self._cases]
        pad = np.where(self._cases < 0, np.nan, 0)[..., None]
        self._seen, self._times = target.known[self._cases] + pad, target.times[self._cases] + pad
        self.outcomes = self._seen if len(target.names) > 1 else self._seen[..., 0]

    def to_frame(self) -> pd.DataFrame:
        """A line for each row and patient.

        Returns
        -------
        DataFrame
            The columns row, arm, rank, position, distance, outcome and, if it is censored, time.
            With several outcomes the last two repeat, ending in _NAME.
        """
        row, _, rank = at = np.nonzero(self._cases >= 0)
        own = self._target.columns(self._cases[at])
        lines = {"row": row, "arm": own["arm"], "rank": rank + 1, "position": self.positions[at]}
        return pd.DataFrame(lines | {"distance": self.distances[at]} | own)

    def mean_outcomes(self) -> dict[str, Array]:
        """How each row's patients fared.

        Returns
        -------
        dict of str to array of shape (n_rows, n_arms)
            Each outcome's mean or, if it is censored, Kaplan-Meier's survival to the horizon.
        """
        means = (mean_outcome(*self._of(at), 1.0) for at in range(len(self._target.names)))
        shaped = (own.reshape(-1, len(self.arms)) for own in means)
        return dict(zip(self._target.names, shaped, strict=True))

    def names(self, arm: int, names: Array) -> list[str]:
        """Each row's patients in this arm by these names of the training rows, joined by "; "."""
        return ["; ".join(map(str, names[row[row >= 0]])) for row in self.positions[:, arm]]

    def summary(
        self, endpoints: list[Endpoint], expected: list[Array], level: float
    ) -> pd.DataFrame:
        """``Cohort.summary``, beside each outcome's ``expected`` values: (n_rows, n_arms)."""
        frames = []
        for at, (own, predicted) in enumerate(zip(endpoints, expected, strict=True)):
            (seen, time), horizon = self._of(at), own.protocol.horizon
            counts = ~np.isnan(seen if horizon is None else time)
            if horizon is None:
                sum_up = cohort.shares if own.bounds == (0, 1) else cohort.means
                figures = sum_up(np.nan_to_num(seen)[..., None], counts, level)
            else:
                cause = (seen == 0) + 2 * ((seen == 1) & (time < horizon))
                time = np.nan_to_num(time)
                risks = aalen_johansen(time, cause, np.r_[horizon], counts, coverage=level)
                ends = np.where(counts.any(axis=1, keepdims=True), 1 - np.array(risks[:3]), np.nan)
                figures = dict(zip(("observed", "upper", "lower"), ends, strict=True))
                figures["horizon"] = np.full(predicted.shape, horizon)
            figures = {name: one.reshape(predicted.shape) for name, one in figures.items()}
            figures["n_cases"] = counts.sum(axis=1).reshape(predicted.shape)
            frame = cohort.summary_frame(self.found, [own.name], figures, predicted)
            frame.insert(2, "arm", pd.Index(self.arms * len(predicted)))
            frames.append(frame.set_axis(frame.index // len(self.arms)))
        return pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)

    def _of(self, outcome: int) -> tuple[Array, Array]:
        """What was seen and when: (n_rows × n_arms, n_cases) each."""
        shape = -1, self._cases.shape[2]
        return self._seen[..., outcome].reshape(shape), self._times[..., outcome].reshape(shape)


def sentences(endpoints: list[Endpoint], n_rows: int, summary: pd.DataFrame) -> list[str]:
    """Each row's lines of ``summary`` in words."""

    def sentence(line: Any) -> str:
        own = next(own for own in endpoints if own.name == line.outcome)
        start = f"{wording.opening(line, 'patients', n_rows == 1)} in the arm {str(line.arm)!r}"
        if own.bounds != (0, 1):
            return wording.mean_sentence(line, start, own.name)
        verb = wording.had(own.protocol.event or 1, own.name)
        if own.protocol.horizon is not None:
            verb = f"reached {survived(own.protocol)}"
        return wording.share_sentence(line, start, verb)

    return [" ".join(map(sentence, lines)) for lines in wording.by_query(summary, n_rows)]
