"""Files of earlier formats, brought to the present one as plain data, a format at a time."""

from collections.abc import Callable
from typing import Any

from nearwise._io.model_tree import Part, build, map_parts, to_data
from nearwise._io.upgrades import format_1, format_2
from nearwise._io.upgrades.format_2.residuals import add_derived
from nearwise._utils.types import Array

_STEPS = [format_1.upgrade, format_2.upgrade]


def upgraded(document: dict[str, Any], read_array: Callable[[int], Array]) -> Any:
    """The model that the JSON of an earlier format describes."""
    tree, version = document["model"], document["format"]
    data = to_data(format_1.as_parts(tree) if version == 1 else tree, read_array)
    if not isinstance(data, Part):
        raise ValueError("the file holds no model")
    for step in _STEPS[version - 1 :]:
        data = map_parts(data, step)
    model = map_parts(data, build)
    add_derived(model, [(read_array(at), source) for at, source in document.get("derived", [])])
    return model
