"""Files of earlier formats, brought to the present one as plain data, a format at a time."""

from typing import Any

from nearwise._io.model_tree import map_parts
from nearwise._io.upgrades import format_1, format_2

_STEPS = [format_1.upgrade, format_2.upgrade]
FORMAT = len(_STEPS) + 1


def upgraded(data: Any, version: int) -> Any:
    """The parts of a file of that format, in the present one."""
    for step in _STEPS[version - 1 :]:
        data = map_parts(data, step)
    return data
