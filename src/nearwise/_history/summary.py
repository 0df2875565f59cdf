"""One row for each subject and index date, from the events that were known before it."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.inputs import as_table
from nearwise._columns.names import find_column
from nearwise._columns.parsing.text import commonest_spellings, spell
from nearwise._history.events import DAY, read_subjects, read_times, read_values, split_by_code
from nearwise._history.windows import range_and_trend
from nearwise._utils.checks import check_count, check_number
from nearwise._utils.messages import counted, either, listing, progress, warn
from nearwise._utils.types import Array

WINDOWS, MAX_CODES = (30, 365), 100
MAX_CELLS = 2**30
_OF_VALUES = ("min", "max", "trend")
_NAME = re.compile(r"(.+)__(last|days_since|count|min|max|trend)(?:_(\d+(?:\.\d+)?)d)?", re.DOTALL)

Feature = tuple[str, float]  # a statistic and its window in days, which is inf for all the past


def summarize_history(
    rows: Any,
    events: Any,
    *,
    id: str,
    index_date: str,
    date: str,
    code: str | None = None,
    value: str | Sequence[str] | None = None,
    windows: Sequence[float] = WINDOWS,
    max_codes: int = MAX_CODES,
    like: Any = None,
) -> pd.DataFrame:
    """Add to each row a summary of its subject's events before its index date.

    Nothing on or after that date has any effect. Where an event has a time of day, and the index
    date too, the event counts if it is earlier. An event with a bare date counts from the next day.

    Parameters
    ----------
    rows : frame
        A row for each subject and index date, with any other columns.
    events : frame
        A row for each visit, result or code, in any order.
    id : str
        The column of both that names the subject.
    index_date, date : str
        The columns of ``rows`` and of ``events`` that hold dates, or else numbers of days.
    code : str, optional
        The column of ``events`` that says what was measured or recorded.
    value : str or list of str, optional
        The columns of ``events`` that hold results: numbers, or words such as "positive".
    windows : list of float, default=(30, 365)
        How many days to look back. The whole past is always summarized too.
    max_codes : int, default=100
        Keep the codes that most subjects have.
    like : fitted estimator, optional
        Make exactly the columns that this model learned from, whichever codes occur here.

    Returns
    -------
    DataFrame
        ``rows`` and, for each code, CODE__days_since, CODE__count and CODE__count_30d for each
        window. A code with values has CODE__last and, if they are numbers, CODE__min, CODE__max and
        CODE__trend (the slope per day), also for each window.

    Examples
    --------
    >>> import pandas as pd
    >>> import nearwise as nw
    >>> rows = pd.DataFrame({"patient": [7], "admitted": ["2024-03-01"]})
    >>> days = ["2024-02-10", "2024-02-20", "2024-03-01"]
    >>> labs = pd.DataFrame({"patient": 7, "taken": days, "crp": [5.0, 25.0, 180.0]})
    >>> table = nw.summarize_history(
    ...     rows, labs, id="patient", index_date="admitted", date="taken", value="crp"
    ... )
    >>> table.loc[0, ["crp__last", "crp__days_since", "crp__trend_30d"]].astype(float).tolist()
    [25.0, 10.0, 2.0]
    """
    for window in windows:
        check_number("A window", window, strict=True)
    check_count("max_codes", max_codes)
    rows, events = _frame(rows, "rows"), _frame(events, "events")
    ids = _column(rows, id, "rows"), _column(events, id, "events")
    subject, owner = read_subjects(*ids, are_new=like is not None)
    times = read_times(_column(rows, index_date, "rows"), _column(events, date, "events"))
    dated = np.flatnonzero((subject >= 0) & ~np.isnan(times.asked))
    if n_blank := len(rows) - len(dated):
        warn(f"No history for {counted(n_blank, 'row')} with no {id!r} or no {index_date!r}.")
    if n_blank := int(np.isnan(times.known[owner >= 0]).sum()):
        warn(f"Left out {counted(n_blank, 'event')} with no {date!r}.")

    # Later events are dropped first, so that they do not even choose the columns or their types.
    latest = np.full(subject.max(initial=0) + 2, -np.inf)
    np.maximum.at(latest, subject[dated], times.asked[dated])
    past = np.flatnonzero(times.known < latest[owner])
    progress(f"Of {counted(len(events), 'event')}, {len(past):,} are before a row's index date.")
    found = dict(_series(events, past, code, value))
    if like is None:
        kept = {name: found[name] for name in _commonest(found, owner, max_codes)}
        kinds = dict[str, str]()
    else:
        wanted, kinds = _features_of(like)
        kept = _respelled(found, list(wanted), code or "")
    values = read_values(kept, kinds, events.attrs.get("conventions", {}).get("number"))
    if like is None:
        wanted = {name: _features(own, windows) for name, own in values.items()}
    plan = _plan(wanted, kept, rows, is_like=like is not None)

    # A complex number sorts by subject and then by time, so one search finds each row's stretch.
    asked = subject[dated] + 1j * times.asked[dated]
    order = asked.argsort(kind="stable")
    asked, back = asked[order], np.full(len(rows), -1)
    back[dated[order]] = np.arange(len(dated))
    columns = {}
    for name, features in plan.items():
        own = kept[name].index.to_numpy()
        keys = owner[own] + 1j * times.known[own]
        order = keys.argsort(kind="stable")
        history = keys[order], times.happened[own[order]], values[name][order]
        answers = dict(_summarize(*history, asked, {window for _, window in features}))
        for feature in features:
            cells = answers[feature]
            columns[_name(name, feature)] = pd.api.extensions.take(cells, back, allow_fill=True)
    added = pd.DataFrame(columns, rows.index, copy=False)
    table = pd.concat([rows.drop(columns=list(columns), errors="ignore"), added], axis=1)
    table.attrs = rows.attrs
    return table


def _summarize(
    keys: Array, happened: Array, values: Array, asked: Array, windows: set[float]
) -> Iterator[tuple[Feature, Array]]:
    """Every feature of one code's sorted events, for the sorted subjects and dates ``asked``."""
    stops, firsts = keys.searchsorted(asked), _search(keys, asked, np.inf)
    starts = np.array([_search(keys, asked, window) for window in windows])
    since = (asked.imag - np.append(np.nan, happened)[stops * (stops > firsts)]) / DAY
    yield ("days_since", np.inf), since
    for window, own in zip(windows, starts, strict=True):
        yield ("count", window), (stops - own).astype(np.int32)
    has_value = np.isfinite(values) if values.dtype != object else pd.notna(values)
    before = np.append(0, has_value.cumsum())  # from a place among events to one among values
    values, stops = values[has_value], before[stops]
    yield ("last", np.inf), np.append(np.nan, values)[stops * (stops > before[firsts])]
    if values.dtype != object:
        for window, own in zip(windows, starts, strict=True):
            low, high, slope = range_and_trend(happened[has_value], values, before[own], stops)
            yield from {("min", window): low, ("max", window): high}.items()
            yield ("trend", window), slope * DAY


