"""Format 2's parts for times to an event."""

from collections.abc import Callable

from nearwise._io.model_tree import Part

UPGRADES: dict[str, Callable[[Part], Part]] = {}
