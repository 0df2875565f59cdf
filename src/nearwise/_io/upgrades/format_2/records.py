"""Format 2's IDs and kept cells."""

from collections.abc import Callable

from nearwise._io.model_tree import Part

UPGRADES: dict[str, Callable[[Part], Part]] = {}
