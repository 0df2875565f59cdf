"""Who can be looked at: the rows of a table of new people, and then the model's cases."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from nearwise._columns.kinds.base import KINDS
from nearwise._columns.parsing.column import IMAGE_FOLDER
from nearwise._columns.parsing.text import spell, text_of
from nearwise._metrics.table_estimator import roles_of
from nearwise._utils.messages import listing
from nearwise._utils.types import Array
from nearwise._workflows.queries import NewRows

MOST_FIELDS = 2000
_MOST_FOUND, _MOST_LEVELS, _MOST_CHOICES = 8, 12, 300
_UNTYPED = ("image", "vector")  # a typed path would let the page read any picture on the machine


class FormField(NamedTuple):
    """A column on the form."""

    name: str
    noun: str  # what it holds
    choices: list[str]
    is_typed: bool  # whether its value may be changed
    is_filter: bool  # whether cases may be asked to share its value


@dataclass(frozen=True)
class Person:
    """One row, with the arguments of ``similar_cases`` that keep it out of its own cohort."""

    name: str
    cells: dict[str, Any]
    X: pd.DataFrame
    own: dict[str, Any]
    unreadable: list[str]  # the columns whose cells were taken for gaps


class People:
    """Each goes by a number: the new rows come first, and the cases from ``first_case`` on."""

    def __init__(self, model: Any, new: NewRows | None) -> None:
        self.model, self.new, roles = model, new, roles_of(model)
        self.cases, self.points = model.case_table(), model.case_points()
        self._by_id = self.cases.groupby(self.cases["id"].map(shown).to_numpy()).indices
        self.first_case = 0 if new is None else len(new.frame)
        self._is_by_name = hasattr(model, "feature_names_in_")
        self._has_ids = not np.array_equal(self.cases["id"], self.cases.index)
        target, has_groups = model.cases_.target, model.cases_.groups is not None
        self.outcomes = [] if target is None else list(target.columns(np.arange(0)))
        front = ["id", *["group"] * has_groups, *self.outcomes]
        # A column that is named like one of those has been given a prefix.
        self.cells = self.cases.drop(columns=front)
        self.cells = self.cells.rename(columns={f"input_{name}": name for name in front})
        self.kept = list(self.cells)
        self._lost = {} if new is None else model.encoder_.unreadable(new.X)
        names = _names(self.cases["id"], self.cases.index, self._has_ids)
        if new is not None:
            names = np.append(_names(new.ids, range(self.first_case), bool(new.id_column)), names)
        self.names = pd.Series(names, dtype="string")
        self._folded = self.names.str.casefold()
        used = [name for name, kind in model.column_types_.items() if kind != "ignored"]
        if len(used) > MOST_FIELDS:
            raise ValueError(
                f"The model has {len(used):,} columns, and the page's form at most "
                f"{MOST_FIELDS:,}. Use `nearwise cohort`."
            )
        taken = {*model.column_types_, *roles.targets, roles.group, roles.weight}
        self.used, others = used, [name for name in self.kept if name not in taken]
        self.fields = [self._field(name) for name in used + others * self._is_by_name]

    def find(self, text: str) -> list[dict[str, Any]]:
        """The first few whose name holds this text, with those that are it in front."""
        text = text.strip().casefold()
        exact = np.flatnonzero(self._folded.isin([text, f"row {text}"]))
        holding = np.flatnonzero(self._folded.str.contains(text, regex=False))
        found = pd.unique(np.append(exact, holding[:_MOST_FOUND]))[: _MOST_FOUND + len(exact)]
        return [
            {"who": who, "name": self.names[who], "is_case": who >= self.first_case}
            for who in found[: 10 * _MOST_FOUND].tolist()
        ]

    def person(self, who: int | None, changes: dict[str, str]) -> Person:
        """With these cells typed over. None is somebody of whom nothing else is known."""
        cells: dict[str, Any] = dict.fromkeys(field.name for field in self.fields)
        row, own = ({}, {}) if who is None else self._row(who)
        cells |= {name: row[name] for name in cells if name in row}
        for field in self.fields:
            if field.is_typed and field.name in changes:
                cells[field.name] = self._typed(field.name, changes[field.name].strip())
        columns = cells if self._is_by_name else self.model.column_types_
        X = pd.DataFrame({name: [cells.get(name)] for name in columns})
        X = X if self._is_by_name else X.set_axis(range(X.shape[1]), axis=1)
        if self.new is not None and IMAGE_FOLDER in self.new.frame.attrs:
            X.attrs[IMAGE_FOLDER] = self.new.frame.attrs[IMAGE_FOLDER]
        lost = self._lost if who in range(self.first_case) else {}
        unreadable = [name for name, rows in lost.items() if rows[who] and name not in changes]
        unreadable += list(self.model.encoder_.unreadable(X))
        name = "A new person" if who is None else self.names[who]
        return Person(name, cells, X, own, list(dict.fromkeys(unreadable)))

    def places(self, lines: pd.DataFrame, point: Array) -> Array:
        """Which of ``cases`` the lines of ``similar_cases`` are, for a row at this point."""
        found = []
        for name, distance in zip(lines["neighbor_id"].tolist(), lines["distance"], strict=True):
            rows = self._by_id[shown(name)]  # several, if the visits of one patient share an ID
            gaps = np.linalg.norm(self.points[rows] - point, axis=1)
            found.append(rows[np.abs(gaps - distance).argmin()])
        return np.array(found, dtype=np.intp)

    def _row(self, who: int) -> tuple[dict[str, Any], dict[str, Any]]:
        if who not in range(len(self.names)):
            raise ValueError("There is no such row. Load the page again.")
        has_groups = self.model.cases_.groups is not None
        if self.new is not None and who < self.first_case:
            new = self.new.frame.iloc[[who]]
            own = {"ids": text_of(new[self.new.id_column])} if self.new.id_column else {}
            own |= {"groups": text_of(new[self.new.group])} if self.new.group and has_groups else {}
            if not self._is_by_name:
                return dict(zip(self.model.column_types_, self.new.X[who], strict=True)), own
            return {str(name): cells.iloc[0] for name, cells in new.items()}, own
        if lacking := [name for name in self.used if name not in self.kept]:
            raise ValueError(
                f"The model does not keep its cases' values of {listing(lacking, 3)}. To look at "
                "a case, give its table as TABLE."
            )
        at = who - self.first_case
        case = self.cases.iloc[[at]]
        own = {"groups": case["group"].to_numpy()} if has_groups else {}
        if self._has_ids and case["id"].notna().all():
            own["ids"] = case["id"].to_numpy()
        else:
            own["among"] = np.arange(self.model.cases_.records.n_rows) != case.index[0]
        return {str(name): cells.iloc[at] for name, cells in self.cells.items()}, own

    def _typed(self, name: str, text: str) -> Any:
        """The form shows numbers with a decimal point, whatever the training file had."""
        with suppress(ValueError):
            is_text = name in self.kept and self.cells[name].dtype.kind not in "iuf"
            if self.model.column_types_.get(name) == "number" and not is_text:
                return number if isfinite(number := float(text)) else text
        return text or None

    def _field(self, name: str) -> FormField:
        kind, encoder = self.model.column_types_.get(name, "category"), self.model.encoder_
        cells = self.cells[name] if name in self.kept else pd.Series()
        is_few = 0 < cells.nunique() <= _MOST_LEVELS
        choices = sorted(map(spell, cells.dropna().unique())) if is_few else []
        if kind == "category" and name in encoder.columns:
            choices = encoder.encoder_of(encoder.columns.index(name)).choices
        is_typed, is_filter = kind not in _UNTYPED, is_few or kind == "category"
        return FormField(name, KINDS[kind].noun, choices[:_MOST_CHOICES], is_typed, is_filter)


def shown(cell: Any) -> str:
    """A cell as the form shows it."""
    if pd.api.types.is_list_like(cell):
        return f"({len(cell):,} numbers)"
    return "" if pd.isna(cell) else spell(cell)


def _names(ids: Any, places: Sequence[int], has_ids: bool) -> Array:
    numbered = np.char.add("row ", np.asarray(places).astype(str)).astype(object)
    names = text_of(pd.Series(np.asarray(ids))) if has_ids else numbered
    return np.where(pd.isna(names), numbered, names)
