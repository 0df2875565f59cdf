"""Format 2's parts for times to an event."""

from collections.abc import Callable

import numpy as np

from nearwise._io.model_tree import Part
from nearwise._io.upgrades.format_2.predictors import predictor_fields


def _durations(part: Part) -> Part:
    """There was one cause, and everyone was followed from the start."""
    event = part.fields.pop("event")
    part.fields |= {
        "cause": event.astype(np.int64),
        "entry": np.zeros(len(event)),
        "statuses": Part("statuses", {"causes": [1], "censored": [0]}),
        "has_entry": False,
    }
    return part


def _estimator(part: Part) -> Part:
    part.fields |= predictor_fields(part) | {"rivals": [], "ensemble": None}
    return part


UPGRADES: dict[str, Callable[[Part], Part]] = {
    "durations-target": _durations,
    "MetricSurvival": _estimator,
}
