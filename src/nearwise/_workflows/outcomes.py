"""The target's columns as a predictor's ``y``."""

import csv
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.names import find_class
from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.text import meaning, spell, text_of
from nearwise._supervision.targets import Durations, kind_of_target, warn_of_many_classes
from nearwise._supervision.targets.durations import read_events
from nearwise._utils.messages import listing, row_name
from nearwise._utils.types import Array
from nearwise._workflows.dataset import Dataset


@dataclass(frozen=True)
class Outcomes:
    """``y`` is a series, or a frame for several targets. Several of classes are 0/1 labels."""

    y: Any
    kind: str  # "classes", "numbers" or "durations"
    labels: dict[str, list[Any]] = field(default_factory=dict)  # what 0 and 1 stand for

    @property
    def known(self) -> Array:
        """Which rows have a target."""
        return np.asarray(pd.DataFrame(self.y).notna().all(axis=1))


def read_outcomes(data: Dataset, kind: str = "auto") -> Outcomes:
    """Read the targets as ``kind``: "classes", "numbers", or what they seem to be."""
    columns = [_values(data, name, kind) for name in data.targets]
    if kind == "auto" and len(columns) == 1:
        if (kind := kind_of_target(columns[0])) == "classes":
            warn_of_many_classes(columns[0])
    elif kind == "auto":
        two_valued = all(column.nunique() <= 2 for column in columns)
        texts = any(column.dtype == object for column in columns)
        kind = "classes" if two_valued or texts else "numbers"
    if kind == "numbers":
        return Outcomes(columns[0] if len(columns) == 1 else pd.concat(columns, axis=1), kind)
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


def read_durations(data: Dataset, event: str | None, *, learning: bool = True) -> Outcomes:
    """The two targets as a time and its status. ``event`` is the status that is not a censoring."""
    if len(data.targets) != 2:
        raise ValueError("A time and its status must be two different columns.")
    time, status = _values(data, data.targets[0], "numbers", learning=False), data.targets[1]
    cells = pd.Series(text_of(data.frame[status]), time.index)
    try:
        if event is None:
            happened = read_events(cells)
        else:
            if learning:
                find_class(event, cells.dropna().unique(), "--event")
            is_event = {cell: meaning(cell) == meaning(event) for cell in cells.dropna().unique()}
            happened = cells.map(is_event).to_numpy(np.float64)
        y = pd.DataFrame({"time": time, "event": happened})
        (Durations.read if learning else Durations.parse)(y, len(y))
    except ValueError as error:
        raise ValueError(f"{data.source}, columns {listing(data.targets)}: {error}") from None
    return Outcomes(y, "durations", {} if event is None else {status: [None, event]})


def outcomes_like(model: Any, data: Dataset, labels: dict[str, list[Any]]) -> Any:
    """The targets of more cases for a fitted predictor, spelled as it knows them."""
    if hasattr(model, "predict_survival"):
        return read_durations(
            data, next((own[1] for own in labels.values()), None), learning=False
        ).y
    if not hasattr(model, "classes_"):
        columns = [_values(data, name, "numbers", learning=False) for name in data.targets]
        return columns[0] if len(columns) == 1 else pd.concat(columns, axis=1)
    columns = []
    for name, known in zip(data.targets, labels.values() or [model.classes_], strict=True):
        cells = _values(data, name, "classes", learning=False)
        source = f"{data.source}, column {name!r}"
        found = {cell: known[find_class(cell, known, source)] for cell in cells.dropna().unique()}
        columns.append(cells.astype(object).map(found))
    return _as_flags(columns, labels) if labels else _as_classes(columns[0])


def _values(data: Dataset, name: str, kind: str, *, learning: bool = True) -> pd.Series:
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
    if learning:
        _check_varied(values, subject)
    return values


def _check_varied(values: pd.Series, subject: str) -> None:
    known = values.dropna()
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
    spellings = {value: spell(value) for value in values.dropna().unique()}
    if all(_is_integer(text) for text in spellings.values()):
        labels: dict[Any, Any] = {value: int(text) for value, text in spellings.items()}
    else:
        labels = dict(spellings)
    codes = pd.Index(list(labels), dtype=object).get_indexer(values.astype(object))
    cells = np.array([*labels.values(), None], dtype=object)[codes]
    column = pd.Series(cells, values.index, object, values.name)
    return column if (codes < 0).any() else column.infer_objects()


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
