"""The y of a fit as named outcomes in numbers, and the arguments that say something of each."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._benefit.labels import as_column, keyed_labels
from nearwise._benefit.study import Study
from nearwise._columns.inputs import chosen_columns
from nearwise._columns.names import find_column, match_columns
from nearwise._math.robust import ordinary_range
from nearwise._math.survival import aalen_johansen
from nearwise._supervision.targets import Durations, target_array
from nearwise._supervision.targets.statuses import find_label
from nearwise._utils.checks import check_choice, check_number
from nearwise._utils.messages import counted, either, listing, row_name, warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Table

MAX_OUTCOMES = 12
FEW_EVENTS = 10  # in an arm
NET = "net"  # the name of the weighted sum of the outcomes
_HARM = re.compile(r"(?i)(is|has)?[\W_]?(dead|death|died|deceased|mortality|relapsed?|recurrence)")
_STATUS = re.compile(r"(?i)((os|pfs|dfs|rfs|vital)[\W_]?)?(status|event|cens\w*|cnsr)")
_TIME = re.compile(r"(?i)time|day|week|month|year|duration|follow")


@stored("protocol")
@dataclass(frozen=True)
class Protocol:
    """What a fit was told of one outcome, and what its summary must say of it."""

    better: Annotated[str, "better"]
    event: Annotated[Any, "event"]  # the outcome or status that counts as 1, if they are words
    horizon: Annotated[float | None, "horizon"] = None  # if it is censored
    cautions: Annotated[list[str], "cautions"] = field(default_factory=list)
    # Only the net benefit has these: each outcome's weight, negative where lower is better.
    factors: Annotated[dict[str, float], "factors"] = field(default_factory=dict)

    @property
    def sign(self) -> int:
        """1 if a higher outcome is better, else -1."""
        return 1 if self.better == "higher" else -1


@dataclass(frozen=True)
class Outcome:
    """One outcome. If it is censored, ``values`` are the causes of ``Durations``."""

    name: str
    protocol: Protocol
    values: Array  # (n,) NaN where unknown
    time: Array  # (n,) NaN unless it is censored

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows], time=self.time[rows])

    @property
    def is_known(self) -> Array:
        return np.asarray(~np.isnan(self.values))

    @cached_property
    def seen(self) -> Array:
        """The values or, if it is censored: 0 for the event by the horizon, NaN if lost, else 1."""
        if (horizon := self.protocol.horizon) is None:
            return self.values
        failed = (self.values == 1) & (self.time <= horizon)
        return np.where((self.values > 0) | (self.time >= horizon), 1.0 - failed, np.nan)

    def n_events(self, study: Study) -> list[int]:
        """How many patients of each arm lack its median: if it is binary, have its rarer value."""
        arms = study.members & ~np.isnan(self.seen)
        return [study.n_groups(own & (self.seen != np.median(self.seen[own]))) for own in arms]

    def of_study(self, study: Study) -> Self:
        """For the study's patients alone, once it is checked that they can show an effect."""
        own, title = self.take(study.rows), f"the outcome {self.name!r}"
        study.check_sizes(own.is_known, title)
        cautions, horizon, times = [*own.protocol.cautions], own.protocol.horizon, own.time
        if lacking := int((~own.is_known).sum()):
            cautions.append(f"{counted(lacking, 'patient')} had no value of {title}.")
            warn(f"{cautions[-1]} That biases it if the reason has to do with how they fared.")
        if np.isnan(times).all() and (usual := ordinary_range(own.values[own.is_known])):
            wild = np.flatnonzero((own.values < usual[0]) | (own.values > usual[1]))
            cautions.append(f"Left out {counted(len(wild), 'wild value')} of {title}.")
            named = (f"'{own.values[at]:g}' in {row_name(study.rows[at])}" for at in wild[:5])
            warn(f"{cautions[-1]} Check {', '.join(named)}. To keep a true one, use logarithms.")
            own.values[wild] = np.nan
        if horizon is None and not np.isnan(times).all():
            horizon = float(np.nanquantile(times, 0.5, method="higher"))
            warn(
                f"The horizon of {title} was taken as {horizon:g}, the median time. Choose the one "
                f"that matters, by {either('horizon=', '--horizon')}, before you see the results."
            )
        own = replace(own, protocol=replace(own.protocol, horizon=horizon, cautions=cautions))
        for arm, members in zip(study.arms, study.members * (horizon is not None), strict=True):
            last = np.nanmax(times[members], initial=0)
            if np.isnan(own.seen[members & (times == last)]).any():
                raise ValueError(
                    f"The horizon of {title} is {horizon:g}, but no patient of the arm "
                    f"{str(arm)!r} was followed past {last:g}. Choose an earlier one."
                )
        if pd.Series(own.seen).nunique() < 2:
            where = "" if horizon is None else f" at the horizon of {horizon:g}"
            raise ValueError(f"Every patient has the same outcome {self.name!r}{where}.")
        for arm, count in zip(study.arms, own.n_events(study), strict=True):
            if count < FEW_EVENTS:
                cautions.append(
                    f"Few events: in the arm {str(arm)!r}, {counted(count, 'patient')} had the "
                    f"rarer value of {title}. The intervals allow for that."
                )
        return own


