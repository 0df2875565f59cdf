"""What else each record might match. A pair is weaker if either record has a better partner."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
import pandas as pd

from nearwise._utils.schema import stored
from nearwise._utils.types import Array


@stored("rivals")
@dataclass(frozen=True)
class Rivals:
    """Each record's two highest scores among its candidates, and who gave the highest."""

    best: Annotated[Array, "best: float[records]"]
    second: Annotated[Array, "second: float[records]"]
    who: Annotated[Array, "who: int[records]"]

    @classmethod
    def among(cls, ends: Array, scores: Array, n_records: int, floor: float) -> Self:
        """From the scores of candidate pairs. No rival counts as one that scores ``floor``."""
        scores = scores.astype(np.float32)
        best, second = np.full((2, n_records), floor, np.float32)
        who = np.full(n_records, -1, np.int32)
        sides = (ends[:, 0], ends[:, 1]), (ends[:, 1], ends[:, 0])
        for own, _ in sides:
            np.maximum.at(best, own, scores)
        for own, other in sides:
            wins = scores == best[own]
            who[own[wins]] = other[wins]
        for own, other in sides:
            loses = who[own] != other
            np.maximum.at(second, own[loses], scores[loses])
        return cls(best, second, who)

    def of(self, ends: Array) -> Array:
        """The score of each end's best partner but the other end: (n_pairs, 2)."""
        return np.where(self.who[ends] == ends[:, ::-1], self.second[ends], self.best[ends])

    def after(self, old: Self, rows: Array) -> Self:
        """With the first records' rivals replaced by those of these ``rows`` of an older table."""
        new = slice(len(rows), None)
        return type(self)(
            np.append(old.best[rows], self.best[new]),
            np.append(old.second[rows], self.second[new]),
            np.append(pd.Index(rows).get_indexer(old.who[rows]), self.who[new]),
        )
