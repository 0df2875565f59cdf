"""What the upgrades of several subjects share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearwise._io.model_tree import ABSENT, FROZEN, Part

INPUT = "n_features_in_ feature_names_in_?"


Old = dict[str, Any]  # a part's attributes, from which each is taken as it is upgraded


# Each class's tag, its attributes ("old>new" if a key changed, "?" if optional) and its constants.
Plain = dict[str, tuple[str, str, dict[str, Any]]]
# Each class's tag, and a function of its attributes and arguments that gives its fields.
Special = dict[str, tuple[str, Callable[[Old, Any], dict[str, Any]]]]


def take(old: Old, names: str) -> dict[str, Any]:
    new = {}
    for name in names.split():
        attribute, _, key = name.rstrip("?").partition(">")
        value = old.pop(attribute, ABSENT) if name.endswith("?") else old.pop(attribute)
        new[key or attribute.strip("_")] = value
    return new


def as_one(part: Part) -> Part:
    """The map, with no members to predict under."""
    return replace(part, fields=part.fields | {"kernels": []}) if part.tag == "ensemble" else part


def user(old: Old, more: str = "") -> tuple[dict[str, Any], dict[str, Any] | None]:
    """What the users of a metric share, and what the command remembered of their table."""
    new = take(old, f"{INPUT} encoder_ metric_ {more}")
    metric = new["metric"].fields["estimator"] if new["metric"].tag == FROZEN else new["metric"]
    names = metric.fields.get("feature_names_in", ABSENT)
    if metric.tag == "response-metric":
        new["map"] = metric
    elif "map" in metric.fields:
        new["map"] = (
            metric.fields["map"] if metric.tag == "AutoMetric" else as_one(metric.fields["map"])
        )
    else:
        columns = None if names is ABSENT else _columns_of(new, list(names))
        new["map"] = Part("transformer-map", {"transformer": metric, "columns": columns})
    table = old.pop("table_", None)
    roles = table and Part("roles", take(table, "id group weight targets labels width"))
    return new | {"roles": roles or ABSENT}, table


def _columns_of(model: dict[str, Any], wanted: list[str]) -> Any:
    """Where the columns of a frozen metric, which was fitted on a frame, are among the encoded."""
    names = _encoded_names(model["encoder"].fields)
    if model["feature_names_in"] is ABSENT and len(names) == len(wanted):
        return np.arange(len(names))
    return np.array([names.index(name) for name in wanted])


def _encoded_names(encoder: dict[str, Any]) -> list[str]:
    """Each column's numbers or flags, and then the flags of gaps."""
    columns = [name for name, kind in encoder["column_types"].items() if kind != "ignored"]
    names = []
    for name in columns:
        match encoder["encoders"].get(name):
            case Part("category-column", {"levels": levels}):
                names += [f"{name}={level}" for level in levels[len(levels) == 2 :]]
            case Part("vector-column", {"fill": fill}):
                names += [f"{name}[{at}]" for at in range(len(fill))]
            case _:
                names.append(name)
    return names + [f"{columns[at]} missing" for at in np.flatnonzero(encoder["flagged"])]


def records(table: dict[str, Any] | None, roles: Any, n_rows: int) -> Part:
    """Cases that the library added after the command saved the model had no cells."""
    later = {"dates": None, "erased": np.empty(0, np.intp)}
    if table is None:
        return Part("records", {"n_rows": n_rows, "ids": None, "columns": {}} | later)

    def padded(cells: Any) -> Any:
        if isinstance(cells, tuple):
            return np.pad(cells[0], (0, n_rows - len(cells[0])), constant_values=-1), cells[1]
        return np.append(cells, [np.nan] * (n_rows - len(cells))) if n_rows > len(cells) else cells

    columns = {name: padded(cells) for name, cells in table["columns"].items()}
    ids = columns.pop(roles.fields["id"], None)
    if ids is None and (places := table["positions"]) is not None:
        ids = np.append(places, places[-1] + 1 + np.arange(n_rows - len(places)))
    return Part("records", {"n_rows": n_rows, "ids": ids, "columns": columns} | later)
