"""Format 2's parts for the metric learners, clustering and shifts."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearwise._io.model_tree import ABSENT, Part


def _inverted_file(part: Part) -> Part:
    """Its centroids lay in a rotated and scaled space, in which rows also had four-bit codes."""
    old = part.fields
    centroids = old["centre"] + old["centroids"] @ np.linalg.pinv(old["projection"])
    return Part(part.tag, {"centroids": centroids, "cell_of_row": old["cell_of_row"]})


def _shift_predictor(part: Part) -> Part:
    """Every release has had the first version of the terms. The earliest had no side chains."""
    new = dict(part.fields)
    del new["version"]
    new |= {key: empty for key, empty in (("sides", {}), ("sequences", None)) if new[key] is ABSENT}
    return replace(part, fields=new)


UPGRADES: dict[str, Callable[[Part], Part]] = {
    "inverted-file": _inverted_file,
    "ShiftPredictor": _shift_predictor,
}
