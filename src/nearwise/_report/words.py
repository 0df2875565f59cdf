"""Numbers and a user's names, as a report writes them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.wording import chance as chance
from nearwise._columns.parsing.text import spell
from nearwise._utils.messages import counted
from nearwise._utils.messages import number as number

count = counted
_LONGEST = 80


def percent(share: float) -> str:
    """A share to a tenth of a percent."""
    return f"{share:z.1%}"


def short(text: str, longest: int = _LONGEST) -> str:
    """The text, cut if it is long."""
    return text if len(text) <= longest else text[: longest - 1] + "…"


def cell(value: Any) -> str:
    """A name or a cell of any type."""
    if isinstance(value, list | tuple | np.ndarray):
        return f"({count(len(value), 'number')})"
    if pd.isna(value):
        return "(empty)"
    if isinstance(value, float | np.floating) and not float(value).is_integer():
        return number(float(value), 5)
    return short(spell(value))


def quoted(value: Any) -> str:
    """A name, set off from the sentence around it."""
    return f"“{cell(value)}”"


def joined(parts: Iterable[str]) -> str:
    """Such as "a, b and c"."""
    *rest, last = parts
    return f"{', '.join(rest)} and {last}" if rest else last