def mean_outcome(seen: Array, time: Array, weight: Array | float) -> Array:
    """Along the last axis. With times it is Kaplan-Meier's survival, or Aalen-Johansen's."""
    known = weight * ~np.isnan(seen)
    total = np.where(known.any(axis=-1), known.sum(axis=-1), np.nan)
    if np.isnan(time).all():
        return np.asarray((known * np.nan_to_num(seen)).sum(axis=-1) / total)
    cause, weight = np.nan_to_num(seen + 1), weight * ~np.isnan(time)
    risk = aalen_johansen(np.nan_to_num(time), cause, np.r_[np.inf], weight).risk[..., 0]
    return np.where(np.isnan(total), np.nan, 1 - risk)


def read_outcomes(y: Any, n_rows: int, said: dict[str, Any]) -> list[Outcome]:
    """Each outcome of every row, by what the estimator's arguments ``said`` of it."""
    if y is None:
        raise ValueError("BenefitEstimator requires y to be passed, but the target y is None.")
    parts = _named_parts(y)
    if not 0 < len(names := [name for name, _ in parts]) <= MAX_OUTCOMES:
        raise ValueError(f"y holds {len(parts)} outcomes, but must hold 1 to {MAX_OUTCOMES}.")
    if len(set(names)) < len(names):
        raise ValueError(f"Two outcomes have one name: {listing(names, 12)}. Rename one.")
    if len(names) > 1 and np.isscalar(said["event"]):
        remedy = either("event={NAME: VALUE}", "--event COL=VALUE")
        raise ValueError(f"With several outcomes, say whose event that is: {remedy}.")
    each = [_for_each(key, said[key], names) for key in ("better", "event", "censored", "horizon")]
    outcomes = [
        _read(name, cells, n_rows, *own) for (name, cells), *own in zip(parts, *each, strict=True)
    ]
    if said["horizon"] is not None and not any(own.protocol.horizon for own in outcomes):
        remedy = either("give y as the columns 'event' and 'time'", "add --status")
        raise ValueError(f"A horizon is for a censored outcome: {remedy}.")
    return outcomes


def _for_each(argument: str, value: Any, names: list[str]) -> list[Any]:
    """An argument's value for each outcome: from a dict by name, a list, or one for all."""
    if isinstance(value, Mapping | pd.Series):
        named = {find_column(str(n), names, f"y (see {argument})"): v for n, v in value.items()}
        return [named.get(name) for name in names]
    if not isinstance(value, list | tuple | np.ndarray) or argument == "censored":
        return [value] * len(names)
    if len(value) != len(names):
        raise ValueError(
            f"{argument} holds {len(value)} value(s), but the outcomes are {listing(names, 12)}."
        )
    return list(value)


def read_net_benefit(weights: Any, outcomes: list[Outcome]) -> Protocol | None:
    """The sum of the outcomes, if ``weights`` say what a gain of one unit in each is worth."""
    names = [own.name for own in outcomes]
    if weights is None:
        return None
    if len(names) < 2:
        argument = either("outcome_weights", "--outcome-weight")
        raise ValueError(f"{argument} weighs several outcomes, but there is only {names[0]!r}.")
    if NET in names:
        raise ValueError(f"{NET!r} is the name of the net benefit. Rename that outcome.")
    factors, sign_by = {}, either("better=", "--better")
    for own, weight in zip(outcomes, _for_each("outcome_weights", weights, names), strict=True):
        if weight is None:
            raise ValueError(f"outcome_weights says nothing of the outcome {own.name!r}. Add it.")
        check_number(f"The weight of {own.name!r}, whose sign {sign_by} gives,", weight)
        factors[own.name] = own.protocol.sign * float(weight)
    if not any(factors.values()):
        raise ValueError("Every outcome's weight is zero. At least one must be above zero.")
    return Protocol("higher", None, factors=factors)


