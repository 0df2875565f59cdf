"""Format 2's parts for treatment benefit."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from nearwise._io.model_tree import ABSENT, Part
from nearwise._search.exact import ExactSearch


def _estimate(part: Part) -> Part:
    """Format 1 kept a standard error alone."""
    normal = {"variances": [part.fields["error"] ** 2], "steps": [0.0], "seen_steps": [0.0]}
    part.fields["noise"] = part.fields["noise"] or Part(
        "sampling-noise", normal | {"freedom": 10**9}
    )
    return part


def _first_stage(part: Part) -> Part:
    old = part.fields["outcomes"].fields
    part.fields |= {"outcomes": old["models"], "binary": old["binary"]}
    return part


def _protocol(part: Part) -> Part:
    part.fields["factors"] = {}
    return part


def _scaler(part: Part) -> Part:
    del part.fields["tail"]
    return part


def _support(part: Part) -> Part:
    old = part.fields.pop("propensities")
    part.fields["models"] = [] if old is None else old.fields["models"]
    return part


def _estimator(part: Part) -> Part:
    """Its patients become a case store. Their columns were not kept, so its rows have none."""
    new, old = part.fields, part.fields.pop("patients").fields
    order, n_rows = np.argsort(old["rows"]), old["n_table_rows"]
    points, rows, groups = old["points"][order], old["rows"][order], np.full(n_rows, n_rows)
    groups[rows] = old["groups"][order]
    for endpoint, y in zip(new["endpoints"], old["y"].T, strict=True):
        effects = endpoint.fields.pop("effects").fields
        most, _ = effects.pop("most"), effects.pop("neighborhood")
        origin = np.nanmedian(y) if np.isinf(most) else np.nanmin(y)
        endpoint.fields |= effects | {"origin": float(origin)}
        for evidence in endpoint.fields["evidence"]:
            evidence.fields["average"].fields["most"] = most
            evidence.fields["protocol"] = endpoint.fields["protocol"]
    target = {"known": old["y"][order], "times": old["times"][order], "arm": old["arm"][order]}
    target["arms"] = [new["control"], *new["treatments"]]
    target["names"] = [endpoint.fields["name"] for endpoint in new["endpoints"]]
    if new["net"] is not None:
        factors = dict(zip(target["names"], new["net"].fields.pop("factors").tolist(), strict=True))
        net = {"better": "higher", "event": None, "horizon": None, "cautions": list[str]()}
        for evidence in new["net"].fields["evidence"]:
            evidence.fields["protocol"] = Part("protocol", net | {"factors": factors})
    index = {"points": points, "cells": None, "effort": None, "measured_recall": 1.0}
    store = {"rows": sparse.csr_array((n_rows, 0)), "records": new.pop("records"), "groups": groups}
    store |= {"group_names": np.empty(0), "positions": rows, "weight": None, "weight_unit": 1.0}
    store["least_shuffled"] = 1
    store["index"] = Part("index", index | {"measured_rows": len(rows)})
    new["cases"] = Part("case-store", store | {"target": Part("arms-target", target)})
    probes = old["points"][:1000], 1
    barred = old["groups"][:1000], old["groups"]
    distances = np.sort(ExactSearch(old["points"]).nearest(*probes, groups=barred)[0][:, 0])
    novelty = {"far_distance": float(np.quantile(distances, 0.99)), "distances": distances}
    novelty |= {"ranges": np.zeros((2, len(new["scaler"].fields["mean"]))), "far_widths": 1.5}
    new |= {"novelty": Part("novelty", novelty), "imputer": ABSENT}
    return part


UPGRADES: dict[str, Callable[[Part], Part]] = {
    "interval-estimate": _estimate,
    "first-stage": _first_stage,
    "protocol": _protocol,
    "tail-scaler": _scaler,
    "support": _support,
    "BenefitEstimator": _estimator,
}
