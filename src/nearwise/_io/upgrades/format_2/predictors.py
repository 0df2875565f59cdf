"""Format 2's parts for the classifier, the regressor and their cases.

Its metric held the members' maps, and its rule held their kriging. Today each member holds both.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from nearwise._io.model_tree import ABSENT, Part
from nearwise._io.upgrades.format_2 import blend  # noqa: F401  (it registers its tags)
from nearwise._math.hashing import row_hashes


def _given(value: Any) -> Any:
    return None if value is ABSENT else value


def _network(old: Part) -> Part:
    linear, inner, bias, outer = (old.fields[key] for key in ("linear", "inner", "bias", "outer"))
    weights = [inner, outer] if len(bias) else []
    biases = [bias, np.zeros(outer.shape[1], outer.dtype)] if len(bias) else []
    return Part("network", {"linear": linear, "weights": weights, "biases": biases})


def _features(old: Part) -> Part:
    dated = {key: _given(old.fields[key]) for key in ("dates", "span")}
    return Part("features", old.fields | dated | {"is_single": False, "derived": None})


def _joined_map(old: Part) -> Part:
    own = old.fields
    kept = {key: _given(own[key]) for key in ("judged", "plain", "projection")}
    features = [own["bases"][owner] for owner in own["owners"]]
    return Part("joined-map", {"features": features, "networks": own["members"], **kept})


def _kriging(old: Part, metric: Part) -> Part:
    """One view is under the whole metric, unless that has just the one member."""
    views, members = [own.fields for own in old.fields["views"]], []
    sources, networks = [metric], [None]
    if metric.tag == "joined-map":
        widths = [own.fields["linear"].shape[1] for own in metric.fields["networks"]]
        if len(views) == len(widths) and all(
            v["kernel"].fields["length_scale"] == 1 for v in views
        ):
            sources, networks = metric.fields["features"], metric.fields["networks"]
    for view, source, network in zip(views, sources, networks, strict=True):
        kernel, n_cases = view["kernel"].fields, len(view["cells"])
        model = {key: own for key, own in view.items() if key != "kernel"} | {
            "network": network,
            "length": kernel["length_scale"],
            "noise": kernel["noise"],
            "nu": kernel["nu"],
            "cell_size": int(np.clip(2000 * (37_000 / n_cases) ** 0.45, 500, 2000)),
        }
        parts = {"sources": [source], "models": [Part("kriging", model)], "link": None}
        members.append(Part("member", parts | {"weight": kernel["weight"]}))
    return Part("ensemble", {"members": members})


def _blend(old: Part, metric: Part) -> Part:
    panel, scorers = old.fields["panel"].fields, []
    for bag, view in zip(panel["scorers"], old.fields["views"], strict=True):
        are_networks = bag[0].tag == "perceptron"
        features = [
            Part("features", own.fields | {"is_single": True, "derived": panel["enrichment"]})
            for own in panel["bases"]
        ]
        for own, model in zip(features, bag if are_networks else [], strict=False):
            own.fields["piecewise"] = model.fields["piecewise"]
        if are_networks:
            layers = ({key: own.fields[key] for key in ("weights", "biases")} for own in bag)
            bag = [Part("network", own | {"linear": None}) for own in layers]
        parts = {
            "features": [features[at % len(features)] for at in range(len(bag))],
            "models": bag,
        }
        scorers.append(
            Part("format-2-scorer", parts | {"gives_logits": panel["gives_logits"]} | view.fields)
        )
    kriging = _kriging(old.fields["kriging"], metric)
    parts = {"kriging": kriging, "scorers": scorers, "weights": old.fields["shares"]}
    return Part("format-2-blend", parts)


def _scorer(rule: Part, metric: Part, store: dict[str, Any]) -> Part:
    if rule.tag != "repeats":
        return (_blend if rule.tag == "blend" else _kriging)(rule, metric)
    target = store["target"].fields
    response = target["known"]
    if response.ndim == 1:
        response = response[:, None] == np.arange(len(target["classes"]))
    weight = np.ones(len(response)) if store["weight"] is None else store["weight"]
    parts = {
        "scorer": _scorer(rule.fields["rule"], metric, store),
        "keys": row_hashes(store["rows"][store["positions"]]),
        "totals": np.column_stack([weight, response * weight[:, None]]),
    }
    return Part("repeats", parts | {"strength": rule.fields["strength"]})


def upgrade_finder(old: Part) -> Part:
    """Format 1 kept no distances between its cases, by which a new row is called far."""
    novelty, store = old.fields["novelty"].fields, old.fields["cases"].fields
    if novelty["distances"] is not None:
        return old
    points = store["index"].fields["points"][:20_000]
    gaps = KDTree(points).query(points[:: len(points) // 1000 + 1], [2])[0][:, 0]
    distances = np.sort(gaps[np.isfinite(gaps)]) + 1e-5 * float(np.ptp(points))
    return replace(
        old, fields=old.fields | {"novelty": Part("novelty", novelty | {"distances": distances})}
    )


def predictor_fields(old: Part) -> dict[str, Any]:
    """The fields of any predictor that are new in format 3, but for ``ensemble`` and ``rule``."""
    n_cases = len(old.fields["cases"].fields["positions"])
    size = int(np.clip(2 * n_cases**0.5, 20, 200))
    return {"prognosis": None, "held_out": None, "cohort_size": size, "outcome_names": ABSENT}


def _predictor(old: Part) -> Part:
    new: dict[str, Any] = upgrade_finder(old).fields | predictor_fields(old) | {"ensemble": None}
    if (rule := new["rule"]).tag == "vote":
        new["rule"] = Part("vote", rule.fields | {"by_person": False})
        new["cohort_size"] = old.arguments["n_neighbors"] or new["cohort_size"]
    elif rule.tag != "mean-distance":
        new |= {"ensemble": _scorer(rule, new["map"], new["cases"].fields), "rule": None}
    return replace(old, fields={"calibrator": ABSENT} | new)


def _numbers(old: Part) -> Part:
    given = _given(old.fields["given"])
    given = old.fields["known"] if given is None else given
    return replace(old, fields=old.fields | {"given": given})


UPGRADES: dict[str, Callable[[Part], Part]] = {
    # The few nearest cases stay as they were. A cohort must not follow the table's order.
    "case-store": lambda old: replace(old, fields=old.fields | {"least_shuffled": 20}),
    "numbers-target": _numbers,
    "network": _network,
    "basis": _features,
    "ensemble": _joined_map,
    "enrichment": lambda old: replace(old, tag="derived-features"),
    "level-table": lambda old: replace(old, tag="format-2-level-table"),
    "MetricNeighbors": upgrade_finder,
    "MetricClassifier": _predictor,
    "MetricRegressor": _predictor,
}
