"""Reading each outcome of a study as numbers, and what to beware of in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._benefit.levels import PLAIN_PAIRS, find_level, read_levels
from nearwise._benefit.study import Study, check_sizes, smallest_arm
from nearwise._benefit.targets import Cells, for_each
from nearwise._benefit.wild import wild_values
from nearwise._math.survival import kaplan_meier
from nearwise._utils.checks import check_choice, check_number
from nearwise._utils.messages import counted, either, listing, warn
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

FEW_EVENTS = 10  # in an arm


@stored("protocol")
@dataclass(frozen=True)
class Protocol:
    """What a fit was told of one outcome, and what it warned of."""

    better: Annotated[str, "better"]
    event: Annotated[Any, "event"]  # the outcome or status that counts as 1, if they are words
    horizon: Annotated[float | None, "horizon"] = None  # if it is censored
    cautions: Annotated[list[str], "cautions"] = field(default_factory=list)

    @property
    def sign(self) -> int:
        """1 if a higher outcome is better, else -1."""
        return 1 if self.better == "higher" else -1


@dataclass(frozen=True)
class Outcome:
    """One outcome of a study's patients."""

    name: str | None  # for messages: None if it is the only one
    protocol: Protocol
    # (n,) NaN where unknown. If censored: 1 for no event by the horizon, 0 for an event.
    seen: Array
    y: Array  # (n,) what is averaged: ``seen``, or its stand-in under censoring
    bounds: tuple[float, float] | None  # its two values, if it is binary
    stretch: list[float]  # for each arm, how many events a seen one stands for
    time: Array | None = None  # (n,) if it is censored

    @property
    def observed(self) -> Array:
        return np.asarray(~np.isnan(self.seen if self.time is None else self.time))

    @property
    def title(self) -> str:
        return _title(self.name)

    def reordered(self, order: Array) -> Self:
        time = None if self.time is None else self.time[order]
        return replace(self, seen=self.seen[order], y=self.y[order], time=time)

    def cautioned(self, caution: str, advice: str = "") -> Self:
        """Warn, and keep the caution for the summary. ``advice`` may name rows, so is not kept."""
        warn(f"{caution} {advice}".strip())
        cautions = [*self.protocol.cautions, caution]
        return replace(self, protocol=replace(self.protocol, cautions=cautions))

    def count_events(self, study: Study) -> tuple[Array, Array]:
        """How many of each arm's patients lack its commonest value, and that value: (n_arms,) each.

        The count is inf where under half of them have it.
        """
        counts, usual = np.empty((2, len(study.arms)))
        for arm in range(len(study.arms)):
            own = (study.arm == arm) & ~np.isnan(self.seen)
            values, sizes = np.unique(self.seen[own], return_counts=True)
            usual[arm] = values[sizes.argmax()]
            is_rare = 2 * sizes.max() >= own.sum()
            counts[arm] = study.n_units(own & (self.seen != usual[arm])) if is_rare else np.inf
        return counts, usual

    def plain_means(self, study: Study) -> Array:
        """Each arm's mean, with no regard to the columns: (n_arms,)."""
        weights = study.weight * self.observed * (study.arm == np.c_[: len(study.arms)])
        if self.time is None:
            return np.asarray(weights @ np.nan_to_num(self.seen) / weights.sum(axis=1))
        return kaplan_meier(np.nan_to_num(self.time), self.seen == 0, weights).survival[:, -1]


def read_outcomes(
    given: dict[str, Cells], study: Study, *, better: Any, event: Any, horizon: Any
) -> list[Outcome]:
    """The study's outcomes. Each argument is as ``BenefitEstimator`` takes it."""
    names = list(given)
    if len(names) > 1 and event is not None and not isinstance(event, Mapping | list | tuple):
        remedy = either("event={NAME: VALUE}", "--event COL=VALUE")
        raise ValueError(f"With several outcomes, say whose event that is: {remedy}.")
    horizons = for_each("horizon", horizon, names)
    timed = [
        own is not None and given[n].time is not None
        for n, own in zip(names, horizons, strict=True)
    ]
    if horizon is not None and not any(timed):
        remedy = either("give y as the columns 'event' and 'time'", "add --status")
        raise ValueError(f"A horizon is for a censored outcome: {remedy}.")
    directions = for_each("better", better, names, whole=True)
    outcomes = []
    for name, *told in zip(
        names, directions, for_each("event", event, names), horizons, strict=True
    ):
        check_choice("better", told[0], ("higher", "lower"))
        outcomes.append(_read(name if len(names) > 1 else None, given[name], study, *told))
    return outcomes


