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


def _auto_metric(part: Part) -> Part:
    """Scores of search from format 1 get the largest standard error that a mean of shares has."""
    scores = part.fields["retrieval_scores"]
    if not isinstance(scores, dict) or "standard_error" in scores:
        return part
    errors = {
        method: {k: (v * (1 - v) / scores["n_queries"]) ** 0.5 for k, v in scores[method].items()}
        for method in ("learned", "cosine")
    }
    errors["gain"] = {k: error + errors["cosine"][k] for k, error in errors["learned"].items()}
    gain = {k: value - scores["cosine"][k] for k, value in scores["learned"].items()}
    scores = scores | {"gain": gain, "standard_error": errors}
    return replace(part, fields=part.fields | {"retrieval_scores": scores})


def _clustering(part: Part) -> Part:
    """Its prototypes were centred and scaled."""
    prototypes, origin, unit = part.fields["prototypes"], *map(part.fields.pop, ("origin", "unit"))
    prototypes.fields["centres"] = origin + unit * prototypes.fields["centres"]
    return part


def _shift_predictor(part: Part) -> Part:
    """Every release has had the first version of the terms. The earliest had no side chains."""
    new = dict(part.fields)
    del new["version"]
    new |= {key: empty for key, empty in (("sides", {}), ("sequences", None)) if new[key] is ABSENT}
    return replace(part, fields=new)


UPGRADES: dict[str, Callable[[Part], Part]] = {
    "AutoMetric": _auto_metric,
    "inverted-file": _inverted_file,
    "MetricClustering": _clustering,
    "ShiftPredictor": _shift_predictor,
}
