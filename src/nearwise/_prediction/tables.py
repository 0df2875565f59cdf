"""A predictor's answers and their reasons, as tables."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.profiles import typed_cells
from nearwise._cases.similar import query_names
from nearwise._columns.names import find_class
from nearwise._columns.parsing.column import holds_vectors
from nearwise._columns.parsing.text import spell, text_of
from nearwise._metrics.table_estimator import roles_of
from nearwise._prediction.decisions import decide
from nearwise._utils.checks import check_number
from nearwise._utils.messages import either
from nearwise._utils.types import Array, Table

Threshold = tuple[Any, float] | None


def predictions(
    model: Any,
    X: Table,
    coverage: float | None,
    far: bool,
    threshold: Threshold,
    rate: float | None,
) -> pd.DataFrame:
    """See ``Predictor.predict_table``."""
    classifies = hasattr(model, "predict_proba")
    if classifies and coverage is not None:
        raise ValueError("coverage is for a model that predicts numbers.")
    columns = answer_columns(
        model, (model.predict_proba if classifies else model.predict)(X), threshold
    )
    if coverage is not None:
        bounds = model.predict_interval(X, coverage)
        columns |= _by_target(model, "lower", bounds[..., 0])
        columns |= _by_target(model, "upper", bounds[..., 1])
    if far or rate is not None:
        columns |= {"far": model.is_far(X, rate), "far_score": model.far_score(X)}
    table = pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)
    if unreadable := model.encoder_.unreadable(X):
        names, marks = np.array(list(unreadable)), np.transpose(list(unreadable.values()))
        table.insert(1, "unreadable", ["; ".join(names[row]) for row in marks])
    return table


def answer_columns(model: Any, answers: Array, threshold: Threshold = None) -> dict[str, Array]:
    """The columns for these probabilities or predictions."""
    if not hasattr(model, "predict_proba"):
        if threshold is not None:
            raise ValueError("threshold is for a model that predicts classes.")
        return _by_target(model, "prediction", answers)
    names = class_names(model)
    predicted = decide(model, answers, _read_threshold(threshold, names))
    shown = getattr(model.cases_.target, "shown", range(len(names)))
    probabilities = {f"probability_{spell(names[at])}": answers[:, at] for at in shown}
    return _by_target(model, "prediction", predicted, True) | probabilities


def explanations(
    model: Any, X: Table, n_cases: int, ids: Any, groups: Any, threshold: Threshold, of_class: Any
) -> pd.DataFrame:
    """See ``Predictor.explain_table``. A row's score is baseline + contributions + rest."""
    explained = model.explain(X, n_cases, ids=ids, groups=groups)
    lines = explained.to_frame()
    row, rank = lines["row"].to_numpy(), lines["rank"].to_numpy() - 1
    parts = {"contribution": explained.contributions[row, rank]}
    parts |= {name: getattr(explained, name)[row] for name in ("rest", "baseline", "score")}
    columns, figures = _for_lines(model, X, row, ids, threshold, of_class, parts)
    columns |= {"rank": rank + 1, "neighbor_id": explained.ids[row, rank]}
    columns |= _by_target(model, "outcome", explained.outcomes[row, rank], True)
    columns |= {name: lines[name].to_numpy() for name in ("distance", "near_in", "weight")}
    return pd.DataFrame(columns | figures)


def column_parts(
    model: Any, X: Table, ids: Any, threshold: Threshold, of_class: Any
) -> pd.DataFrame:
    """See ``Predictor.explain_table``. A row's score is baseline + its columns' contributions."""
    explained, encoder = model.explain(X, 1), model.encoder_
    is_used = np.array([kind != "ignored" for kind in encoder.column_types.values()])
    shares, score = explained.column_contributions[:, is_used], explained.score
    row, column = np.indices(shares.shape[:2]).reshape(2, -1)
    parts = {"contribution": shares[row, column], "baseline": (score - shares.sum(axis=1))[row]}
    front, figures = _for_lines(
        model, X, row, ids, threshold, of_class, parts | {"score": score[row]}
    )
    cells = pd.DataFrame(typed_cells(encoder, X)).infer_objects()
    texts = [
        np.full(len(own), None) if holds_vectors(own) else text_of(own) for _, own in cells.items()
    ]
    named = {"column": np.array(encoder.columns)[column], "value": np.array(texts)[column, row]}
    sizes = np.abs([own for name, own in figures.items() if name.startswith("contribution")])
    order = np.lexsort((-sizes.sum(axis=0), row))
    return pd.DataFrame(front | named | figures).iloc[order].reset_index(drop=True)


def _for_lines(
    model: Any,
    X: Table,
    row: Array,
    ids: Any,
    threshold: Threshold,
    of_class: Any,
    parts: dict[str, Array],
) -> tuple[dict[str, Array], dict[str, Array]]:
    """For lines about these rows: IDs and predictions, and ``parts`` for the class explained."""
    if hasattr(model, "predict_proba"):
        predicted = decide(
            model, model.predict_proba(X), _read_threshold(threshold, class_names(model))
        )
    elif threshold is not None or of_class is not None:
        raise ValueError("A threshold or a class to explain needs a model that predicts classes.")
    else:
        predicted = model.predict(X)
    if of_class is not None:
        at = find_class(of_class, class_names(model), either("of_class", "--class"))
        parts = {name: values[:, at] for name, values in parts.items()}
    elif hasattr(model, "classes_") and predicted.ndim == 1:  # the score of the predicted class
        chosen = np.arange(len(row)), pd.Index(model.classes_).get_indexer(predicted[row])
        parts = {name: values[chosen] for name, values in parts.items()}
    names = query_names(ids, len(predicted))[row]
    figures: dict[str, Array] = {}
    for name, values in parts.items():
        figures |= _by_target(model, name, values)
    return {"query_id": names, **_by_target(model, "prediction", predicted[row], True)}, figures


def _read_threshold(threshold: Threshold, names: Any) -> tuple[int, float] | None:
    if threshold is None:
        return None
    if not isinstance(threshold, tuple | list) or len(threshold) != 2:
        raise ValueError(f"threshold must be a class and a probability, not {threshold!r}.")
    check_number("The threshold", threshold[1], 0, 1)
    return find_class(threshold[0], names, either("threshold", "--threshold")), threshold[1]


def class_names(model: Any) -> Any:
    several = model.cases_.outcomes.labels is None
    return target_names(model, len(model.classes_)) if several else model.classes_


def _by_target(model: Any, stem: str, values: Array, as_labels: bool = False) -> dict[str, Array]:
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
