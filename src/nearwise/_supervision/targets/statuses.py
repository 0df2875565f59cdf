"""What the values of a status column mean: censoring, or one of the causes."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._utils.messages import either, listing
from nearwise._utils.schema import stored
from nearwise._utils.types import Array
from nearwise._utils.words import name_words

_FLAGS = {"true": 1.0, "yes": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "n": 0.0}
_EVENT = re.compile(r"1\.0|(1: ?)?(dead|death|died|deceased|event)")
_CENSORING = re.compile(
    r"0\.0|(0: ?)?((right.)?censor(ed)?|alive|living|survived|none|no.event|\w+.?free|ltfu"
    r"|lost(.to.follow.?up)?)"
)
# Under such a name, 1 or yes says that the event did not happen.
_NAMES_CENSORING = re.compile(
    r"(?<![a-z])(?<!not.)(?<!non.)(is|was|still|right)?"
    r"(censored|cnsr|alive|living|survived|survivor|active|retained|(event|disease).?free)"
)
# Public tables use these both ways round.
_NAMES_EITHER = re.compile(r"(?<![a-z])(cens|censor|censoring|censorship)(?![a-z])")
_MOST_CAUSES = 12


@stored("statuses")
@dataclass(frozen=True)
class Statuses:
    """The event of interest is the first of the causes. The others compete with it."""

    causes: Annotated[list[Any], "causes"] = field(default_factory=lambda: [1])
    # None stands for every other value, and "" for an empty cell.
    censored: Annotated[list[Any] | None, "censored"] = field(default_factory=lambda: [0])

    @classmethod
    def infer(cls, cells: pd.Series, event: Any = None, censored: Any = None) -> Self:
        """From a column's values and its name, and what the user said of them."""
        values = {label_key(value): _label(value) for value in cells.dropna().unique()[::-1]}
        values = dict(sorted(values.items(), key=lambda item: (isinstance(item[0], str), item[0])))
        focus = None if event is None else find_label(event, values, either("event=", "--event"))
        if censored is not None:
            named = censored if isinstance(censored, list | tuple) else [censored]
            values |= {"": ""} if "" in named else {}
            lost = [find_label(one, values, either("censored=", "--censored")) for one in named]
            if focus in lost:
                raise ValueError(f"The status {values[focus]!r} cannot be the event and censoring.")
        elif all(isinstance(key, float) for key in values) and _is_reversed(cells.name, focus):
            return cls([values.get(0.0, 0)], None)
        elif focus is not None and len(values) <= 2:
            lost = [key for key in values if key != focus]
        elif focus is None and all(_plain(key) is not None for key in values):
            return cls()
        elif not (lost := [key for key in values if key != focus and _plain(key) == 0]):
            remedy = (
                f"Name the one that is the event with {either('event=', '--event')}"
                if len(values) <= 2
                else f"Name the one that is censoring with {either('censored=', '--censored')}"
            )
            raise ValueError(
                f"The statuses are {listing(values.values())}, not just 0 and 1. {remedy}."
            )
        causes = sorted((key for key in values if key not in lost), key=lambda key: key != focus)
        if len(causes) > _MOST_CAUSES:
            raise ValueError(
                f"The status has {len(causes):,} causes. Join the rarer ones, to leave at most "
                f"{_MOST_CAUSES}."
            )
        return cls([values[key] for key in causes] or [1], [values[key] for key in lost])

    def codes(self, cells: pd.Series) -> Array:
        """0 for a censored time, each cause's place from 1, and NaN for a gap."""
        known = {label_key(value): 0 for value in self.censored or []}
        known |= {label_key(value): code for code, value in enumerate(self.causes, 1)}

        def code(value: Any) -> int:
            if (key := label_key(value)) in known:
                return known[key]
            if self.censored is None or _plain(key) == 0:
                return 0
            if _plain(key) == 1 and len(self.causes) == 1:
                return 1
            raise ValueError(
                f"The status {str(value)!r} is neither censoring nor one of the model's causes, "
                f"{listing(self.causes, _MOST_CAUSES)}."
            )

        places, values = pd.factorize(cells)
        return np.asarray(np.array([*map(code, values), known.get("", np.nan)])[places])

    def labels(self) -> Array:
        """What stands for each code in results: 0 and 1, or with several causes their names."""
        if len(self.causes) == 1:
            return np.array([0, 1])
        if all(isinstance(cause, int | float) and cause != 0 for cause in self.causes):
            return np.array([0, *self.causes])
        return np.array(["censored", *self.causes], dtype=object)

    @property
    def says_censored(self) -> bool:
        """Whether the value that is taken for censoring is plainly that."""
        return self.censored is None or any(_plain(label_key(one)) == 0 for one in self.censored)

    @property
    def sorted_order(self) -> list[int]:
        """The causes' places, in the order of their names."""
        keys = [(isinstance(cause, str), cause) for cause in self.causes]
        return sorted(range(len(keys)), key=keys.__getitem__)


def names_censoring(name: Any) -> bool:
    """Whether a column's name says that its 1 is a censored time."""
    return _NAMES_CENSORING.search(name_words(name)) is not None


def _is_reversed(name: Any, focus: float | str | None) -> bool:
    """Whether 0 is the event, as in CDISC's CNSR, whose other numbers are reasons for censoring."""
    if focus is None and _NAMES_EITHER.search(name_words(name)):
        raise ValueError(
            f"Under the name {str(name)!r}, 1 is the event in some tables and censoring in others. "
            f"Say which with {either('event=1 or censored=1', '--event 1 or --censored 1')}."
        )
    return focus in (None, 0.0) and names_censoring(name)


def label_key(value: Any) -> float | str:
    """What 1, "1.0", True and "Yes" share."""
    text = str(value).strip().casefold()
    try:
        return _FLAGS[text] if text in _FLAGS else float(text)
    except ValueError:
        return text


def _label(value: Any) -> int | float | str:
    key = label_key(value)
    if isinstance(key, str) or str(value).strip().casefold() in _FLAGS:
        return str(value).strip()
    return int(key) if key.is_integer() else key


def _plain(key: float | str) -> int | None:
    """1 or 0 for a value that says by itself that it is the event or censoring."""
    return 1 if _EVENT.fullmatch(str(key)) else 0 if _CENSORING.fullmatch(str(key)) else None


def find_label(
    value: Any, values: dict[float | str, Any], option: str, among: str = "statuses"
) -> float | str:
    """The key of the one of ``values`` that an option names."""
    if (key := label_key(value)) not in values:
        raise ValueError(
            f"{option} names {str(value)!r}, but the {among} are {listing(values.values(), 12)}."
        )
    return key