def _search(keys: Array, asked: Array, window: float) -> Array:
    opening = asked.copy()
    opening.imag -= np.round(window * DAY)
    return keys.searchsorted(opening)


def _series(
    events: pd.DataFrame, past: Array, code: str | None, value: str | Sequence[str] | None
) -> Iterator[tuple[str, pd.Series]]:
    """Each code's values, or each column's if there are no codes, by position in ``events``."""
    names = [value] if isinstance(value, str) else list(value or ())
    columns = [_column(events, name, "events") for name in names]
    columns = columns or [pd.Series(np.full(len(events), np.nan, np.float32), name="events")]
    if code is None:  # a table of visits, in which an empty cell was not measured
        for cells in columns:
            yield str(cells.name), cells.take(past).dropna() if names else cells.take(past)
        return
    for label, own in split_by_code(_column(events, code, "events").take(past)):
        for cells in columns:
            yield f"{label}_{cells.name}" if len(columns) > 1 else label, cells.take(past[own])


def _commonest(series: dict[str, pd.Series], owner: Array, most: int) -> list[str]:
    if len(series) <= most:
        return sorted(series)
    warn(
        f"Kept the {most:,} of {len(series):,} codes that most subjects have. For more, raise "
        f"{either('max_codes', '--max-codes')}, or first join the codes into broader ones."
    )
    counts = {name: len(pd.unique(owner[cells.index])) for name, cells in series.items()}
    return sorted(sorted(series, key=lambda name: (-counts[name], name))[:most])


