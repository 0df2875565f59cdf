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
from nearwise._io.tables import read_table, sample_table
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import kind_of_target
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import listing, progress, warn
from nearwise._utils.types import Array
from nearwise._workflows.dataset import COLUMN_OPTIONS, Dataset, load_table, with_group
from nearwise._workflows.labels import check_lengths, read_labels, with_labels
from nearwise._workflows.outcomes import Outcomes, in_order, read_durations, read_outcomes

_SLOW_BYTES = 2**24
_ROWS_A_CLASS = 10
_ROLES = ("id_column", "group", "weight", "date", *COLUMN_OPTIONS)


@dataclass(frozen=True)
class Training:
    """The rows to learn from, and the other arguments of ``fit``."""

    data: Dataset
    outcomes: Outcomes | None
    told: dict[str, Any]


def read_training(given: dict[str, Any]) -> Training:
    """``given`` holds the options of ``nearwise fit``."""
    source, roles = _Source(given), {name: given[name] for name in _ROLES}
    targets = given["targets"] or source.sole_label()
    if given["target_type"] != "auto":
        forced = "numeric" if given["target_type"] == "numbers" else "categorical"
        roles[forced] = [*roles[forced], *targets]
    if given["status"]:
        entry = [given["entry"]] if given["entry"] else []
        roles["numeric"] = [*roles["numeric"], *targets, *entry]
        targets = [*targets, given["status"], *entry]
    reader = {"read": source.read, "labels": given["labels"]}
    data = load_table(given["table"], given["reading"], targets=targets, **reader, **roles)
    if given["status"]:
        outcomes: Outcomes | None = read_durations(data, given["event"], given["censored"])
    else:
        kind = "classes" if given["order"] else given["target_type"]
        outcomes = in_order(read_outcomes(data, kind), data, given["order"]) if targets else None
    if given["grades"] and not data.id_column and (name := numbering_column(data.frame)):
        raise ValueError(
            f"--grades names rows by position, which is not their {name!r}. Add --id {name!r}."
        )
    judgements = source.judgements(data.ids, len(data.frame))
    if (pairs := judgements.get("pairs")) is not None and not len(pairs.similar) + len(
        pairs.dissimilar
    ):
        files = listing(map(str, given["pair_files"]))
        raise ValueError(f"No pair in {files} is answered. Write yes or no in the column similar.")
    if outcomes:
        data = with_group(data, outcomes.y)
    arguments = {"y": outcomes and outcomes.y, "sample_weight": data.weights, "groups": data.groups}
    arguments["dates"] = data.dates
    arguments = {name: value for name, value in arguments.items() if value is not None}
    return Training(data, outcomes, arguments | judgements)


class _Source:
    """The table with its labels and judgements. Of a large table it reads a sample."""

    def __init__(self, given: dict[str, Any]) -> None:
        self.given = given
        self.sampled: dict[str, Any] | None = None  # the judgements among a sample's rows

    def sole_label(self) -> list[str]:
        """The target, where none is named: the only column of ``--labels`` with no other role."""
        given = self.given
        if given["labels"] is None or given["pair_files"] or given["grades"]:
            return []
        names = read_labels(given["labels"], {}, given["reading"]).columns
        named = {given[role] for role in ("id_column", "group", "weight")} | set(given["ignore"])
        if len(rest := [name for name in names if name not in named]) != 1:
            raise ValueError(
                f"Name the target among the columns of {given['labels']}: --target COL"
            )
        return rest

    def read(self, path: Any, *, types: dict[str, str], **reading: Any) -> pd.DataFrame:
        """As ``read_table``. The index gives each row's position in the file."""
        given = self.given
        if path.is_file() and path.stat().st_size > _SLOW_BYTES:
            progress(f"Reading {path}")
        limits = {"max_cells": 2**62} if given["max_rows"] else {}
        settings = {"random_state": given["seed"], "types": types, **limits, **reading}
        frame, n_rows = sample_table(path, given["max_rows"], **settings)
        if (size := len(frame)) < n_rows:
            (progress if given["max_rows"] else warn)(
                f"The model learns from, and keeps, {size:,} of the {n_rows:,} rows of {path}. "
                "--max-rows sets how many."
            )
            if len(rare := self._rare_rows(frame, size)) and not (
                given["pair_files"] or given["grades"]
            ):
                frame = sample_table(path, size, first=rare, **settings)[0]
            if given["pair_files"] or given["grades"]:
                del frame
                judgements = self.judgements(self._every_id(), n_rows)
                rows = Supervision(n_rows, **judgements).sample_rows(size, make_rng(given["seed"]))
                frame = sample_table(path, size, first=rows, **settings)[0]
                kept = np.asarray(frame.index)
                self.sampled = {name: whole[kept] for name, whole in judgements.items()}
        if given["labels"] is None:
            return frame
        labels = read_labels(given["labels"], types, reading)
        check_lengths(path, n_rows, given["labels"], len(labels))
        return with_labels(frame, labels)

    def judgements(self, ids: Any, n_rows: int) -> dict[str, Any]:
        """The pairs and comparisons about the rows with these IDs."""
        if self.sampled is not None:
            return self.sampled
        given, arguments = self.given, dict[str, Any]()
        if given["pair_files"]:
            settings = {"drop_clashes": given["drop_clashes"], **given["reading"]}
            arguments["pairs"] = read_answers(given["pair_files"], ids, **settings).pairs
        if given["grades"]:
            arguments["comparisons"] = read_grades(given["grades"], ids, n_rows)
        return arguments

    def _rare_rows(self, sample: pd.DataFrame, size: int) -> Array:
        """A few rows of every class, if the sample has too few of one. Else none."""
        given, none = self.given, np.empty(0, np.intp)
        targets = given["targets"] or self.sole_label()
        if len(targets) != 1 or given["target_type"] == "numbers" or given["status"]:
            return none
        if given["labels"] is None and not given["table"].is_file():
            warn(
                "A sample of standard input may lack a rare class. To keep every class, name a "
                "file."
            )
            return none
        whole = (
            None if given["labels"] is None else read_labels(given["labels"], {}, given["reading"])
        )
        if whole is None or not match_columns(targets, list(whole)):
            whole = sample_table(
                given["table"], max_cells=2**62, columns=targets, **given["reading"]
            )[0]
        y = whole[find_column(targets[0], whole.columns, given["table"])].dropna()
        if given["target_type"] == "auto" and kind_of_target(y) != "classes":
            return none
        y = y.sample(frac=1, random_state=given["seed"])
        turn = y.groupby(y, observed=True).cumcount()
        least = int(np.clip(size // (4 * y.nunique()), 1, _ROWS_A_CLASS))
        counts, kept = (
            y.value_counts().clip(upper=least),
            y[y.index.isin(sample.index)].value_counts(),
        )
        if len(counts) > size:
            warn(f"The sample is too small to hold all {len(counts):,} classes. Raise --max-rows.")
        is_short = (kept.reindex(counts.index, fill_value=0) < counts).any()
        return np.asarray(y.index[turn < least]) if is_short else none

    def _every_id(self) -> Any:
        given, name = self.given, self.given["id_column"]
        if name is None:
            return None
        if given["labels"] is not None:
            frame = read_labels(given["labels"], {name: "id"}, given["reading"])
        else:
            frame = read_table(
                given["table"], types={name: "id"}, columns=[name], **given["reading"]
            )
        return text_of(frame[find_column(name, frame.columns, given["labels"] or given["table"])])
