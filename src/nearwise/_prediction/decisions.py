"""From probabilities to classes: by their costs, or by a threshold."""

from typing import Any

import numpy as np

from nearwise._supervision.targets import Classes, Target
from nearwise._utils.checks import check_number
from nearwise._utils.messages import listing
from nearwise._utils.types import Array


def classes_of(target: Target) -> Array:
    """The classes or, of several labels, the positions of their columns."""
    return target.classes if isinstance(target, Classes) else np.arange(target.n_outputs)


def costs(class_weight: Any, target: Target, prior: Array) -> Array:
    """The cost of missing each class; for labels, as against that of a false alarm."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return (1 if isinstance(target, Classes) else 1 - prior) / np.maximum(prior, 1e-12)
    given = {} if class_weight is None else class_weight
    if not isinstance(given, dict):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {given!r}.")
    classes = classes_of(target).tolist()
    if unknown := [name for name in given if name not in classes]:
        raise ValueError(
            f"class_weight names {listing(unknown)}, but the classes are {listing(classes)}."
        )
    for name, cost in given.items():
        check_number(f"class_weight[{name!r}]", cost)
    return np.array([given.get(name, 1.0) for name in classes], dtype=float)


def decide(model: Any, probabilities: Array, threshold: tuple[int, float] | None = None) -> Array:
    """A classifier's classes. ``threshold`` is a class's position and its least probability."""
    target = model.cases_.outcomes
    risks = probabilities * costs(model.class_weight, target, target.mean(model.cases_.weight))
    if threshold is not None:
        at, least = threshold
        risks[:, at] = np.where(probabilities[:, at] >= least, np.inf, -1)
    if isinstance(target, Classes):
        return np.asarray(target.classes[risks.argmax(axis=1)])
    return np.asarray(risks > 1 - probabilities, target.like.dtype)
