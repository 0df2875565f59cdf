"""What each threshold on a rare class's probability would find, and at what cost."""

from collections.abc import Sequence
from decimal import ROUND_DOWN, Context
from typing import NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.parsing.text import spell
from nearwise._evaluation.held_out import COLUMNS, LEARNED, RARE, HeldOutScores
from nearwise._math.measures import Score, mean
from nearwise._supervision.targets import Classes
from nearwise._utils.types import Array

_RECALLS = (0.25, 0.5, 0.75, 0.9)
_CURVE = tuple(step / 10 for step in range(1, 11))
_ROUNDING = Context(prec=2, rounding=ROUND_DOWN)  # so that a threshold keeps the row that gave it


class Event(NamedTuple):
    """The rarer of two classes, among the held-out rows."""

    name: str
    share: float
    happened: Array
    probability: Array
    weight: Array
    draws: Array


class Threshold(NamedTuple):
    """Of flagging the rows whose probability is at least ``value``."""

    value: float
    flagged: Score  # the share of all rows
    recall: Score
    precision: Score


def event_of(held_out: HeldOutScores) -> Event | None:
    """None unless there are two classes, and both were tested."""
    trial, probabilities = held_out.trial, held_out.predictions[LEARNED].probabilities
    target, weight = trial.target.take(trial.rows), trial.weight[trial.rows]
    if not isinstance(target, Classes) or probabilities is None or target.n_outputs != 2:
        return None
    rare = target.rarer(weight)
    if not (share := float(target.mean(weight)[rare])):
        return None
    name, happened = spell(target.classes[rare]), target.known == rare
    return Event(name, share, happened, probabilities[:, rare], weight, trial.draws)


def thresholds(event: Event, recalls: Sequence[float] = _RECALLS) -> list[Threshold]:
    """One half, and round thresholds that find about these shares of the events. Highest first."""
    own, weight = event.probability[event.happened], event.weight[event.happened]
    found = np.quantile(own, 1 - np.array(recalls), weights=weight, method="inverted_cdf")
    values = {0.5, *(float(_ROUNDING.create_decimal(str(value))) for value in found)}

    def share(part: Array, whole: Array) -> Score:
        return mean(part, event.weight * whole).score(event.draws)

    lines, every = [], np.ones_like(event.happened)
    for value in sorted(values, reverse=True):
        if (flagged := event.probability >= value).any():
            rates = share(flagged, event.happened), share(event.happened, flagged)
            lines.append(Threshold(value, share(flagged, every), *rates))
    return lines


def score_table(held_out: HeldOutScores) -> pd.DataFrame:
    """Every score and then, for a rare event, points of its precision-recall curve."""
    scores, event = held_out.to_frame(), event_of(held_out)
    if event is None or event.share >= RARE:
        return scores
    curve = [
        (f"{name} at {event.name}={one.value:g}", LEARNED, *score)
        for one in thresholds(event, _CURVE)
        for name, score in zip(("rows flagged", "recall", "precision"), one[1:], strict=True)
    ]
    return pd.concat([scores, pd.DataFrame(curve, columns=COLUMNS)], ignore_index=True)
