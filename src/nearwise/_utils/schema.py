"""What a model file may hold: a tag for each kind of part, and its declared fields.

A field is declared by its annotation. The text gives its key in the file, which stays when the
attribute is renamed, and for an array its kind and dimensions::

    @stored("partition")
    class Partition:
        normals: Annotated[Array, "normals: float[nodes, width]"]
        offsets: Annotated[Array, "offsets: float[nodes]"]
        n_iter_: Annotated[int, "n_iter?"]  # an attribute that may be absent

Dimensions of one name must agree within a part. ``_`` is any size, and no brackets any shape.
"""

import inspect
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import UnionType
from typing import Annotated, Any, NamedTuple, TypeVar, Union, get_args, get_origin

import numpy as np
from scipy import sparse

Class = TypeVar("Class", bound=type)

CLASSES: dict[str, type] = {}
TAGS: dict[type, str] = {}  # of these very classes: a subclass is its author's code

_DECLARATION = re.compile(r"(\w+)(\?)?(?:: (\w+)(?:\[(.*)\])?)?")
_CONTAINERS = (list, tuple, dict)
_DTYPES = {"float": "f", "int": "iu", "bool": "b", "matrix": "fiub", "array": "fiubOUSmM"}


class StoredField(NamedTuple):
    """One stored attribute."""

    attribute: str
    type: Any
    optional: bool
    array: str | None  # a key of _DTYPES; a "matrix" may be sparse
    dimensions: list[str] | None

    def admits(self, value: Any, sizes: dict[str, int]) -> bool:
        """Whether the value is as declared. ``sizes`` gathers the part's dimensions."""
        if self.array is None or value is None:
            return _is_of(value, self.type) and (self.array is None or self.type is not Any)
        is_sparse = self.array == "matrix" and sparse.issparse(value)
        if not (is_sparse or isinstance(value, np.ndarray)):
            return False
        dimensions = ["_"] * value.ndim if self.dimensions is None else self.dimensions
        return (value.dtype.kind in _DTYPES[self.array] and len(dimensions) == value.ndim) and all(
            name == "_" or size == (int(name) if name.isdigit() else sizes.setdefault(name, size))
            for name, size in zip(dimensions, value.shape, strict=True)
        )


def stored(tag: str) -> Callable[[Class], Class]:
    """Let instances be saved under this tag, which is for good."""

    def register(cls: Class) -> Class:
        if CLASSES.setdefault(tag, cls) is not cls:
            raise TypeError(f"Two stored classes have the tag {tag!r}.")
        TAGS[cls] = tag
        return cls

    return register


def stored_class(tag: str) -> type | None:
    """The class with this tag. Public names load lazily, so they are loaded until it turns up."""
    package = import_module("nearwise")
    for public in sorted(package.__all__, key=lambda public: public != tag):
        if tag in CLASSES:
            break
        getattr(package, public)
    if tag not in CLASSES:  # an upgraded model that was saved again may hold a retired part
        import_module("nearwise._io.upgrades")
    return CLASSES.get(tag)


@cache
def fields(cls: type) -> dict[str, StoredField]:
    """The fields that a class and its bases declare, by their keys in the file."""
    found = {}
    for base in reversed(cls.__mro__):
        ours = base in TAGS or base.__module__.startswith("nearwise.")
        for attribute, hint in inspect.get_annotations(base).items() if ours else ():
            if get_origin(hint) is Annotated:
                kind, text = get_args(hint)
                match = _DECLARATION.fullmatch(text)
                assert match, text
                key, optional, array, shape = match.groups()
                found[key] = StoredField(
                    attribute, kind, bool(optional), array, shape.split(", ") if shape else None
                )
    return found


def _is_of(value: Any, kind: Any) -> bool:
    origin, parts = get_origin(kind), get_args(kind)
    if aliased := getattr(origin or kind, "__value__", None):  # as NDArray is from NumPy 2.5
        return _is_of(value, aliased)
    if origin in (Union, UnionType):
        return any(_is_of(value, part) for part in parts)
    if kind is Any or (kind is float and type(value) is int):
        return True
    if not isinstance(value, origin or kind):
        return False
    if origin is dict:
        return all(_is_of(k, parts[0]) and _is_of(v, parts[1]) for k, v in value.items())
    if origin is tuple:
        return len(value) == len(parts) and all(map(_is_of, value, parts))
    if origin is not list:
        return True
    # A list may hold a million IDs, of which one of each class speaks for the rest.
    unlike = {id(own) if isinstance(own, _CONTAINERS) else type(own): own for own in value}
    return all(_is_of(item, parts[0]) for item in unlike.values())
