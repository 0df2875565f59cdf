"""A table to learn from, and the part that each of its columns plays."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._columns.image_files import image_columns
from nearwise._columns.names import find_column
from nearwise._columns.parsing.column import read_column
from nearwise._columns.parsing.text import text_of
from nearwise._columns.repeated_ids import find_group, has_repeats
from nearwise._io.atomic import current_run
from nearwise._io.reading.images import PATH, SUBFOLDER, is_of_images
from nearwise._io.tables import read_table
from nearwise._metrics.table_estimator import Roles
from nearwise._utils.messages import listing, progress, quietly, row_name
from nearwise._utils.types import Array
from nearwise._workflows.labels import with_labels

Given = dict[str, Any]  # a command's options, by the names that click gives them

# How an option's columns are read. Where two options name a column, the later counts.
_TYPES = {"categorical": "category", "free_text": "category", "numeric": "number"}
_TYPES |= {"ignore": "ignored", "id_column": "id", "group": "id"}


@dataclass(frozen=True)
class Dataset:
    """A table, and the part that each of its columns plays, under the table's own names."""

    path: Path
    frame: pd.DataFrame
    targets: list[str] = field(default_factory=list)
    id_column: str | None = None
    group: str | None = None
    weight: str | None = None
    ignore: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    labels: Path | None = None
    date: str | None = None  # when each row was recorded. The metric sees it too, unless ignored
    free_text: list[str] = field(default_factory=list)
    pretrained: str | None = None
    unnamed_groups: Array | None = None  # those of a column that is ignored, and so not kept
    other_roles: dict[str, str] = field(default_factory=dict)  # such as {"drug": "treatment"}

    @property
    def column_options(self) -> dict[str, Any]:
        """The arguments that tell an estimator how to read ``X``."""
        named = {"categorical": self.categorical, "free_text": self.free_text}
        return {name: own or None for name, own in named.items()} | {"pretrained": self.pretrained}

    @property
    def source(self) -> str:
        """Where the columns come from, for messages."""
        return source_name(self.path, self.labels)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that the metric does not see, and why."""
        single = {self.weight: "weight", self.group: "group", self.id_column: "ID"}
        roles = dict.fromkeys(self.ignore, "ignored") | dict.fromkeys(self.targets, "target")
        roles |= {name: role for name, role in single.items() if name is not None}
        if self.id_column and len(roles) == self.frame.shape[1] and self.id_column in self.images:
            del roles[self.id_column]  # paths name the rows, and are all there is to learn from
        return roles | self.other_roles

    @cached_property
    def images(self) -> dict[str, Array]:
        """Each row's file, or None, in each column of images that is not ignored."""
        return image_columns(self.frame.drop(columns=self.ignore))

    @cached_property
    def X(self) -> pd.DataFrame:
        """The columns to learn from."""
        X = self.frame.drop(columns=list(self.roles))
        if not X.shape[1]:
            roles = listing(self.roles)
            raise ValueError(f"{self.source} has no column to learn from but {roles}.")
        return X

    @property
    def ids(self) -> Array | None:
        """Each row's ID, as text."""
        return None if self.id_column is None else text_of(self.frame[self.id_column])

    @property
    def groups(self) -> Array | None:
        """Each row's group, as text."""
        return self.unnamed_groups if self.group is None else text_of(self.frame[self.group])

    @property
    def dates(self) -> Array | None:
        """When each row was recorded, in values that sort."""
        if self.date is None:
            return None
        with quietly():
            column = read_column(self.frame[self.date], self.date)
        if column.kind in ("date", "number"):
            return column.values
        if column.order is None and not all(re.match(r"\d{4}\D", label) for label in column.labels):
            raise ValueError(
                f"{self.source}: --date needs dates or numbers, but {self.date!r} holds "
                f"{listing(column.labels, 3)}."
            )
        ranks = pd.Index(column.order or sorted(column.labels)).get_indexer(column.labels)
        return np.append(ranks, np.nan)[np.where(column.gaps, -1, column.values).astype(np.intp)]

    @property
    def names(self) -> Array | None:
        """The IDs or, in a sample of a file that has none, the rows' positions in the file."""
        is_whole = self.frame.index[-1] == len(self.frame) - 1
        return self.ids if self.id_column or is_whole else np.asarray(self.frame.index)

    def shown(self, show: Sequence[str] = ()) -> pd.DataFrame:
        """The columns for a model to keep beside those that it uses. The rest are often private."""
        kept = {self.group, self.weight, *self.targets, *show}
        return self.frame[[name for name in self.frame if name in kept - {self.id_column}]]

    def remembered(self, labels: dict[str, list[Any]] | None = None) -> Roles:
        """The roles, as a model keeps them to find the same columns in a new file."""
        width = sum(name == f"x{at}" for at, name in enumerate(self.frame))
        return Roles(
            self.id_column, self.group, self.weight, list(self.targets), labels or {}, width
        )

    @property
    def weights(self) -> Array | None:
        """How much each row counts."""
        if self.weight is None:
            return None
        return non_negative(self.frame, self.weight, f"{self.source}: the weight")


