"""What each threshold on a rare class's probability would find, and at what cost."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import ROUND_DOWN, Context
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.parsing.text import spell
from nearwise._evaluation.held_out import RARE, HeldOutScores
from nearwise._evaluation.scorer import LEARNED, score_frame
from nearwise._math.forecasts import Forecast
from nearwise._math.measures import Score, mean
from nearwise._supervision.targets import Classes
from nearwise._utils.types import Array

_RECALLS = (0.25, 0.5, 0.75, 0.9)
_CURVE = tuple(step / 10 for step in range(1, 11))
_ROUNDING = Context(prec=2, rounding=ROUND_DOWN)  # so that a threshold keeps the row that gave it


class Threshold(NamedTuple):
    """Of flagging the rows whose probability is at least ``value``."""

    value: float
    flagged: Score  # the share of all rows
    recall: Score
    precision: Score


class Event(NamedTuple):
    """The rarer of two classes, among the held-out rows."""

    name: str
    at: int  # its position among the classes
    share: float
    forecast: Forecast
    draws: Array

    def rates(self, flagged: Array) -> list[Score]:
        """The share of the rows that this mask flags, its recall and its precision."""
        happened, weight = self.forecast.happened, self.forecast.weight
        parts = (flagged, weight), (flagged, weight * happened), (happened, weight * flagged)
        return [mean(*part).score(self.draws) for part in parts]


def event_of(held_out: HeldOutScores) -> Event | None:
    """None unless there are two classes, and both were tested."""
    own = held_out.own
    if not isinstance(own.target, Classes) or own.target.n_outputs != 2:
        return None
    rare = own.target.rarer(own.weight)
    forecast, share = replace(own, event=rare).forecasts[""], own.target.mean(own.weight)[rare]
    return Event(spell(own.names[rare]), rare, share, forecast, own.draws) if share else None


def thresholds(event: Event, recalls: Sequence[float] = _RECALLS) -> list[Threshold]:
    """One half, and round thresholds that find about these shares of the events. Highest first."""
    risk, happened = event.forecast.risk, event.forecast.happened
    own, weight = risk[happened], event.forecast.weight[happened]
    found = np.quantile(own, 1 - np.array(recalls), weights=weight, method="inverted_cdf")
    values = {0.5, *(float(_ROUNDING.create_decimal(str(value))) for value in found)}
    reached = [value for value in sorted(values, reverse=True) if value <= risk.max()]
    return [Threshold(value, *event.rates(risk >= value)) for value in reached]


def score_table(held_out: HeldOutScores) -> pd.DataFrame:
    """Every score and then, for a rare event, points of its precision-recall curve."""
    scores, event = dict(held_out.scores), event_of(held_out)
    if event is not None and event.share < RARE:
        for value, *rates in thresholds(event, _CURVE):
            for name, score in zip(("rows flagged", "recall", "precision"), rates, strict=True):
                scores[f"{name} at {event.name}={value:g}"] = {LEARNED: score}
    return score_frame(scores)
