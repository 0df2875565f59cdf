"""Format 2's IDs and kept cells."""

from collections.abc import Callable
from dataclasses import replace

from nearwise._io.model_tree import Part


def _records(part: Part) -> Part:
    return replace(part, fields=part.fields | {"numbered_by": None})


UPGRADES: dict[str, Callable[[Part], Part]] = {"records": _records}
