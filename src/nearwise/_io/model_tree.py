"""A model as a tree of JSON values whose leaves are arrays, and back.

Scalars and lists stand as they are. Any other value is an object with one key that names its kind.
Only registered classes are built, and no name in the tree is ever imported or called.
"""

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from nearwise._metrics.outside import OutsideLearner
from nearwise._utils.schema import is_registered, registered
from nearwise._utils.types import Array

_NOT_STATE = ("_metadata_request", "_sklearn_version")
_GENERATORS = {"PCG64": np.random.PCG64, "MT19937": np.random.MT19937}


class UnknownClass(Exception):
    """The tree names a class that this release does not have."""


def to_tree(model: Any, arrays: list[Array]) -> Any:
    """The tree of ``model``. Its arrays are appended to ``arrays`` and named by position."""
    positions: dict[int, int] = {}

    def leaf(array: Array) -> int:
        if id(array) not in positions:
            positions[id(array)] = len(arrays)
            arrays.append(array)
        return positions[id(array)]

    def node(value: Any, where: str) -> Any:
        def each(items: Any) -> list[Any]:
            return [node(item, where) for item in items]

        def named(values: dict[str, Any]) -> dict[str, Any]:
            return {name: node(item, f"{where}.{name}") for name, item in values.items()}

        match value:
            case np.datetime64() | np.timedelta64():
                return {"scalar": leaf(np.asarray(value))}
            case np.generic():
                return node(value.item(), where)
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case _ if value is pd.NA or value is pd.NaT:
                return None
            case datetime.datetime():
                return {"time": value.isoformat()}
            case datetime.date():
                return {"date": value.isoformat()}
            case list() | range() | set() | pd.Index():
                return each(value)
            case tuple():
                return {"tuple": each(value)}
            case dict():
                return {"dict": [each(item) for item in value.items()]}
            case np.ndarray() if value.dtype.hasobject:
                return {"objects": [list(value.shape), each(value.ravel())]}
            case np.ndarray():
                return {"array": leaf(value)}
            case _ if sparse.issparse(value):
                rows = sparse.csr_array(value)
                return {"sparse": [list(rows.shape), *each([rows.data, rows.indices, rows.indptr])]}
            case np.random.RandomState():
                return {"random_state": node(value.get_state(legacy=False), where)}
            case np.random.Generator() if type(value.bit_generator) in _GENERATORS.values():
                return {"generator": node(value.bit_generator.state, where)}
            case FrozenEstimator():
                return {"frozen": node(value.estimator, where)}
            case _ if is_registered(type(value)):
                arguments, state = _parts(value)
                return {"object": [type(value).__name__, named(arguments), named(state)]}
        return node(_stand_in(value, where), where)

    return node(model, type(model).__name__)


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """An object's constructor arguments, and the rest of its attributes."""
    arguments = value.get_params(deep=False) if isinstance(value, BaseEstimator) else {}
    state = value.__getstate__() or {}
    return arguments, {k: v for k, v in state.items() if k not in (*arguments, *_NOT_STATE)}


def _stand_in(value: Any, where: str) -> OutsideLearner:
    """What is saved for a user's own learner. Any other code of theirs is refused."""
    if hasattr(value, "fit") and not isinstance(value, type):
        # As an argument a learner is only a recipe; its fitted copy is saved, or refused, too.
        is_recipe = where.endswith((".base", ".metric"))
        saved = OutsideLearner.of_fitted(value)
        if saved is not None:
            return saved
        if is_recipe and not any(name.endswith("_") for name in vars(value)):
            return OutsideLearner(type(value).__name__)
    name = getattr(value, "__name__", type(value).__name__)
    raise ValueError(
        f"Cannot save {name} (at {where}): a model file holds no code. Use a nearwise learner or "
        "kernel, or a linear learner with components_, or save this model with pickle."
    )


def from_tree(tree: Any, read_array: Callable[[int], Array]) -> Any:
    """The model that ``to_tree`` took apart."""

    def value(node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [value(item) for item in node]
            case {"float": text}:
                return float(text)
            case {"time": text}:
                return pd.Timestamp(text)
            case {"date": text}:
                return datetime.date.fromisoformat(text)
            case {"tuple": items}:
                return tuple(value(items))
            case {"dict": items}:
                return dict(value(items))
            case {"array": position}:
                return read_array(position)
            case {"scalar": position}:
                return read_array(position)[()]
            case {"objects": [shape, items]}:
                return np.fromiter(value(items), dtype=object).reshape(shape)
            case {"sparse": [shape, *parts]}:
                matrix = sparse.csr_array(tuple(value(parts)), shape=tuple(shape))
                matrix.check_format()  # compiled products trust the indices
                return matrix
            case {"random_state": state}:
                legacy = np.random.RandomState()
                legacy.set_state(value(state))
                return legacy
            case {"generator": state}:
                bits = _GENERATORS[value(state)["bit_generator"]]()
                bits.state = value(state)
                return np.random.Generator(bits)
            case {"frozen": estimator}:
                return FrozenEstimator(value(estimator))
            case {"object": [name, arguments, state]}:
                return _build(
                    name, *({k: value(v) for k, v in d.items()} for d in (arguments, state))
                )
        raise ValueError("unknown kind of value")

    return value(tree)


def _build(name: str, arguments: dict[str, Any], state: dict[str, Any]) -> Any:
    cls: Any = registered(name)
    if cls is None:
        raise UnknownClass(name)
    # An estimator goes through its constructor, so that arguments added later get their defaults.
    built = cls(**arguments) if issubclass(cls, BaseEstimator) else cls.__new__(cls)
    if any(callable(getattr(cls, attribute, None)) for attribute in state):
        raise ValueError(f"an attribute hides a method of {name}")
    vars(built).update(state)
    return built
