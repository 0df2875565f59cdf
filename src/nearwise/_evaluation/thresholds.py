"""What each threshold on a rare class's probability would find, and at what cost."""

from typing import NamedTuple

import numpy as np

from nearwise._evaluation.held_out import LEARNED, HeldOutScores
from nearwise._math.measures import Score, mean
from nearwise._supervision.targets import Classes
from nearwise._utils.types import Array

RARE = 0.2  # below this share, accuracy mostly measures the common class
_RECALLS = (0.25, 0.5, 0.75, 0.9)


class Event(NamedTuple):
    """The rarer of two classes, among the held-out rows."""

    name: str
    share: float
    happened: Array
    probability: Array
    weight: Array
    groups: Array


class Threshold(NamedTuple):
    """Of flagging the rows whose probability is at least ``value``."""

    value: float
    flagged: float  # the share of all rows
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
    happened, groups = target.known == rare, trial.groups[trial.rows]
    return Event(str(target.classes[rare]), share, happened, probabilities[:, rare], weight, groups)


def thresholds(event: Event) -> list[Threshold]:
    """One half, and round thresholds that find about a quarter, a half and more of the events."""
    own = event.probability[event.happened]
    found = np.quantile(
        own, 1 - np.array(_RECALLS), weights=event.weight[event.happened], method="inverted_cdf"
    )
    lines = []
    for value in sorted({0.5, *(float(f"{value:.2g}") for value in found)}, reverse=True):
        if (flagged := event.probability >= value).any():
            recall = mean(flagged, event.weight * event.happened).score(event.groups)
            precision = mean(event.happened, event.weight * flagged).score(event.groups)
            lines.append(Threshold(value, mean(flagged, event.weight).value, recall, precision))
    return lines
