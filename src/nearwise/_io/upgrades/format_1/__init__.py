"""Format 1, upgraded as plain data. It was a dump of private objects, under their names of then.

Each function takes a part whose own parts are upgraded already. Nothing here may follow a later
change of the code: the constants are those that format 1 relied on.
"""

from typing import Any

import numpy as np

from nearwise._io.model_tree import ABSENT, Part
from nearwise._io.upgrades.format_1 import benefit, shifts
from nearwise._io.upgrades.format_1.shared import (
    INPUT,
    Old,
    Plain,
    Special,
    as_one,
    records,
    take,
    user,
)

_LEARNER = f"{INPUT} n_iter_? converged_?"
_LINEAR = f"{_LEARNER} components_"
_PLAIN: Plain = {
    **benefit.PLAIN,
    **shifts.PLAIN,
    **{
        name: (name, _LINEAR, {})
        for name in (
            "Covariance",
            "ITML",
            "LFDA",
            "LMNN",
            "LSML",
            "NCA",
            "RCA",
            "SCML",
            "SDML",
            "TsangKwok",
        )
    },
    "Xing": ("Xing", f"{_LINEAR} gap_", {}),
    "RandomMetric": (
        "RandomMetric",
        f"{_LEARNER} n_members_ components_? members_? mean_? scale_? basis_? "
        "projection_? n_outputs_?",
        {},
    ),
    "KernelMetric": (
        "KernelMetric",
        f"{_LEARNER} mean_? scale_? landmarks_? gamma_? feature_map_? "
        "projection_ base_ reduction_ n_outputs_",
        {},
    ),
    "OutsideLearner": ("OutsideLearner", f"{INPUT} components_ offset_", {}),
    "Pairs": ("Pairs", "n_rows similar dissimilar similar_weight dissimilar_weight", {}),
    "Grades": ("grades", "query document grade n_rows", {}),
    "Cells": ("inverted-file", "centre projection centroids cell_of_row steps codes_offsets", {}),
    "Index": ("index", "points cells effort measured_recall measured_rows", {}),
    "Partition": ("partition", "normals offsets", {}),
    "Taming": ("robust-scaler", "centre slope shift gain", {}),
    "Ramps": ("piecewise-linear", "source middle slope floor", {}),
    "Member": ("network", "linear inner bias outer", {}),
    "Basis": ("basis", "columns taming>scaler axes origin ramps>piecewise", {}),
    "Ensemble": (
        "ensemble",
        "bases members owners settings>kernels joining>projection",
        {"judged": None},
    ),
    "KrigedView": (
        "kriged-view",
        "points setting>kernel partition cells edges means coefficients",
        {},
    ),
    "Kriging": ("kriging", "views", {}),
    "Vote": ("vote", "n_neighbors", {"tolerance": None}),
    "MeanDistance": ("mean-distance", "", {}),
    "Intervals": (
        "intervals",
        "points errors weight ratios",
        {"n_near": 25, "prior": 10.0, "scores": None, "floor": None},
    ),
}
_ADDED = {  # optional fields of format 2, which no file of format 1 has
    "MetricClassifier": "imputer",
    "MetricNeighbors": "imputer",
    "MetricRegressor": "imputer",
    "ShiftPredictor": "sides sequences",
    "basis": "dates span",
    "ensemble": "plain",
    "intervals": "spans",
    "inverted-file": "rounds_rows",
}
_DERIVED = ("_n_features_out", "_effects", "_column_sources")  # caches, and what a fit was handed


def as_parts(tree: Any) -> Any:
    """The JSON tree, with its objects spelled as parts."""
    match tree:
        case {"object": [str(name), dict(arguments), dict(attributes)]}:
            return {"part": [name, as_parts(attributes), as_parts(arguments)]}
        case dict():
            return {key: as_parts(item) for key, item in tree.items()}
        case list():
            return [as_parts(item) for item in tree]
    return tree


def upgrade(part: Part) -> Part:
    """The part in format 2. An attribute that is missing raises ``KeyError``."""
    old = dict(part.fields)
    if part.tag not in _PLAIN and part.tag not in _SPECIAL:
        return part
    if part.arguments and not any(name.endswith("_") for name in old):  # not fitted
        tag, new = part.tag, dict[str, Any]()
    elif part.tag in _PLAIN:
        tag, names, constants = _PLAIN[part.tag]
        new = take(old, names) | constants
    else:
        tag, convert = _SPECIAL[part.tag]
        new = convert(old, part.arguments)
    new = dict.fromkeys(_ADDED.get(tag, "").split() if new else (), ABSENT) | new
    notes = {name: value for name, value in old.items() if name not in _DERIVED}
    return Part(tag, new, part.arguments, notes)


