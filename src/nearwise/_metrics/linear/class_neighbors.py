"""Each row's nearest rows of its own class and of other classes, never from its own group."""

import numpy as np

from nearwise._search.exact import ExactSearch
from nearwise._utils.types import Array


def class_members(labels: Array) -> list[Array]:
    """The positions of each class's rows."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def has_alike(labels: Array, groups: Array | None) -> Array:
    """Whether each row's class has a row outside that row's group."""
    sizes = np.bincount(labels)[labels]
    if groups is None:
        return sizes > 1
    cells = np.unique(labels * (groups.max() + 1) + groups, return_inverse=True)[1]
    return sizes > np.bincount(cells)[cells]


def nearest_alike(
    Z: Array, labels: Array, groups: Array | None, anchors: Array, k: int
) -> tuple[Array, Array]:
    """Distances and positions, each (n_anchors, k); inf and -1 where a class has too few rows."""
    distances, positions = np.full((len(anchors), k), np.inf), np.full((len(anchors), k), -1)
    members, own = class_members(labels), np.arange(len(Z)) if groups is None else groups
    for places in class_members(labels[anchors]):
        asked = anchors[places]
        if len(rows := members[labels[asked[0]]]) > 1:
            distances[places], found = ExactSearch(Z[rows]).nearest(
                Z[asked], k, groups=(own[asked], own[rows]), n_jobs=1
            )
            positions[places] = np.where(found < 0, -1, rows[found])
    return distances, positions


def nearest_unlike(Z: Array, labels: Array, groups: Array | None, anchors: Array, k: int) -> Array:
    """Positions, (n_anchors, k), with -1 in place of a row of the anchor's group or of none."""
    found = ExactSearch(Z).nearest(Z[anchors], k, groups=(labels[anchors], labels), n_jobs=1)[1]
    return found if groups is None else np.where(groups[found] == groups[anchors, None], -1, found)
