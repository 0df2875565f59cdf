"""The target's columns as a predictor's ``y``. Import this inside a command's body."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cli.console import counted, say
from nearwise._cli.loading import Cases
from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.text import fold, meaning, spell
from nearwise._supervision.targets.reading import target_kind
from nearwise._utils.messages import listing, row_name
from nearwise._utils.types import Array


@dataclass(frozen=True)
class Outcomes:
    """``y`` is a series, or a frame for several targets. Several of classes are 0/1 labels."""

    y: Any
    kind: str  # "classes" or "numbers"
    labels: dict[str, list[Any]] = field(default_factory=dict)  # what 0 and 1 stand for

    @property
    def known(self) -> Array:
        """Which rows have a target."""
        return np.asarray(pd.DataFrame(self.y).notna().all(axis=1))


def read_outcomes(cases: Cases, kind: str = "auto") -> Outcomes:
    """Read the targets as ``kind``: "classes", "numbers", or what they seem to be."""
    columns = [_values(cases, name, kind) for name in cases.targets]
    if kind == "auto" and len(columns) == 1:
        kind = target_kind(columns[0])
    elif kind == "auto":
        two_valued = all(column.nunique() <= 2 for column in columns)
        texts = any(column.dtype == object for column in columns)
        kind = "classes" if two_valued or texts else "numbers"
    if kind == "numbers":
        return Outcomes(columns[0] if len(columns) == 1 else pd.concat(columns, axis=1), kind)
    classes = [_as_classes(column) for column in columns]
    if len(classes) == 1:
        return Outcomes(classes[0], kind)
    labels = {str(column.name): _two_labels(column, cases) for column in classes}
    return Outcomes(_as_flags(classes, labels), kind, labels)


def outcomes_like(model: Any, cases: Cases, labels: dict[str, list[Any]]) -> Any:
    """The targets of more cases for a fitted predictor, spelled as it knows them."""
    if not hasattr(model, "classes_"):
        columns = [_values(cases, name, "numbers", learning=False) for name in cases.targets]
        return columns[0] if len(columns) == 1 else pd.concat(columns, axis=1)
    columns = []
    for name, known in zip(cases.targets, labels.values() or [model.classes_], strict=True):
        cells = _values(cases, name, "classes", learning=False)
        source = f"{cases.source}, column {name!r}"
        found = {cell: known[find_class(cell, known, source)] for cell in cells.dropna().unique()}
        columns.append(cells.astype(object).map(found))
    return _as_flags(columns, labels) if labels else _as_classes(columns[0])


def find_class(given: Any, classes: Any, source: str) -> int:
    """The position of the class that a user means, whatever its letter case."""
    names = [spell(label) for label in classes]
    for key in (str, fold, meaning):
        found = [at for at, name in enumerate(names) if key(name) == key(spell(given))]
        if len(found) == 1:
            return found[0]
    raise ValueError(f"{source}: {spell(given)!r} is not one of the classes {listing(names, 12)}.")


def say_outcomes(outcomes: Outcomes, cases: Cases) -> None:
    """Say how the target was taken, and how many rows lack it."""
    known = outcomes.y[outcomes.known]
    if outcomes.kind == "numbers":
        taken = f"numbers from {known.to_numpy().min():,.7g} to {known.to_numpy().max():,.7g}"
    elif outcomes.labels:
        taken = "labels of two classes each"
    else:
        counts = known.value_counts()
        shown = ", ".join(f"{spell(name)} ({count:,})" for name, count in counts[:10].items())
        taken = f"{len(counts):,} classes: {shown}{', ...' * (len(counts) > 10)}"
    numeric = all(cases.frame[name].dtype.kind in "iuf" for name in cases.targets)
    other = "classes" if outcomes.kind == "numbers" else "numbers"
    say(
        f"Target {listing(cases.targets)} is taken as {taken}."
        + f" To change that: --target-type {other}" * numeric
    )
    if missing := len(outcomes.y) - len(known):
        say(f"Left out {counted(missing, 'row')} with no target.")


def _values(cases: Cases, name: str, kind: str, *, learning: bool = True) -> pd.Series:
    """A column as floats, or as text in which Yes and yes are one."""
    cells, subject = cases.frame[name], f"{cases.source}: the target {name!r}"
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


def _two_labels(column: pd.Series, cases: Cases) -> list[Any]:
    labels = sorted(column.dropna().drop_duplicates().tolist(), key=lambda v: str(meaning(str(v))))
    if len(labels) != 2:
        raise ValueError(
            f"{cases.source}: several targets must all be numbers, or all have two classes, but "
            f"{column.name!r} has {len(labels)} classes. Fit one model for each."
        )
    return labels


def _as_flags(columns: list[pd.Series], labels: dict[str, list[Any]]) -> pd.DataFrame:
    flags = [
        column.astype(object).map({no: 0.0, yes: 1.0}).astype(np.float64)
        for column, (no, yes) in zip(columns, labels.values(), strict=True)
    ]
    return pd.concat(flags, axis=1)