def _kernel(old: Old, _: Any) -> dict[str, Any]:
    nu = {False: 0.5, True: 1.5}[old.pop("smooth")]
    return take(old, "share>weight length>length_scale noise") | {"nu": nu, "least_noise": 5e-4}


def _comparisons(old: Old, _: Any) -> dict[str, Any]:
    return take(old, "n_rows rows weight") | {"grades": old.pop("_grades", None)}


def _encoder(old: Old, _: Any) -> dict[str, Any]:
    new = take(old, "column_types by_name conventions")
    columns, levels, _, source, _, fill = take(
        old, "columns categories names source indicator fill"
    ).values()
    edges = np.searchsorted(source[: len(fill)], np.arange(len(columns) + 1))
    encoders = {}
    for at, name in enumerate(columns):
        if (kind := new["column_types"][name]) == "category":
            own = {"levels": levels[name], "is_complete": len(levels[name]) < 128}
            own |= {"ranked": [], "no_rank": 0.0, "means": None}
            encoders[name] = Part("category-column", own)
        elif kind != "number":
            encoders[name] = Part(
                f"{kind}-column",
                {"fill": fill[edges[at] : edges[at + 1]]}
                | ({"cycles": {}} if kind == "date" else {}),
            )
    flagged = np.isin(np.arange(len(columns)), source[len(fill) :])
    return new | {"encoders": encoders, "fill": fill[edges[:-1]], "flagged": flagged}


def _auto(old: Old, arguments: dict[str, Any]) -> dict[str, Any]:
    new = take(old, f"{INPUT} encoder_ shuffled_ retrieval_scores_?") | {"roles": ABSENT}
    if "ensemble_" not in old:
        return new | {"map": Part("matrix-map", take(old, "components_"))}
    ensemble = old.pop("ensemble_")
    return new | {"map": ensemble if arguments["n_components"] is None else as_one(ensemble)}


def _finder(old: Old, _: Any = None, target: Part | None = None) -> dict[str, Any]:
    new, table = user(old)
    store = take(old, "rows_ groups_ group_names_ positions_ index_")
    store |= take(old, "weight_ weight_unit_") if target else {"weight": None, "weight_unit": 1.0}
    store |= {"records": records(table, new["roles"], store["rows"].shape[0]), "target": target}
    novelty = take(old, "far_distance_ ranges_") | {"far_widths": 1.5, "distances": None}
    return new | {"cases": Part("case-store", store), "novelty": Part("novelty", novelty)}


def _classifier(old: Old, _: Any) -> dict[str, Any]:
    labels, values, classes = take(old, "labels_ values_ classes_").values()
    if labels is None:
        target = Part("multilabel-target", {"known": values, "like": old.pop("label_like_")})
    else:
        target = Part("classes-target", {"known": labels, "classes": classes, "order": ABSENT})
    link = "link_>calibrator" + "?" * (old["rule_"].tag == "vote")
    own = take(old, f"rule_ n_neighbors_? {link}") | {"ordinal": ABSENT}
    return own | _finder(old, target=target)


def _regressor(old: Old, _: Any) -> dict[str, Any]:
    del old["labels_"]
    target = Part(
        "numbers-target", take(old, "values_>known flat_target_>is_flat") | {"given": ABSENT}
    )
    return take(old, "rule_ n_neighbors_? intervals_") | _finder(old, target=target)


def _clustering(old: Old, _: Any) -> dict[str, Any]:
    new = user(old, "labels_ n_clusters_ cluster_centers_ broken_links_ _origin _unit")[0]
    centres, clusters = old.pop("_prototypes")
    return new | {"prototypes": Part("prototypes", {"centres": centres, "clusters": clusters})}


_SPECIAL: Special = {
    **benefit.SPECIAL,
    **shifts.SPECIAL,
    "Setting": ("kernel-parameters", _kernel),
    "Comparisons": ("Comparisons", _comparisons),
    "Encoder": ("encoder", _encoder),
    "AutoMetric": ("AutoMetric", _auto),
    "MetricNeighbors": ("MetricNeighbors", _finder),
    "MetricClassifier": ("MetricClassifier", _classifier),
    "MetricRegressor": ("MetricRegressor", _regressor),
    "MetricClustering": ("MetricClustering", _clustering),
    "PairClassifier": ("PairClassifier", lambda old, _: user(old, "threshold_ _curve")[0]),
}