def refuse_parted_times(outcomes: list[Outcome], X: Table, options: dict[str, Any]) -> None:
    """A time whose status is another outcome, or a column of X, would be taken as uncensored."""
    plain = {own.name: pd.Series(own.values) for own in outcomes if np.isnan(own.time).all()}
    times = [name for name, cells in plain.items() if _TIME.search(name) and cells.nunique() > 2]
    if times and isinstance(X, pd.DataFrame):
        names, said = list(map(str, X)), set[int]()
        for option in "ignore", "categorical":
            said |= chosen_columns(option, options.get(option), names, X)
        plain |= {name: X.iloc[:, at] for at, name in enumerate(names) if at not in said}
    flags = [name for name in plain if _STATUS.fullmatch(name) and 1 < plain[name].nunique() < 5]
    if flags and times:
        pair = either("give the two in y as 'time' and 'event'", f"add --status {flags[0]}")
        raise ValueError(
            f"{flags[0]!r} may say whether the time {times[0]!r} was censored. If so, {pair}. If "
            f"not, rename it or name it by {either('categorical=', '--categorical')}."
        )


def _named_parts(y: Any) -> list[tuple[str, Any]]:
    """Each outcome's name and cells. Columns named event and time are one frame, "survival"."""
    if hasattr(y, "to_pandas") and hasattr(y, "schema"):  # polars or Arrow
        y = y.to_pandas()
    if Durations.claims(y):
        return [("survival", y)]
    if not isinstance(y, Mapping | pd.DataFrame):
        array, name = target_array(y), getattr(y, "name", None)
        if not array.dtype.names and (array.ndim != 2 or array.shape[1] == 1):
            return [("outcome" if name is None else str(name), y)]
        y = pd.DataFrame(array).add_prefix("" if array.dtype.names else "y")
    parts = [(str(name), cells) for name, cells in y.items()]
    pair = match_columns(("event", "time"), [name for name, _ in parts])
    if len(pair) == 2:
        both = pd.DataFrame({key: target_array(parts[at][1]) for key, at in pair.items()})
        parts[pair["time"]] = "survival", both
        del parts[pair["event"]]
    return parts


def _read(
    name: str, cells: Any, n_rows: int, better: Any, event: Any, censored: Any, horizon: Any
) -> Outcome:
    if better is not None:
        check_choice("better", better, ("higher", "lower"))
    has_columns = isinstance(cells, Mapping) or getattr(cells, "shape", ())[1:] > (1,)
    if not (has_columns or Durations.claims(cells)):
        values, event = _as_numbers(as_column(f"The outcome {name!r}", cells, n_rows), name, event)
        is_harm = _HARM.fullmatch(str(event)) or (_HARM.fullmatch(name) and event is None)
        protocol = Protocol(better or ("lower" if is_harm else "higher"), event)
        return Outcome(name, protocol, values, np.full(n_rows, np.nan))
    if horizon is not None:
        check_number("horizon", horizon, strict=True)
    times = Durations.read(cells, n_rows, event, censored)
    if times.has_entry:
        raise ValueError(f"The outcome {name!r} must be counted from treatment, with no entry.")
    event, *others = times.statuses.causes
    competing = f"A patient who first had {listing(others)} counts as free of {str(event)!r}."
    event = None if event == 1 and not others else event
    protocol = Protocol(better or "higher", event, horizon, [competing] * bool(others))
    return Outcome(name, protocol, np.where(times.is_labelled, times.cause, np.nan), times.time)


def _as_numbers(cells: pd.Series, name: str, event: Any) -> tuple[Array, Any]:
    """The outcomes as numbers, and the word that counts as 1 if they are words."""
    if cells.dtype.kind in "cMm":
        raise ValueError("Complex data not supported, nor dates: the outcome must be real numbers.")
    numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float)
    bad = np.flatnonzero(cells.notna().to_numpy() & ~np.isfinite(numbers))
    if event is None and not len(bad):
        return numbers, None
    if event is None and pd.Series(numbers).nunique() > 2:
        raise ValueError(
            f"The outcome {name!r} in {row_name(bad[0])} is {str(cells[bad[0]])!r}, not a number "
            "below infinity. Correct it or leave it empty."
        )
    labels, keys = keyed_labels(cells)
    if event is None and not set(labels) <= {0, 1}:
        raise ValueError(
            f"The values of the outcome {name!r} are {listing(labels.values())}. Name the one to "
            f"count, by {either('event=', '--event')}, and say whether more of it is better."
        )
    key = 1 if event is None else find_label(event, labels, "event", "outcomes")
    return np.where(cells.isna(), np.nan, keys == key), None if key == 1 else labels[key]
