"""The classes that a model file may hold, by name."""

from importlib import import_module
from typing import TypeVar

Class = TypeVar("Class", bound=type)

_CLASSES: dict[str, type] = {}


def register(cls: Class) -> Class:
    """Let instances be saved. The class's name and attributes become part of the file format."""
    known = _CLASSES.setdefault(cls.__name__, cls)
    if known is not cls:
        raise TypeError(f"Two registered classes are named {cls.__name__}.")
    return cls


def is_registered(cls: type) -> bool:
    """Whether this very class is registered. A subclass is its author's code, so it is not."""
    return _CLASSES.get(cls.__name__) is cls


def registered(name: str) -> type | None:
    """The class of this name. Public names load lazily, so they are loaded until it turns up."""
    package = import_module("nearwise")
    for public in sorted(package.__all__, key=lambda public: public != name):
        if name in _CLASSES:
            break
        getattr(package, public)
    return _CLASSES.get(name)