def _respelled(found: dict[str, pd.Series], wanted: list[str], code: str) -> dict[str, pd.Series]:
    """The series of each wanted name, however it is spelled here. One that is absent is empty."""
    priority = np.repeat([1, 0], [len(wanted), len(found)])
    names = commonest_spellings([*wanted, *found], priority, code)[len(wanted) :]
    known = dict(zip(names, found.values(), strict=True)) | found
    return {name: known.get(name, pd.Series(np.empty(0))) for name in wanted}


def _features(values: Array, windows: Sequence[float]) -> list[Feature]:
    has_values = bool(pd.notna(values).any())
    windowed = ["count", *_OF_VALUES * (has_values and values.dtype != object)]
    spans = [*sorted(set(windows)), np.inf]
    latest = [("last", np.inf)] * has_values + [("days_since", np.inf)]
    return latest + [(statistic, window) for window in spans for statistic in windowed]


def _name(series: str, feature: Feature) -> str:
    statistic, window = feature
    return f"{series}__{statistic}" + f"_{spell(window)}d" * (window < np.inf)


def _features_of(model: Any) -> tuple[dict[str, list[Feature]], dict[str, str]]:
    """What the names of a model's columns ask for, and the kind of each code's values."""
    wanted, kinds = dict[str, list[Feature]](), {}
    for column, kind in getattr(model, "column_types_", {}).items():
        if not (parts := _NAME.fullmatch(column)):
            continue
        series, statistic, window = parts.groups()
        wanted.setdefault(series, []).append((statistic, float(window or "inf")))
        if statistic in _OF_VALUES or (statistic == "last" and kind == "number"):
            kinds[series] = "number"
        elif statistic == "last" and kind != "ignored":
            kinds.setdefault(series, "category")
    if not wanted:
        raise ValueError(
            f"{either('like', '--like')} needs a model that was fitted on a summary of history, "
            "with columns such as 'crp__last'."
        )
    return wanted, kinds


def _plan(
    wanted: dict[str, list[Feature]], found: dict[str, pd.Series], rows: pd.DataFrame, is_like: bool
) -> dict[str, list[Feature]]:
    """The features to make. Those that an earlier table of events gave the rows are kept."""
    names = {series: [_name(series, one) for one in own] for series, own in wanted.items()}
    present = {series for series, own in names.items() if rows.columns.isin(own).any()}
    if present and not is_like:
        raise ValueError(f"The rows already have columns for {listing(sorted(present))}.")
    if len(rows) * (width := sum(map(len, names.values()))) > MAX_CELLS:
        raise ValueError(
            f"{len(rows):,} rows of {width:,} columns are past the limit of {MAX_CELLS:,} cells. "
            "Ask for fewer codes or windows, or split the rows."
        )
    if not any(map(len, found.values())):
        warn(
            "No event of these rows is before its index date"
            + " and has a code of the model" * is_like
            + "."
        )
    return {name: own for name, own in wanted.items() if name not in present or len(found[name])}


def _frame(table: Any, name: str) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        table, names = as_table(table)
        if names is None:
            raise ValueError(f"{name} must be a frame with named columns.")
    return table


def _column(table: pd.DataFrame, name: str, role: str) -> pd.Series:
    """By position, whatever the frame's index."""
    names = [str(own) for own in table.columns]
    at = names.index(find_column(name, names, f"The table of {role}"))
    return table.iloc[:, at].reset_index(drop=True)
