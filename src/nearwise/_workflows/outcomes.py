"""The target's columns as a predictor's ``y``."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.names import find_class
from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.text import meaning, spell, text_of
from nearwise._metrics.table_estimator import roles_of
from nearwise._supervision.targets import Durations, kind_of_target, warn_of_many_classes
from nearwise._supervision.targets.statuses import Statuses, names_censoring
from nearwise._utils.messages import counted, listing, row_name
from nearwise._utils.types import Array
from nearwise._workflows.dataset import Dataset


@dataclass(frozen=True)
class Outcomes:
    """``y`` is a series, or a frame for several targets. Several of classes are 0/1 labels."""

    y: Any
    kind: str  # "classes", "numbers" or "durations"
    labels: dict[str, list[Any]] = field(default_factory=dict)  # what 0, 1, ... stand for
    settings: dict[str, Any] = field(default_factory=dict)  # that the predictor needs to read y

    @property
    def known(self) -> Array:
        """Which rows have a target."""
        return np.asarray(pd.DataFrame(self.y).notna().all(axis=1))


def read_outcomes(data: Dataset, kind: str = "auto") -> Outcomes:
    """Read the targets as ``kind``: "classes", "numbers", or what they seem to be."""
    columns = [_values(data, name, kind) for name in data.targets]
    for column in columns:
        _check_varied(column, data)
    if kind == "auto" and len(columns) == 1:
        if (kind := kind_of_target(columns[0])) == "classes":
            warn_of_many_classes(columns[0])
    elif kind == "auto":
        two_valued = all(column.nunique() <= 2 for column in columns)
        texts = any(column.dtype == object for column in columns)
        kind = "classes" if two_valued or texts else "numbers"
    if kind == "numbers":
        return Outcomes(pd.concat(columns, axis=1).squeeze(axis=1), kind)
    classes = [_as_classes(column) for column in columns]
    if len(classes) == 1:
        return Outcomes(classes[0], kind)
    labels = {str(column.name): _two_labels(column, data) for column in classes}
    return Outcomes(_as_flags(classes, labels), kind, labels)


def in_order(outcomes: Outcomes, data: Dataset, typed: str | None) -> Outcomes:
    """With its classes in the order that was ``typed`` with commas, or that the file declares."""
    if outcomes.kind != "classes" or len(data.targets) > 1:
        return outcomes
    dtype, classes = data.frame[data.targets[0]].dtype, outcomes.y.dropna().unique()
    if typed is not None:
        names = [name.strip() for name in next(csv.reader([typed], skipinitialspace=True))]
    elif getattr(dtype, "ordered", False) and data.path.suffix.lower() != ".dta":
        names = list(map(spell, dtype.categories))  # Stata orders every label, whatever it means
    else:
        return outcomes
    places: dict[int, int] = {}
    for place, name in enumerate(names):
        with suppress(ValueError):  # a class of the scale that no row has
            places.setdefault(find_class(name, classes, "--order"), place)
    if lacking := [name for at, name in enumerate(classes) if at not in places]:
        raise ValueError(f"--order lacks the class {listing(lacking)} of {data.targets[0]!r}.")
    ranked = pd.CategoricalDtype(classes[list(places)].tolist(), ordered=True)
    return replace(outcomes, y=outcomes.y.astype(ranked))


def read_durations(data: Dataset, event: str | None, censored: Sequence[str] = ()) -> Outcomes:
    """The targets as a time, its status and any entry. The statuses are as the user named them."""
    y = _duration_columns(data)
    with _naming_columns(data):
        statuses = Statuses.infer(y["event"].rename(data.targets[1]), event, [*censored] or None)
        target = Durations.read(Durations.parse(y, len(y), statuses), len(y))
    labels = {data.targets[1]: [statuses.censored, *statuses.causes]}
    settings = {"event": statuses.causes[0]} if len(statuses.causes) > 1 else {}
    return Outcomes(target.to_frame().set_axis(y.index), "durations", labels, settings)


def describe_durations(outcomes: Outcomes) -> str:
    """How the times and statuses were read, for a person to check."""
    y = outcomes.y[outcomes.known]
    target = Durations.read(y, len(y), **outcomes.settings)
    ((censored, *causes),) = outcomes.labels.values()
    n_censored, n_events, *rivals = np.bincount(target.cause, minlength=len(causes) + 1)
    parts = [counted(n_events, "event") + f" ({causes[0]!r})" * (censored != [0] or bool(rivals))]
    parts += [f"{n:,} competing ({name!r})" for n, name in zip(rivals, causes[1:], strict=True)]
    entry = ", with late entry" * bool(target.entry.any())
    return (
        f"times of up to {target.time.max():,.7g}{entry}: {', '.join(parts)}, and "
        f"{n_censored:,} censored"
    )


def describe_risks(model: Any, horizons: Sequence[float]) -> str:
    """What a survival model's columns of risk mean, and which horizon was chosen if none given."""
    time = spell(horizons[0] if horizons else model.horizon_)
    clock = "".join(f", counted as in {name!r}" for name in roles_of(model).targets[:1])
    event = (
        "the event" if len(model.causes_) == 1 else f"{model.event_!r}, before a competing cause,"
    )
    advice = "" if horizons else " For another time, add --horizon T."
    return f"risk_by_{time} is the chance of {event} by {time}{clock}.{advice}"