def non_negative(frame: pd.DataFrame, name: str, role: str) -> Array:
    """A column of weights or times, which has no gap. ``role`` begins the message of a refusal."""
    values = read_column(frame[name], name, "number").values
    if (bad := ~(np.isfinite(values) & (values >= 0))).any():
        row = row_name(frame.index[bad.argmax()])
        raise ValueError(f"{role} {name!r} must be a number, 0 or more, but is not in {row}.")
    return np.asarray(values, dtype=np.float64)


def read_dataset(given: Given, read: Callable[..., pd.DataFrame] = read_table) -> Dataset:
    """The ``table`` of a command, with any ``labels``, and the roles that its options give."""
    frame = read(given["table"], types=types_of(given), **given["reading"])
    return dataset_of(given, frame, len(frame))


def types_of(given: Given) -> dict[str, str]:
    """How the options say to read each column, as the ``types`` of ``read_table``."""
    return {name: kind for option, kind in _TYPES.items() for name in _named(given, option)}


def dataset_of(given: Given, frame: pd.DataFrame, n_rows: int) -> Dataset:
    """As ``read_dataset``, for some or all of the table's ``n_rows``."""
    path, labels = given["table"], given.get("labels")
    if not n_rows:
        raise ValueError(f"{path} has no rows.")
    if labels is not None:
        (frame,) = with_labels([frame], path, labels, types_of(given), given["reading"], n_rows)
    current_run().columns = [str(name) for name in frame.columns]

    def find(option: str) -> list[str]:
        source, names = source_name(path, labels), _named(given, option)
        return list(dict.fromkeys(find_column(name, frame.columns, source) for name in names))

    roles: Given = {role: next(iter(find(role)), None) for role in ("id_column", "group", "weight")}
    targets, ignore = find("targets"), find("ignore")
    categorical, numeric, free_text = find("categorical"), find("numeric"), find("free_text")
    if is_of_images(path):
        roles["id_column"] = roles["id_column"] or PATH
        if SUBFOLDER in frame and SUBFOLDER not in (*targets, *categorical, *ignore):
            ignore.append(SUBFOLDER)  # it must not tell the metric what is to be found
    if twice := [name for name in targets if name in (*roles.values(), *ignore)]:
        raise ValueError(f"Column {listing(twice)} cannot be the target and something else too.")
    if both := set(categorical) & set(numeric):
        raise ValueError(f"Column {listing(both)} cannot be both categories and numbers.")
    if both := set(free_text) & {*categorical, *numeric}:
        raise ValueError(f"Column {listing(both)} cannot be free text and something else too.")
    unseen = {*roles.values(), *targets, *ignore}
    roles["categorical"] = [name for name in categorical if name not in unseen]
    roles["free_text"] = [name for name in free_text if name not in unseen]
    roles |= {"date": next(iter(find("date")), None), "pretrained": given.get("pretrained")}
    return Dataset(path, frame, targets, ignore=ignore, labels=labels, **roles)


def _named(given: Given, option: str) -> Sequence[str]:
    """The columns that an option names, if the command has it."""
    names = given.get(option) or ()
    return [names] if isinstance(names, str) else names


def source_name(path: Path, labels: Path | None) -> str:
    """A table and any labels beside it, for messages."""
    return str(path) if labels is None else f"{path} with {labels}"


def with_group(data: Dataset, y: Any, arms: Any = None) -> Dataset:
    """With a repeated ID as the group, if none is named. With no ``y``, any repeated ID will do.

    Rows of one patient on both sides of a split flatter every score. See ``find_group``.
    """
    if data.group is None and has_repeats(data.ids):
        progress(
            f"The ID {data.id_column!r} repeats, so it is the group too, which no split parts."
        )
        data = replace(data, group=data.id_column)
    seen = data.frame.drop(columns=[name for name in data.roles if name not in data.ignore])
    found = find_group(seen, y, data.groups, data.column_options | {"ignore": data.ignore}, arms)
    if found.column is None:
        return data if data.group else replace(data, unnamed_groups=found.groups)
    if data.group:
        return replace(data, ignore=[*data.ignore, found.column])
    return replace(data, group=found.column)
