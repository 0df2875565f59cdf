"""Format 2's parts for the encoders of columns."""

from collections.abc import Callable

from nearwise._io.model_tree import Part

UPGRADES: dict[str, Callable[[Part], Part]] = {}