def _durations_like(model: Any, data: Dataset, labels: dict[str, list[Any]]) -> pd.DataFrame:
    """Statuses mean what they did in training, unless the column's name turns them round."""
    y, own = _duration_columns(data), model.cases_.target.statuses
    name, spelled = next(iter(labels.items()), ("event", None))
    statuses = Statuses(spelled[1:], spelled[0]) if spelled else own
    with _naming_columns(data):
        if names_censoring(name) != names_censoring(data.targets[1]) and len(own.causes) == 1:
            statuses = Statuses.infer(y["event"].rename(data.targets[1]))
        target = Durations.parse(y, len(y), statuses)
    words = np.array([(own.censored or ["censored"])[0], *own.causes], dtype=object)
    return y.assign(event=np.where(target.is_labelled, words[target.cause], np.nan)).infer_objects()


def _duration_columns(data: Dataset) -> pd.DataFrame:
    if len(set(data.targets)) != len(data.targets) or len(data.targets) < 2:
        raise ValueError(f"{data.source}: a time and its status must be two different columns.")
    time, status, *entry = data.targets
    y = pd.DataFrame({"time": _values(data, time, "numbers")})
    y["event"] = text_of(data.frame[status])
    return y.assign(entry=_values(data, entry[0], "numbers")) if entry else y


@contextmanager
def _naming_columns(data: Dataset) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{data.source}, columns {listing(data.targets)}: {error}") from None


def outcomes_like(model: Any, data: Dataset, labels: dict[str, list[Any]]) -> Any:
    """The targets of more cases for a fitted predictor, spelled as it knows them."""
    if hasattr(model, "predict_survival"):
        return _durations_like(model, data, labels)
    if not hasattr(model, "classes_"):
        columns = [_values(data, name, "numbers") for name in data.targets]
        return pd.concat(columns, axis=1).squeeze(axis=1)
    columns = []
    for name, known in zip(data.targets, labels.values() or [model.classes_], strict=True):
        cells = _values(data, name, "classes")
        source = f"{data.source}, column {name!r}"
        found = {cell: known[find_class(cell, known, source)] for cell in cells.dropna().unique()}
        columns.append(cells.astype(object).map(found))
    return _as_flags(columns, labels) if labels else columns[0].infer_objects()


def _values(data: Dataset, name: str, kind: str) -> pd.Series:
    """A column as floats, or as text in which Yes and yes are one."""
    cells, subject = data.frame[name], f"{data.source}: the target {name!r}"
    forced = "number" if kind == "numbers" else None if cells.dtype.kind in "iufM" else "category"
    if cells.dtype.kind == "M" or (column := read_column(cells, name, forced)).kind == "vector":
        raise ValueError(f"{subject} must hold classes or numbers.")
    if np.isinf(column.values).any():
        row = row_name(cells.index[np.isinf(column.values).argmax()])
        raise ValueError(f"{subject} holds an infinity in {row}. Correct or empty it.")
    values = pd.Series(column.values, cells.index, np.float64, name)
    if column.kind == "category":
        values = values.map(dict(enumerate(column.labels))).astype(object)
    return values


def _check_varied(values: pd.Series, data: Dataset) -> None:
    known, subject = values.dropna(), f"{data.source}: the target {values.name!r}"
    if not len(known):
        raise ValueError(f"{subject} is empty in every row.")
    if (count := known.nunique()) == 1:
        raise ValueError(
            f"{subject} is constant, with the one class or value {spell(known.iloc[0])!r}, so "
            "there is nothing to learn."
        )
    if values.dtype == object and count == len(known) > 20:
        raise ValueError(f"{subject} is text that never repeats, so it holds no classes.")


def _as_classes(values: pd.Series) -> pd.Series:
    """Whole numbers become integers, so that the class 1 is not written 1.0. 007 stays text."""
    labels: dict[Any, Any] = {value: spell(value) for value in values.dropna().unique()}
    if all(map(_is_integer, labels.values())):
        labels = {value: int(text) for value, text in labels.items()}
    column = values.map(pd.Series(labels, dtype=object))
    return column if column.isna().any() else column.infer_objects()


def _is_integer(text: str) -> bool:
    return text.removeprefix("-").isdecimal() and len(text) < 19 and str(int(text)) == text


def _two_labels(column: pd.Series, data: Dataset) -> list[Any]:
    labels = sorted(column.dropna().drop_duplicates().tolist(), key=lambda v: str(meaning(str(v))))
    if len(labels) != 2:
        raise ValueError(
            f"{data.source}: several targets must all be numbers, or all have two classes, but "
            f"{column.name!r} has {len(labels)} classes. Fit one model for each."
        )
    return labels


def _as_flags(columns: list[pd.Series], labels: dict[str, list[Any]]) -> pd.DataFrame:
    flags = [
        column.astype(object).map({no: 0.0, yes: 1.0}).astype(np.float64)
        for column, (no, yes) in zip(columns, labels.values(), strict=True)
    ]
    return pd.concat(flags, axis=1)
