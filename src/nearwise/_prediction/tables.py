"""A predictor's answers and their reasons, as tables."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.profiles import typed_cells
from nearwise._columns.names import find_class
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import spell, text_of
from nearwise._metrics.table_estimator import roles_of
from nearwise._prediction.decisions import decide
from nearwise._prediction.explanation import Explanation
from nearwise._utils.checks import check_number
from nearwise._utils.messages import either
from nearwise._utils.types import Array, Table

Threshold = tuple[Any, float] | None
Columns = dict[str, Array]


def predicted(model: Any, answers: Array, threshold: Threshold) -> Array:
    """The classes for these probabilities. Other answers are predictions already."""
    if threshold is None:
        return decide(model, answers) if hasattr(model, "classes_") else answers
    if not isinstance(threshold, tuple | list) or len(threshold) != 2:
        raise ValueError(f"threshold must be a class and a probability, not {threshold!r}.")
    check_number("The threshold", threshold[1], 0, 1)
    at = find_class(threshold[0], class_names(model), either("threshold", "--threshold"))
    return decide(model, answers, (at, threshold[1]))


def answer_columns(model: Any, answers: Array, threshold: Threshold = None) -> Columns:
    """The columns for these probabilities or predictions."""
    columns = by_target(model, "prediction", predicted(model, answers, threshold), True)
    if hasattr(model, "classes_"):
        names = class_names(model)
        for at in getattr(model.cases_.target, "shown", range(len(names))):
            columns[f"probability_{spell(names[at])}"] = answers[:, at]
    return columns


def explanation_table(
    model: Any,
    X: Table,
    explained: Explanation,
    names: Array,
    predictions: Array,
    of_class: Any,
    by_column: bool,
) -> pd.DataFrame:
    """See ``Predictor.explain_table``. X's rows have these ``names`` and ``predictions``."""
    row, about, parts = (
        _column_lines(model, X, explained) if by_column else _case_lines(model, explained)
    )
    shown: Any = slice(None)  # of the scores
    if of_class is not None:
        shown = slice(None), find_class(of_class, class_names(model), either("of_class", "--class"))
    elif hasattr(model, "classes_") and predictions.ndim == 1:
        shown = np.arange(len(row)), pd.Index(model.classes_).get_indexer(predictions[row])
    columns = {"query_id": names[row], **by_target(model, "prediction", predictions[row], True)}
    columns |= about
    for name, values in (parts | {"score": explained.score[row]}).items():
        columns |= by_target(model, name, values[shown])
    table = pd.DataFrame(columns)
    if not by_column:
        return table
    sizes = np.abs(parts["contribution"][shown]).reshape(len(row), -1).sum(axis=1)
    return table.iloc[np.lexsort((-sizes, row))].reset_index(drop=True)


def _case_lines(model: Any, explained: Explanation) -> tuple[Array, Columns, Columns]:
    """Each line's row, its case, and the parts of the row's score."""
    lines = explained.to_frame()
    row, rank = lines["row"].to_numpy(), lines["rank"].to_numpy() - 1
    about = {"rank": rank + 1, "neighbor_id": explained.ids[row, rank]}
    about |= by_target(model, "outcome", explained.outcomes[row, rank], True)
    about |= {name: lines[name].to_numpy() for name in ("distance", "near_in", "weight")}
    parts = {"contribution": explained.contributions[row, rank], "rest": explained.rest[row]}
    return row, about, parts | {"baseline": explained.baseline[row]}


def _column_lines(model: Any, X: Table, explained: Explanation) -> tuple[Array, Columns, Columns]:
    """Each line's row, its column, and the parts of the row's score."""
    is_used = np.array([kind != "ignored" for kind in model.column_types_.values()])
    shares = explained.column_contributions[:, is_used]
    row, column = np.indices(shares.shape[:2]).reshape(2, -1)
    cells = pd.DataFrame(typed_cells(model.encoder_, X)).infer_objects()
    texts = [
        np.full(len(own), None) if holds_vectors(own) else text_of(own) for _, own in cells.items()
    ]
    names, baseline = np.array(model.encoder_.columns), explained.score - shares.sum(axis=1)
    about = {"column": names[column], "value": np.array(texts)[column, row]}
    return row, about, {"contribution": shares[row, column], "baseline": baseline[row]}


def class_names(model: Any) -> Any:
    several = model.cases_.outcomes.labels is None
    return target_names(model, len(model.classes_)) if several else model.classes_


def by_target(model: Any, stem: str, values: Array, as_labels: bool = False) -> Columns:
    """One column, or one for each target."""
    values = values.reshape(len(values), -1)
    if values.shape[1] == 1:
        return {stem: values[:, 0]}
    labels = roles_of(model).labels if as_labels and hasattr(model, "classes_") else {}
    return {
        f"{stem}_{name}": np.array(labels[name])[cells.astype(int)] if labels else cells
        for name, cells in zip(target_names(model, values.shape[1]), values.T, strict=True)
    }


def target_names(model: Any, count: int) -> list[str]:
    if hasattr(model, "predict_survival"):
        return roles_of(model).targets or list(model.cases_.outcomes.outcome_names)
    if count == 1:
        return outcome_names(model, 1)
    return roles_of(model).targets or [str(position) for position in range(count)]


def outcome_names(model: Any, count: int) -> list[str]:
    """What a cohort calls the targets."""
    plain = ["outcome"] if count == 1 else [f"outcome_{position}" for position in range(count)]
    return roles_of(model).targets or getattr(model, "outcome_names_", plain)
