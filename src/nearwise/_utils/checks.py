"""Checks of arguments and of numeric input."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from nearwise._utils.types import Rng, Seed


def check_count(name: str, value: Any, least: int = 1, *, optional: bool = False) -> None:
    """Refuse anything but a whole number of at least ``least`` (or None, if optional)."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, strict: bool = False
) -> None:
    """Refuse anything but a finite number from low to high; ``strict`` leaves out both ends."""
    if not isinstance(value, bool) and isinstance(value, Real) and math.isfinite(value):
        number = float(value)
        if low < number < high or (not strict and number in (low, high)):
            return
    above, below = ("above", "below") if strict else ("of at least", "at most")
    bounds = f"{above} {low:g}" + (f" and {below} {high:g}" if high < math.inf else "")
    raise ValueError(f"{name} must be a number {bounds}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    """Refuse a value that is not among the choices."""
    if not any(np.ndim(value) == 0 and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def make_rng(random_state: Seed) -> Rng:
    """A generator from anything that scikit-learn or NumPy takes as a seed."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31 - 1))
    if not isinstance(random_state, np.random.Generator):
        check_count("random_state", random_state, 0, optional=True)
    return np.random.default_rng(random_state)


def draw_seeds(rng: Rng, count: int) -> list[int]:
    """Seeds for tasks, drawn before dispatch so that no result depends on who runs them."""
    return [int(seed) for seed in rng.integers(2**31 - 1, size=count)]
