"""An estimator's fitted state changes whole or not at all."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from nearwise._utils.schema import fields

Method = TypeVar("Method", bound=Callable[..., Any])


def cached_names(cls: type) -> list[str]:
    """The attributes that an instance derives from its fields when it first needs them."""
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return [name for name, member in members if isinstance(member, functools.cached_property)]


def fresh_fit(method: Method) -> Method:
    """For ``fit``: a failure changes nothing, and a success keeps nothing of the last fit."""
    return _on_draft(method, keep_fields=False)


def whole_update(method: Method) -> Method:
    """For a method that changes a fitted estimator: a failure changes nothing."""
    return _on_draft(method, keep_fields=True)


def _on_draft(method: Method, keep_fields: bool) -> Method:
    @functools.wraps(method)
    def swapping(self: Any, *args: Any, **kwargs: Any) -> Any:
        cls: type = type(self)
        draft = copy.copy(self)
        forgotten = [] if keep_fields else [field.attribute for field in fields(cls).values()]
        for name in (*forgotten, *cached_names(cls)):
            vars(draft).pop(name, None)
        method(draft, *args, **kwargs)
        self.__dict__ = vars(draft)  # one step, so no other thread sees half a model
        return self

    return cast(Method, swapping)
