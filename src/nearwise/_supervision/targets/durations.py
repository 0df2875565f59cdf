"""Times to an event, some of them censored."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._math.cox import RiskSets
from nearwise._math.measures import Measure
from nearwise._math.survival_measures import concordance, integrated_brier
from nearwise._supervision.targets.base import Predictions, Target, check_any_known, target_kind
from nearwise._utils.messages import either, listing, row_name, warn
from nearwise._utils.types import Array

_HAPPENED = dict.fromkeys(
    ("1", "1.0", "true", "yes", "y", "dead", "died", "deceased", "event"), 1.0
)
_HAPPENED |= dict.fromkeys(("0", "0.0", "false", "no", "n", "alive", "living", "censored"), 0.0)
_STATUS_NAME = re.compile(r"(?i)event|stat|cens|dea[dt]|died|delta|relaps|recur|fail|churn")
_TIME_NAME = re.compile(r"(?i)time|days|weeks|months|years|duration|surv|follow|tenure|^t$")


@target_kind
@dataclass(frozen=True, eq=False)
class Durations(Target):
    """``known`` holds each row's events less those expected of an average row followed as long."""

    kind = "durations"
    per_row = ("known", "time", "event")

    time: Annotated[Array, "time: float[rows]"]  # NaN where unlabelled
    event: Annotated[Array, "event: bool[rows]"]

    @classmethod
    def claims(cls, y: Any) -> bool:
        """Only scikit-survival's array says by itself that it is censored."""
        fields = getattr(getattr(y, "dtype", None), "names", None) or ()
        return len(fields) == 2 and y.dtype[0].kind == "b"

    @classmethod
    def read(cls, y: Any, n_rows: int) -> Self:
        target = cls.parse(y, n_rows)
        check_any_known(~target.is_labelled)
        target.take(np.flatnonzero(target.is_labelled)).check_order()
        return target

    @classmethod
    def parse(cls, y: Any, n_rows: int) -> Self:
        """As ``read``, for rows that need not be enough to learn from."""
        status, cells = _two_columns(y)
        if len(cells) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} and {len(cells)}."
            )
        if cells.dtype.kind == "m":
            cells = cells / pd.Timedelta(days=1)
        time = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, copy=True)
        if (bad := cells.notna().to_numpy() & ~(np.isfinite(time) & (time >= 0))).any():
            at = int(bad.argmax())
            raise ValueError(
                f"A time must be a duration, 0 or more, but is {str(cells.iloc[at])!r} in "
                f"{row_name(cells.index[at])}. Correct it or leave it empty."
            )
        event = read_events(status)
        time[np.isnan(event)] = np.nan
        known, rows = np.full((n_rows, 1), np.nan), np.flatnonzero(~np.isnan(time))
        if len(rows):
            sets = RiskSets.of(time[rows], event[rows])
            known[rows, 0] = sets.event - sets.expected(np.zeros(len(rows)))
        return cls(known, time, (event == 1) & ~np.isnan(time))

    def read_more(self, y: Any, n_rows: int) -> Self:
        return self.parse(y, n_rows)

    def check_order(self) -> None:
        """Refuse rows of which none is known to have outlasted another."""
        if not self.event.any():
            raise ValueError("No case has had the event, so there is nothing to learn.")
        if self.event.all() and not np.ptp(self.time):
            raise ValueError(f"All {len(self.time)} sample(s) end at one time: nothing to learn.")

    def outcomes(self, rows: Array) -> Array:
        time = self.time[rows]
        return np.stack([time, np.where(np.isnan(time), np.nan, self.event[rows])], axis=-1)

    @property
    def outcome_names(self) -> list[str]:
        return ["time", "event"]

    def mean(self, weight: Array | None) -> Array:
        """The share of the rows that had the event."""
        return np.array([np.average(self.event, weights=weight)])

    def to_frame(self) -> pd.DataFrame:
        """A y that gives these rows again."""
        return pd.DataFrame(self.outcomes(np.arange(len(self.time))), columns=self.outcome_names)

    def measures(
        self, given: Predictions, weight: Array, names: Any
    ) -> Iterator[tuple[str, Measure]]:
        """``given`` holds risks, and the chances of no event by the times ``names``."""
        assert given.probabilities is not None
        yield "concordance", concordance(self.time, self.event, given.predicted[:, 0], weight)
        brier = integrated_brier(self.time, self.event, given.probabilities, names, weight)
        yield "integrated Brier score", brier


def read_events(status: pd.Series) -> Array:
    """1 for an event, 0 for a censored time, and NaN for a gap."""
    codes, values = pd.factorize(status)
    meanings = [_HAPPENED.get(str(value).strip().casefold()) for value in values]
    if None in meanings:
        remedy = either("Give True for the event", "Name the one that is the event with --event")
        raise ValueError(
            f"The statuses are {listing(sorted(map(str, values)))}, not just 0 and 1. {remedy}: "
            "the others count as censored."
        )
    return np.asarray(np.array([*meanings, np.nan])[codes])


def warn_of_censoring(y: Any) -> None:
    """A time and its event are often given as two plain targets."""
    if not isinstance(y, pd.DataFrame) or y.shape[1] != 2:
        return
    for status, time in (y.columns, y.columns[::-1]):
        named = _STATUS_NAME.search(str(status)) or _TIME_NAME.search(str(time))
        if named and y.columns.is_unique and y[status].nunique() == 2 < y[time].nunique():
            remedy = either("MetricSurvival", f"--target {time} --status {status}")
            warn(
                f"{str(time)!r} and {str(status)!r} look like a time and its event. As two plain "
                f"targets, a censored time counts as the time of the event. Use {remedy}."
            )


def _two_columns(y: Any) -> tuple[pd.Series, pd.Series]:
    """The statuses and the times: by name, or else by which column has more values."""
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    is_named = isinstance(y, pd.DataFrame | Mapping) or getattr(np.asarray(y).dtype, "names", None)
    frame = pd.DataFrame(y if is_named or np.ndim(y) == 2 else {}).infer_objects()
    names = [str(name).casefold() for name in frame.columns]
    if {"event", "time"} <= set(names):
        return frame.iloc[:, names.index("event")], frame.iloc[:, names.index("time")]
    if len(names) != 2:
        raise ValueError(
            "y must be a frame with the columns 'event' and 'time', or scikit-survival's array."
        )
    first, second = frame.iloc[:, 0], frame.iloc[:, 1]

    def likeness(cells: pd.Series) -> tuple[bool, bool, int]:
        return cells.dtype.kind == "b", bool(cells.dropna().isin([0, 1]).all()), -cells.nunique()

    return (first, second) if likeness(first) >= likeness(second) else (second, first)
