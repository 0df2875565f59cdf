"""Times to an event, some of them censored, with competing causes and late entry."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from nearwise._math.cox import RiskSets
from nearwise._supervision.targets.base import Target, check_any_known, target_kind
from nearwise._supervision.targets.statuses import Statuses
from nearwise._utils.messages import either, row_name, warn
from nearwise._utils.types import Array

_STATUS_NAME = re.compile(r"(?i)event|stat|cens|dea[dt]|died|delta|relaps|recur|fail|churn")
_TIME_NAME = re.compile(r"(?i)time|days|weeks|months|years|duration|surv|follow|tenure|^t$")


@target_kind
@dataclass(frozen=True, eq=False)
class Durations(Target):
    """A row is at risk after its entry, up to and at its time.

    ``known`` holds, for each cause, a row's events less those expected of an average row that was
    followed as long: its martingale residual.
    """

    kind = "durations"
    per_row = ("known", "time", "cause", "entry")

    time: Annotated[Array, "time: float[rows]"]  # NaN where unlabelled
    # 0 is censored, 1 is the event of interest, and the causes that compete with it follow.
    cause: Annotated[Array, "cause: int[rows]"]
    entry: Annotated[Array, "entry: float[rows]"]  # 0 unless late
    statuses: Annotated[Statuses, "statuses"] = field(default_factory=Statuses)
    has_entry: Annotated[bool, "has_entry"] = False  # whether y had that column

    @classmethod
    def claims(cls, y: Any) -> bool:
        """Only scikit-survival's array says by itself that it is censored."""
        fields = getattr(getattr(y, "dtype", None), "names", None) or ()
        return len(fields) == 2 and y.dtype[0].kind == "b"

    @classmethod
    def read(cls, y: Any, n_rows: int, event: Any = None, censored: Any = None) -> Self:
        """``event`` and ``censored`` are statuses that the user named."""
        if not isinstance(y, cls):
            y = cls.parse(y, n_rows, Statuses.infer(_columns(y)[0], event, censored))
        check_any_known(~y.is_labelled)
        y.take(np.flatnonzero(y.is_labelled)).check_order()
        return y

    @classmethod
    def parse(cls, y: Any, n_rows: int, statuses: Statuses) -> Self:
        """As ``read``, for rows that need not be enough to learn from."""
        status, exits, entries = _columns(y)
        if len(exits) != n_rows:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows} and {len(exits)}."
            )
        time, cause = _durations(exits), statuses.codes(status)
        _check_gaps(time, cause, statuses)
        time[np.isnan(cause)] = np.nan
        entry = np.zeros(n_rows) if entries is None else _entries(entries, time)
        cause = np.where(np.isnan(time), 0, cause).astype(np.int64)
        return cls(np.empty(0), time, cause, entry, statuses, entries is not None).with_residuals()

    def read_more(self, y: Any, n_rows: int) -> Self:
        return y if isinstance(y, type(self)) else self.parse(y, n_rows, self.statuses)

    def joined(self, other: Self) -> Self:
        return super().joined(other).with_residuals()

    def with_residuals(self) -> Self:
        """With ``known`` as these rows alone give it."""
        known = np.full((len(self.time), len(self.statuses.causes)), np.nan)
        if len(rows := np.flatnonzero(~np.isnan(self.time))):
            for at, sets in enumerate(replace(self, known=known).take(rows).risk_sets()):
                known[rows, at] = sets.event - sets.expected(np.zeros(len(rows)))
        return replace(self, known=known)

    def risk_sets(self, weight: Array | None = None) -> list[RiskSets]:
        """For each cause. Every row must be labelled."""
        sets = RiskSets.of(self.time, self.event, weight, self.entry)
        codes = range(1, len(self.statuses.causes) + 1)
        return [replace(sets, event=1.0 * (self.cause == code)) for code in codes]

    @property
    def event(self) -> Array:
        """Which rows had the event of interest."""
        return np.asarray(self.cause == 1)

    @property
    def horizon(self) -> float:
        """A round time that a good part of the rows were followed to."""
        low, high = np.nanquantile(self.time, [0.5, 0.8])
        high = high or np.nanmax(self.time) or 1.0
        years = [1825, 365] if 365 <= high < 40_000 else []  # such times are nearly always days
        power = 10 ** np.floor(np.log10(high))
        rounded = [high // step * step for step in (*years, power, power / 2, power / 10)]
        return float(f"{next((time for time in rounded if time >= low > 0), high):.6g}")

    def check_order(self) -> None:
        """Refuse rows of which none is known to have outlasted another."""
        if not self.event.any():
            raise ValueError("No case has had the event, so there is nothing to learn.")
        if self.event.all() and not np.ptp(self.time):
            raise ValueError(f"All {len(self.time)} sample(s) end at one time: nothing to learn.")

    def outcomes(self, rows: Array) -> Array:
        time = self.time[rows]
        status = np.where(np.isnan(time), np.nan, self.statuses.labels()[self.cause[rows]])
        return np.stack([time, status, self.entry[rows]][: 2 + self.has_entry], axis=-1)

    @property
    def outcome_names(self) -> list[str]:
        return ["time", "event", "entry"][: 2 + self.has_entry]

    def coded(self, rows: Array | slice = slice(None)) -> Array:
        """Of the event of interest."""
        return self.known[rows][..., :1]

    def mean(self, weight: Array | None) -> Array:
        """The share of the rows that ended in each cause."""
        ended = self.cause[:, None] == np.arange(1, self.n_outputs + 1)
        return np.asarray(np.average(ended, axis=0, weights=weight))

    def to_frame(self) -> pd.DataFrame:
        """These rows as a y in which 0 or "censored" is censoring."""
        cells = self.outcomes(np.arange(len(self.time)))
        return pd.DataFrame(cells, columns=self.outcome_names).infer_objects()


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


def _columns(y: Any) -> tuple[pd.Series, pd.Series, pd.Series | None]:
    """The statuses, times and any entries: by name, or else by which column has more values."""
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    is_named = isinstance(y, pd.DataFrame | Mapping) or getattr(np.asarray(y).dtype, "names", None)
    frame = pd.DataFrame(y if is_named or np.ndim(y) == 2 else {}).infer_objects()
    if Durations.claims(y):  # its flag is the event, under any name
        frame.columns = pd.Index(["event", "time"])
    named = {str(name).casefold(): cells for name, cells in frame.items()}
    if {"event", "time"} <= set(named):
        return named["event"], named["time"], named.get("entry")
    if frame.shape[1] != 2:
        raise ValueError(
            "y must be a frame with the columns 'event' and 'time', and 'entry' if rows enter "
            "late, or scikit-survival's array."
        )
    first, second = frame.iloc[:, 0], frame.iloc[:, 1]

    def likeness(cells: pd.Series) -> tuple[bool, bool, int]:
        return cells.dtype.kind == "b", bool(cells.dropna().isin([0, 1]).all()), -cells.nunique()

    return (first, second, None) if likeness(first) >= likeness(second) else (second, first, None)


def _durations(cells: pd.Series) -> Array:
    if cells.dtype.kind == "m":
        cells = cells / pd.Timedelta(days=1)
    time = pd.to_numeric(cells.astype(object), errors="coerce").to_numpy(float, copy=True)
    if (bad := cells.notna().to_numpy() & ~(np.isfinite(time) & (time >= 0))).any():
        at = int(bad.argmax())
        raise ValueError(
            f"A time must be a duration, 0 or more, but is {str(cells.iloc[at])!r} in "
            f"{row_name(cells.index[at])}. Correct it or leave it empty."
        )
    return np.asarray(time)


def _entries(cells: pd.Series, time: Array) -> Array:
    entry = np.where(np.isnan(time), 0.0, _durations(cells))
    if np.isnan(entry).any():
        raise ValueError(
            f"The entry is empty in {row_name(cells.index[np.isnan(entry).argmax()])}. Give 0 for "
            "a row that was followed from the start."
        )
    if (early := time < entry).any():
        at = int(early.argmax())
        raise ValueError(
            f"The exit, {time[at]:g}, is before the entry, {entry[at]:g}, in "
            f"{row_name(cells.index[at])}. Both must be times on one clock, such as ages."
        )
    return entry


def _check_gaps(time: Array, cause: Array, statuses: Statuses) -> None:
    """Refuse gaps that tell of the outcome, since the rows that are left would misstate risks."""
    is_blank, has_status = np.isnan(time), ~np.isnan(cause)
    for rows, name, remedy in (
        (cause == 0, "censored rows", "the time at which each was last seen"),
        (cause > 0, "rows with an event", "the time of each event"),
    ):
        rest = has_status & ~rows
        counts = [[(own & is_blank).sum(), (own & ~is_blank).sum()] for own in (rows, rest)]
        shares = [blank / max(blank + filled, 1) for blank, filled in counts]
        if shares[0] > shares[1] + 0.05 and fisher_exact(counts, "greater").pvalue < 1e-3:
            raise ValueError(
                f"The time is empty in {shares[0]:.0%} of the {name} and {shares[1]:.0%} of the "
                f"others, so leaving them out would misstate every risk. Fill in {remedy}."
            )
    n_blank = int((~has_status & ~is_blank).sum())
    is_plain = any(cause == 0) and statuses.says_censored
    if n_blank > max(2, 0.05 * len(time)) and not is_plain:
        raise ValueError(
            f"{n_blank:,} rows have a time and no status. If they are censored, say so with "
            + either('censored="".', '--censored "".')
            + " If not, leave them out."
        )