def with_few_events_noted(outcome: Outcome, study: Study) -> Outcome:
    """With a caution if an arm has few events, or few patients without one."""
    counts, usual = outcome.count_events(study)
    if counts[arm := int(counts.argmin())] >= FEW_EVENTS:
        return outcome
    if outcome.time is not None:
        had = f"{'had the' if usual[arm] else 'surely had no'} event by the horizon"
    elif outcome.bounds is None:
        had = f"had a value other than {usual[arm]:g}"
    else:
        had = f"had the value {sum(outcome.bounds) - usual[arm]:g}"
    of = f" of {outcome.title}" * (outcome.name is not None)
    return outcome.cautioned(
        f"Few events{of}: in the arm {str(study.arms[arm])!r}, "
        f"{counted(int(counts[arm]), 'patient')} {had}. The intervals allow for that, but only a "
        "large effect can be seen."
    )


def _title(name: str | None) -> str:
    return "the outcome" if name is None else f"the outcome {name!r}"


def _read(
    name: str | None, cells: Cells, study: Study, better: str, event: Any, horizon: Any
) -> Outcome:
    known, title = cells.known[study.rows], _title(name)
    check_sizes(study, known, title)
    seen, rows, ones = np.full(len(known), np.nan), study.rows[known], [1.0] * len(study.arms)
    if cells.time is None:
        seen[known], event = _as_numbers(cells.values.iloc[rows], event, name)
        outcome = Outcome(name, Protocol(better, event), seen, seen, None, ones)
        outcome = _without_wild(outcome, study)
    else:
        time, happened = seen.copy(), np.zeros(len(known), dtype=bool)
        time[known] = _as_times(cells.time.iloc[rows], title)
        happened[known], event = _as_status(cells.values.iloc[rows], event, name)
        horizon = _horizon(horizon, time[known], title)
        seen[time >= horizon] = 1.0
        seen[happened & (time <= horizon)] = 0.0
        outcome = Outcome(name, Protocol(better, event, horizon), seen, seen, None, ones, time)
        _check_follow_up(outcome, study)
    values = np.unique(outcome.seen[~np.isnan(outcome.seen)]).tolist()
    if len(values) < 2:
        where = f" at the horizon of {horizon:g}" if cells.time is not None else ""
        raise ValueError(
            f"Every patient has the same outcome{f' {name!r}' * bool(name)}{where}, so there is no "
            "effect to estimate."
        )
    if lacking := int((~known).sum()):
        outcome = outcome.cautioned(
            f"{counted(lacking, 'patient')} with other outcomes had no value of {title}.",
            "That biases its result if the reason has to do with how they fared.",
        )
    return replace(outcome, bounds=(values[0], values[1])) if len(values) == 2 else outcome


