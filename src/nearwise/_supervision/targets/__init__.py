"""One class for each kind of target. Importing a kind's module here registers it."""

from typing import Any

import pandas as pd

from nearwise._supervision.targets.base import KINDS, Target, target_array
from nearwise._supervision.targets.classes import Classes
from nearwise._supervision.targets.durations import Durations
from nearwise._supervision.targets.multilabel import MultiLabel
from nearwise._supervision.targets.numbers import Numbers
from nearwise._utils.checks import check_choice
from nearwise._utils.messages import either, warn

__all__ = [
    "Classes",
    "Durations",
    "MultiLabel",
    "Numbers",
    "Target",
    "kind_of_target",
    "read_target",
    "target_array",
]

_FEW_CLASSES = 12
TARGET_CHOICES = ("auto", "classes", "numbers")


def kind_of_target(y: Any) -> str:
    """The last registered kind that claims y, or else "numbers"."""
    return next((name for name, kind in reversed(KINDS.items()) if kind.claims(y)), "numbers")


def read_target(y: Any, n_rows: int, kind: str = "auto") -> Target:
    """Check y and read it as ``kind``. Several columns cannot be classes, and are guessed."""
    if isinstance(y, Target):
        return y
    check_choice("target", kind, TARGET_CHOICES)
    if kind == "auto" or (kind == "classes" and target_array(y).shape[1:] > (1,)):
        kind = kind_of_target(y)
        if kind == "classes":
            warn_of_many_classes(y)
    return KINDS[kind].read(y, n_rows)


def warn_of_many_classes(y: Any) -> None:
    """Ages and counts look just like the codes of classes, so a guess of classes is said aloud."""
    values = pd.Series(target_array(y).ravel()).dropna().infer_objects()
    is_guessed = values.dtype.kind in "iuf" and str(getattr(y, "dtype", "")) != "category"
    if is_guessed and (count := values.nunique()) > _FEW_CLASSES:
        remedy = either('target="numbers"', "--target-type numbers")
        warn(
            f"The target's whole numbers from {values.min():g} to {values.max():g} are taken as "
            f"{count} classes, in no order. If they are a quantity, such as an age, add {remedy}."
        )
