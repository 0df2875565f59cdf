"""Format 2's parts for the classifier, the regressor and their cases."""

from collections.abc import Callable

from nearwise._io.model_tree import Part

UPGRADES: dict[str, Callable[[Part], Part]] = {}
