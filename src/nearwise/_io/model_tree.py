"""A model as a tree of JSON values whose leaves are arrays, and back by way of plain data.

Scalars and lists stand as they are. Any other value is an object with one key that names its kind.
Only stored classes are built, and no name in the tree is ever imported or called.
"""

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from nearwise._metrics.outside import stand_in
from nearwise._utils.schema import TAGS, fields, stored_class
from nearwise._utils.state import cached_names
from nearwise._utils.types import Array

ABSENT = ...  # the value of a field whose attribute the part does not have
FROZEN = "FrozenEstimator"
_NOT_STATE = ("_metadata_request", "_sklearn_version")
_GENERATORS = {"PCG64": np.random.PCG64, "MT19937": np.random.MT19937}
# The kinds of value that are stored as text: the class of each, and what reads it back.
_TEXTS: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),  # one that is not finite
    "time": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "time_of_day": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
    "uuid": (UUID, UUID),
}


class Refusal(Exception):
    """The file is sound, but this release will not open it."""


@dataclass(eq=False)
class Part:
    """An object as plain data. Only an estimator has arguments, and attributes that a user set."""

    tag: str
    fields: dict[str, Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)


def to_tree(model: Any, arrays: list[Array]) -> Any:
    """The tree of ``model``. Its arrays are appended to ``arrays`` and named by position."""
    positions: dict[int, int] = {}
    parts: dict[int, tuple[int, Any]] = {}  # a part that several others share is written once

    def leaf(array: Array) -> int:
        if id(array) not in positions:
            positions[id(array)] = len(arrays)
            arrays.append(array)
        return positions[id(array)]

    def node(value: Any, where: str) -> Any:
        def each(items: Any) -> list[Any]:
            return [node(item, where) for item in items]

        match value:
            case np.datetime64() | np.timedelta64():
                return {"scalar": leaf(np.asarray(value))}
            case np.generic():
                return node(value.item(), where)
            case None | bool() | int() | str():
                return value
            case float() if math.isfinite(value):
                return value
            case _ if value is pd.NA or value is pd.NaT:
                return None
            case _ if value is ABSENT:
                return {"absent": None}
            case PurePath():  # such as the folder of a pretrained model
                return str(value)
            case pd.Interval():
                return {"interval": [*each([value.left, value.right]), value.closed]}
            case pd.Period():
                return {"period": [value.ordinal, value.freqstr]}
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
        for kind, (cls, _) in _TEXTS.items():
            if isinstance(value, cls):
                return {kind: str(value)}
        if id(value) in parts:
            return {"same": parts[id(value)][0]}
        own = value if type(value) in TAGS else stand_in(value, where)
        parts[id(value)] = len(parts), value
        named = ({k: node(v, f"{where}.{k}") for k, v in held.items()} for held in _contents(own))
        return {"part": [TAGS[type(own)], *named]}

    return node(model, type(model).__name__)


def _contents(part: Any) -> list[dict[str, Any]]:
    """Its fields and, of an estimator, its arguments and any attributes that a user set."""
    cls: type = type(part)
    declared, state = fields(cls), vars(part)
    is_estimator = isinstance(part, BaseEstimator)
    is_fitted = not is_estimator or any(own.attribute in state for own in declared.values())
    held = {
        key: state.get(own.attribute, ABSENT) if own.optional else getattr(part, own.attribute)
        for key, own in declared.items()
        if is_fitted
    }
    if not is_estimator:
        return [held]
    arguments = part.get_params(deep=False)
    ours = {*arguments, *_NOT_STATE, *cached_names(cls), *(f.attribute for f in declared.values())}
    return [held, arguments, {k: v for k, v in state.items() if k not in ours}]


def to_data(
    tree: Any, read_array: Callable[[int], Array], finish: Callable[[Part], Any] = lambda part: part
) -> Any:
    """The tree as plain values and ``Part``s, or what ``finish`` makes of each part."""
    parts: list[Any] = []

    def value(node: Any) -> Any:
        match node:
            case str() | float() | int() | None:
                return node
            case list():
                return [value(item) for item in node]
            case {"absent": None}:
                return ABSENT
            case {"interval": ends}:
                return pd.Interval(*value(ends))
            case {"period": [ordinal, frequency]}:
                return pd.Period(ordinal=ordinal, freq=frequency)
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
            case {"sparse": [shape, *arrays]}:
                matrix = sparse.csr_array(tuple(value(arrays)), shape=tuple(shape))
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
                return finish(Part(FROZEN, {"estimator": value(estimator)}))
            case {"same": position}:
                return parts[position]
            case {"part": [tag, *held]}:
                position = len(parts)
                parts.append(None)  # a part is numbered before those within it
                named = ({key: value(item) for key, item in own.items()} for own in held)
                parts[position] = finish(Part(tag, *named))
                return parts[position]
        ((kind, text),) = node.items()
        return _TEXTS[kind][1](text)

    return value(tree)


def build(part: Part) -> Any:
    """The object, once its fields prove to be those that its class declares."""
    if part.tag == FROZEN:
        return FrozenEstimator(**part.fields)
    cls: Any = stored_class(part.tag)
    if cls is None:
        raise Refusal(f"holds a {part.tag}, which this release does not have. Upgrade nearwise")
    is_estimator, declared, sizes = issubclass(cls, BaseEstimator), fields(cls), dict[str, int]()
    # An estimator goes through its constructor, so that arguments added later get their defaults.
    built = cls(**part.arguments) if is_estimator else cls.__new__(cls)
    if part.fields.keys() != declared.keys() and (part.fields or not is_estimator):
        raise ValueError(f"{part.tag} lacks or adds {sorted(part.fields.keys() ^ declared.keys())}")
    if part.notes and (not is_estimator or any(hasattr(cls, name) for name in part.notes)):
        raise ValueError(f"an attribute hides a member of {part.tag}")
    vars(built).update(part.notes)
    for key, value in part.fields.items():
        if value is ABSENT and declared[key].optional:
            continue
        if value is ABSENT or not declared[key].admits(value, sizes):
            raise ValueError(f"the field {key} of {part.tag} is not as declared")
        vars(built)[declared[key].attribute] = value
    return built
