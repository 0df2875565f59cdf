"""All that ``fit`` learns from, read from its files."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.records import numbering_column
from nearwise._columns.names import find_column, match_columns
from nearwise._columns.parsing.text import text_of
from nearwise._io.grades import read_grades
from nearwise._io.judgements import read_answers
from nearwise._io.tables import sample_table
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import kind_of_target
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import listing, progress, warn
from nearwise._workflows.dataset import Dataset, Given, dataset_of, types_of, with_group
from nearwise._workflows.labels import read_labels
from nearwise._workflows.outcomes import Outcomes, in_order, read_durations, read_outcomes

_SLOW_BYTES = 2**24
_ROWS_A_CLASS = 10
_NO_LIMIT = 2**62


@dataclass(frozen=True)
class Training:
    """The rows to learn from, and the other arguments of ``fit``."""

    data: Dataset
    outcomes: Outcomes | None
    params: dict[str, Any]


def read_training(given: Given) -> Training:
    """``given`` holds the options of ``nearwise fit``, or those of them that a command has."""
    given = given | _target_options(given)
    frame, n_rows, judgements = _sample(given)
    data, outcomes = dataset_of(given, frame, n_rows), None
    if given.get("status"):
        outcomes = read_durations(data, given["event"], given["censored"])
    elif data.targets:
        kind = "classes" if given.get("order") else given["target_type"]
        outcomes = in_order(read_outcomes(data, kind), data, given.get("order"))
    if given.get("grades") and not data.id_column and (name := numbering_column(data.frame)):
        raise ValueError(
            f"--grades names rows by position, which is not their {name!r}. Add --id {name!r}."
        )
    judgements = judgements or _judgements(given, data.ids, n_rows)
    if outcomes:
        data = with_group(data, outcomes.y)
    arguments = {"y": outcomes and outcomes.y, "sample_weight": data.weights, "groups": data.groups}
    arguments["dates"] = data.dates
    arguments = {name: value for name, value in arguments.items() if value is not None}
    return Training(data, outcomes, arguments | judgements)


def _target_options(given: Given) -> Given:
    """The targets, with a time's status and entry, and how they must be read."""
    targets = list(given["targets"] or _sole_label(given))
    if given.get("status"):
        entry = [given["entry"]] if given["entry"] else []
        numeric = [*given["numeric"], *targets, *entry]
        return {"targets": [*targets, given["status"], *entry], "numeric": numeric}
    forced = {"numbers": "numeric", "classes": "categorical"}.get(given["target_type"])
    return {"targets": targets} | ({forced: [*given[forced], *targets]} if forced else {})


def _sole_label(given: Given) -> list[str]:
    """The target, where none is named: the only column of ``--labels`` with no other role."""
    if given["labels"] is None or _is_judged(given):
        return []
    names = read_labels(given["labels"], {}, given["reading"]).columns
    named = {given["id_column"], given["group"], given["weight"], *given["ignore"]}
    if len(rest := [name for name in names if name not in named]) != 1:
        raise ValueError(f"Name the target among the columns of {given['labels']}: --target COL")
    return rest


def _is_judged(given: Given) -> bool:
    return bool(given.get("pair_files") or given.get("grades"))


def _judgements(given: Given, ids: Any, n_rows: int) -> dict[str, Any]:
    """The pairs and comparisons about the rows with these IDs."""
    arguments: dict[str, Any] = {}
    if files := given.get("pair_files"):
        settings = {"drop_clashes": given["drop_clashes"], **given["reading"]}
        pairs = arguments["pairs"] = read_answers(files, ids, **settings).pairs
        if not len(pairs.similar) + len(pairs.dissimilar):
            raise ValueError(
                f"No pair in {listing(files)} is answered. Write yes or no in the column similar."
            )
    if given.get("grades"):
        arguments["comparisons"] = read_grades(given["grades"], ids, n_rows)
    return arguments


def _sample(given: Given) -> tuple[pd.DataFrame, int, dict[str, Any]]:
    """The table or a sample of it, the file's number of rows, and the judgements in a sample."""
    path, most = given["table"], given["max_rows"]
    if path.is_file() and path.stat().st_size > _SLOW_BYTES:
        progress(f"Reading {path}")
    settings = {"random_state": given["seed"], "types": types_of(given), **given["reading"]}
    settings |= {"max_cells": _NO_LIMIT} if most else {}
    frame, n_rows = sample_table(path, most, **settings)
    if (size := len(frame)) == n_rows:
        return frame, n_rows, {}
    (progress if most else warn)(
        f"The model learns from, and keeps, {size:,} of the {n_rows:,} rows of {path}. "
        "--max-rows sets how many."
    )
    judgements: dict[str, Any] = {}
    if _is_judged(given):
        name = given["id_column"]
        ids = name and text_of(_whole_column(given, name, {name: "id"}))
        judgements = _judgements(given, ids, n_rows)
        first = Supervision(n_rows, **judgements).sample_rows(size, make_rng(given["seed"]))
    elif (first := _rare_rows(given, frame.index)) is None:
        return frame, n_rows, {}
    del frame
    frame = sample_table(path, size, first=first, **settings)[0]
    return frame, n_rows, {name: own[np.asarray(frame.index)] for name, own in judgements.items()}


def _rare_rows(given: Given, sampled: pd.Index) -> Any:
    """A few rows of every class, if the sample has too few of one. Else None."""
    if len(given["targets"]) != 1 or given["target_type"] == "numbers":
        return None
    if given["labels"] is None and not given["table"].is_file():
        warn("A sample of standard input may lack a rare class. To keep every class, name a file.")
        return None
    y = _whole_column(given, given["targets"][0], {}).dropna()
    if given["target_type"] == "auto" and kind_of_target(y) != "classes":
        return None
    if (count := y.nunique()) > len(sampled):
        warn(f"The sample is too small to hold all {count:,} classes. Raise --max-rows.")
    least = int(np.clip(len(sampled) // (4 * count), 1, _ROWS_A_CLASS))
    y = y.sample(frac=1, random_state=given["seed"])
    few, kept = (
        own.groupby(own, observed=True).head(least) for own in (y, y[y.index.isin(sampled)])
    )
    return few.index if len(kept) < len(few) else None


def _whole_column(given: Given, name: str, types: dict[str, str]) -> pd.Series:
    """A column of the labels, or else of the table, with every row of the file."""
    path, reading = given["labels"], given["reading"]
    frame = pd.DataFrame() if path is None else read_labels(path, types, reading)
    if not match_columns([name], list(frame)):
        path = given["table"]
        frame = sample_table(path, max_cells=_NO_LIMIT, types=types, columns=[name], **reading)[0]
    return frame[find_column(name, frame.columns, path)]
