"""The y of a fit as named outcomes, and the arguments that say something of each."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._benefit.levels import as_column
from nearwise._columns.names import find_column, match_columns
from nearwise._supervision.targets import target_array
from nearwise._utils.checks import check_number
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.types import Array, Table

MAX_OUTCOMES = 12
NET = "net"  # the name of the weighted sum of the outcomes
_STATUS_NAME = re.compile(r"(?i)^((os|pfs|dfs|rfs|vital)[\W_]?)?(status|event|cens\w*)$")
_TIME_NAME = re.compile(r"(?i)time|day|week|month|year|duration|follow")


class Cells(NamedTuple):
    """One outcome as it was given, for every row of the table."""

    values: pd.Series  # of a censored outcome, whether the event was seen
    time: pd.Series | None = None

    @property
    def known(self) -> Array:
        known = (
            self.values.notna() if self.time is None else self.values.notna() & self.time.notna()
        )
        return np.asarray(known)


def split_outcomes(y: Any, n_rows: int) -> dict[str, Cells]:
    """Each outcome by its name. Columns named ``event`` and ``time`` are one, "survival"."""
    if y is None:
        raise ValueError("BenefitEstimator requires y to be passed, but the target y is None.")
    given = _named_parts(y)
    if given is None:
        name = getattr(y, "name", None)
        return {"outcome" if name is None else str(name): Cells(as_column("y", y, n_rows))}
    if not 0 < len(given) <= MAX_OUTCOMES:
        raise ValueError(f"y holds {len(given)} outcomes, but must hold 1 to {MAX_OUTCOMES}.")
    names = [name for name, _ in given]
    pair = match_columns(("event", "time"), names)
    outcomes: list[tuple[str, Cells]] = []
    for at, (name, part) in enumerate(given):
        if len(pair) < 2 or at not in pair.values():
            outcomes.append((name, _one_outcome(name, part, n_rows)))
        elif at == pair["time"]:
            event, time = (as_column(key, given[pair[key]][1], n_rows) for key in ("event", "time"))
            outcomes.append(("survival", Cells(event, time)))
    if len(found := dict(outcomes)) < len(outcomes):
        raise ValueError(f"Two outcomes have one name: {listing(names, 12)}. Rename one.")
    return found


def for_each(argument: str, value: Any, names: list[str], *, whole: bool = False) -> list[Any]:
    """An argument's value for each outcome: from a dict by name, a list by place, or one for all.

    A dict gives None for an outcome that it leaves out, unless it has to be ``whole``.
    """
    if isinstance(value, Mapping | pd.Series):
        source = f"y (see {argument})"
        named = {find_column(str(name), names, source): own for name, own in value.items()}
        if whole and (absent := [name for name in names if name not in named]):
            raise ValueError(f"{argument} says nothing of the outcome {listing(absent)}. Add it.")
        return [named.get(name) for name in names]
    if not isinstance(value, list | tuple | np.ndarray):
        return [value] * len(names)
    if len(value) != len(names):
        raise ValueError(
            f"{argument} holds {len(value)} value(s), but the outcomes are {listing(names, 12)}."
        )
    return list(value)


def read_outcome_weights(weights: Any, names: list[str]) -> Array | None:
    """What a gain of one unit in each outcome is worth: (n_outcomes,)."""
    if weights is None:
        return None
    argument = either("outcome_weights", "--outcome-weight")
    if len(names) < 2:
        raise ValueError(f"{argument} weighs several outcomes, but there is only {names[0]!r}.")
    if NET in names:
        raise ValueError(f"{NET!r} is the name of the net benefit. Rename that outcome.")
    values = for_each(argument, weights, names, whole=True)
    for name, value in zip(names, values, strict=True):
        if isinstance(value, Real) and float(value) < 0:
            raise ValueError(
                f"The weight of {name!r} is negative. Give its size, and say that lower is better "
                f"by {either('better=', '--better')}."
            )
        check_number(f"The weight of {name!r}", value)
    if not any(values):
        raise ValueError("Every outcome's weight is zero. At least one must be above zero.")
    return np.array(values, dtype=float)


def target_columns(outcomes: dict[str, Cells], rows: Array) -> pd.DataFrame:
    """Every column of the outcomes, for the search for copies of them in X."""
    return pd.concat(
        [part.iloc[rows] for cells in outcomes.values() for part in cells if part is not None],
        axis=1,
    )


def warn_of_parted_times(outcomes: dict[str, Cells], X: Table) -> None:
    """A time whose status is another outcome, or a column of X, would be taken as uncensored."""
    plain = {name: own.values for name, own in outcomes.items() if own.time is None}
    times = [name for name in plain if _TIME_NAME.search(name) and plain[name].nunique() > 2]
    columns = [*plain.items(), *(X.items() if times and isinstance(X, pd.DataFrame) else ())]
    flags = [n for n, cells in columns if _STATUS_NAME.search(str(n)) and cells.nunique() == 2]
    if flags and times:
        remedy = either(
            "give the two in y, as the columns 'time' and 'event'",
            f"use --target {times[0]} --status {flags[0]}",
        )
        warn(
            f"{times[0]!r} is taken as a plain number. If {flags[0]!r} says whether that time was "
            f"censored, the result misleads: {remedy}."
        )


def _named_parts(y: Any) -> list[tuple[str, Any]] | None:
    """The parts of a y that has several, or names its one."""
    if hasattr(y, "to_pandas") and hasattr(y, "schema"):  # polars or Arrow
        y = y.to_pandas()
    if isinstance(y, Mapping | pd.DataFrame):
        return [(str(name), part) for name, part in y.items()]
    array = target_array(y)
    if fields := array.dtype.names:
        # scikit-survival's array holds the event and then the time, under any names.
        is_survival = len(fields) == 2 and array.dtype[0].kind == "b"
        names = ("event", "time") if is_survival else fields
        return [(name, array[own]) for name, own in zip(names, fields, strict=True)]
    if array.ndim == 2 and array.shape[1] > 1:
        return [(f"y{at}", column) for at, column in enumerate(array.T)]
    return None


def _one_outcome(name: str, part: Any, n_rows: int) -> Cells:
    if _named_parts(part) is None:
        return Cells(as_column(f"The outcome {name!r}", part, n_rows))
    first, *more = split_outcomes(part, n_rows).values()
    if more:
        raise ValueError(
            f"The outcome {name!r} must be one column, or the two columns 'event' and 'time'."
        )
    return first
