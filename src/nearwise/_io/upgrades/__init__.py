"""Files of earlier formats, brought to the present one as plain data, a format at a time."""

from collections.abc import Callable
from typing import Any

from nearwise._io.model_tree import Part, build, to_data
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
        data = _map_parts(data, step)
    model = _map_parts(data, build)
    add_derived(model, [(read_array(at), source) for at, source in document.get("derived", [])])
    return model


def _map_parts(data: Any, change: Callable[[Part], Any]) -> Any:
    """The data with each ``Part`` changed once, after those within it."""
    changed: dict[int, Any] = {}

    def walk(value: Any) -> Any:
        match value:
            case list() | tuple():
                return type(value)(map(walk, value))
            case dict():
                return {key: walk(item) for key, item in value.items()}
            case Part():
                if id(value) not in changed:
                    held = walk([value.fields, value.arguments, value.notes])
                    changed[id(value)] = change(Part(value.tag, *held))
                return changed[id(value)]
        return value

    return walk(data)
