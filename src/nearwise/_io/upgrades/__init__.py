"""Files of earlier formats, brought to the present one as plain data, a format at a time."""

from collections.abc import Callable
from typing import Any

from nearwise._io.model_tree import map_parts, to_data
from nearwise._io.upgrades import format_1, format_2
from nearwise._utils.types import Array

_STEPS = [format_1.upgrade, format_2.upgrade]
FORMAT = len(_STEPS) + 1


def upgraded(tree: Any, version: int, read_array: Callable[[int], Array]) -> Any:
    """The JSON tree of a file of that format, as parts of the present one."""
    data = to_data(format_1.as_parts(tree) if version == 1 else tree, read_array)
    for step in _STEPS[version - 1 :]:
        data = map_parts(data, step)
    return data