def _without_wild(outcome: Outcome, study: Study) -> Outcome:
    known = np.flatnonzero(outcome.observed)
    most = max(2, min(len(known) // 100, smallest_arm(study)[0] // 10))
    if not len(wild := known[wild_values(outcome.seen[known], most)]):
        return outcome
    seen = outcome.seen.copy()
    seen[wild] = np.nan
    named = ", ".join(f"'{outcome.seen[at]:g}' in row {study.rows[at] + 1}" for at in wild[:5])
    return replace(outcome, seen=seen, y=seen).cautioned(
        f"Left out {counted(len(wild), 'wild value')} of {outcome.title}, far beyond all others.",
        f"Check {named} (counting from 1). To keep a true one, use the outcome's logarithm.",
    )


def _as_numbers(cells: pd.Series, event: Any, name: str | None) -> tuple[Array, Any]:
    """The outcomes as numbers, and the word that counts as 1 if they are words."""
    numbers, title = pd.to_numeric(cells, errors="coerce"), "T" + _title(name)[1:]
    if cells.dtype.kind in "cMm":
        raise ValueError("Complex data not supported, nor dates: the outcome must be real numbers.")
    if event is None and numbers.notna().all():
        values = numbers.to_numpy(dtype=float)
        if np.isinf(values).any():
            raise ValueError(f"{title} holds an infinity (inf). Correct it or leave it empty.")
        return values, None
    if event is None and numbers.nunique() > 2:
        row = numbers.index[numbers.isna()][0]
        raise ValueError(
            f"{title} in row {row + 1} (counting from 1) is {cells[row]!r}, not a number. "
            "Correct it or leave it empty."
        )
    levels, codes = read_levels(cells)
    if event is None and len(levels) > 1 and tuple(levels) not in PLAIN_PAIRS:
        raise ValueError(
            f"The outcomes{f' of {name!r}' * bool(name)} are {listing(levels.values())}. Name the "
            f"one to count, by {_event_argument(name)}, and say whether more of it is better."
        )
    key = list(levels)[-1] if event is None else find_level("event", event, levels, "outcomes")
    return 1.0 * (codes == list(levels).index(key)), levels[key]


def _as_status(cells: pd.Series, event: Any, name: str | None) -> tuple[Array, Any]:
    """Whether each time ended in the event, and the status that means so if it had to be named."""
    levels, codes = read_levels(cells)
    if event is not None:
        key = find_level("event", event, levels, "statuses")
        return codes == list(levels).index(key), levels[key]
    for pair in PLAIN_PAIRS:
        if set(levels) <= set(pair):
            return np.array([key == pair[1] for key in levels])[codes], None
    raise ValueError(
        f"The statuses of {_title(name)} are {listing(levels.values())}. Name the one that is the "
        f"event, by {_event_argument(name)}. The others count as censored."
    )


def _event_argument(name: str | None) -> str:
    if name is None:
        return either("event=", "--event")
    return either(f"event={{{name!r}: VALUE}}", f"--event {name}=VALUE")


def _as_times(cells: pd.Series, title: str) -> Array:
    if cells.dtype.kind in "cM":
        raise ValueError(
            f"The times of {title} must be durations, not dates. Subtract each patient's start."
        )
    numbers = cells / pd.Timedelta(days=1) if cells.dtype.kind == "m" else cells
    times = pd.to_numeric(numbers, errors="coerce").to_numpy(dtype=float)
    if len(bad := np.flatnonzero(~(np.isfinite(times) & (times >= 0)))):
        raise ValueError(
            f"The time of {title} in row {cells.index[bad[0]] + 1} (counting from 1) is "
            f"{str(cells.iloc[bad[0]])!r}, but must be a number, 0 or more."
        )
    return np.asarray(times)


def _horizon(given: Any, times: Array, title: str) -> float:
    if given is not None:
        check_number("horizon", given, strict=True)
        return float(given)
    horizon = float(np.quantile(times, 0.5, method="higher"))
    warn(
        f"The horizon of {title} was taken as {horizon:g}, the median time. Choose the one that "
        f"matters, by {either('horizon=', '--horizon')}, before you look at the results."
    )
    return horizon


def _check_follow_up(outcome: Outcome, study: Study) -> None:
    """An arm's survival is unknown past its last time, unless that was an event."""
    assert outcome.time is not None
    for arm, value in enumerate(study.arms):
        own = outcome.observed & (study.arm == arm)
        last = outcome.time[own].max()
        if np.isnan(outcome.seen[own & (outcome.time == last)]).any():
            raise ValueError(
                f"The horizon of {outcome.title} is {outcome.protocol.horizon:g}, but no patient "
                f"of the arm {str(value)!r} was followed past {last:g}. Choose an earlier one, in "
                "the times' units."
            )
