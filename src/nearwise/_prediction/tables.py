"""A predictor's answers and their reasons, as tables."""

from typing import Any

import numpy as np
import pandas as pd

from nearwise._cases.records import checked_ids
from nearwise._columns.names import find_class
from nearwise._columns.parsing.text import spell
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
    if hasattr(model, "predict_proba"):
        if coverage is not None:
            raise ValueError("coverage is for a model that predicts numbers.")
        probabilities, names = model.predict_proba(X), _class_names(model)
        predicted = decide(model, probabilities, _read_threshold(threshold, names))
        columns = _by_target(model, "prediction", predicted, True)
        columns |= {
            f"probability_{spell(n)}": p for n, p in zip(names, probabilities.T, strict=True)
        }
    elif threshold is not None:
        raise ValueError("threshold is for a model that predicts classes.")
    else:
        columns = _by_target(model, "prediction", model.predict(X))
    if coverage is not None:
        bounds = model.predict_interval(X, coverage)
        columns |= _by_target(model, "lower", bounds[..., 0])
        columns |= _by_target(model, "upper", bounds[..., 1])
    if far or rate is not None:
        columns |= {"far": model.is_far(X, rate), "far_score": model.far_score(X)}
    return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)


def explanations(
    model: Any, X: Table, n_cases: int, ids: Any, threshold: Threshold, of_class: Any
) -> pd.DataFrame:
    """See ``Predictor.explain_table``. A row's score is baseline + contributions + rest."""
    explained = model.explain(X, n_cases)
    lines = explained.to_frame()
    row, rank = lines["row"].to_numpy(), lines["rank"].to_numpy() - 1
    if hasattr(model, "predict_proba"):
        predicted = decide(
            model, model.predict_proba(X), _read_threshold(threshold, _class_names(model))
        )[row]
    elif threshold is not None or of_class is not None:
        raise ValueError("A threshold or a class to explain needs a model that predicts classes.")
    else:
        predicted = model.predict(X)[row]
    parts = {"contribution": explained.contributions[row, rank]}
    parts |= {name: getattr(explained, name)[row] for name in ("rest", "baseline", "score")}
    if of_class is not None:
        at = find_class(of_class, _class_names(model), either("of_class", "--class"))
        parts = {name: values[:, at] for name, values in parts.items()}
    elif hasattr(model, "classes_") and predicted.ndim == 1:  # the score of the predicted class
        chosen = np.arange(len(row)), pd.Index(model.classes_).get_indexer(predicted)
        parts = {name: values[chosen] for name, values in parts.items()}
    names = row if ids is None else checked_ids(ids, len(explained.score)).to_numpy()[row]
    columns = {"query_id": names, **_by_target(model, "prediction", predicted, True)}
    columns |= {"rank": rank + 1, "neighbor_id": explained.ids[row, rank]}
    columns |= _by_target(model, "outcome", explained.outcomes[row, rank], True)
    columns |= {name: lines[name].to_numpy() for name in ("distance", "near_in", "weight")}
    for name, values in parts.items():
        columns |= _by_target(model, name, values)
    return pd.DataFrame(columns)


def _read_threshold(threshold: Threshold, names: Any) -> tuple[int, float] | None:
    if threshold is None:
        return None
    if not isinstance(threshold, tuple | list) or len(threshold) != 2:
        raise ValueError(f"threshold must be a class and a probability, not {threshold!r}.")
    check_number("The threshold", threshold[1], 0, 1)
    return find_class(threshold[0], names, either("threshold", "--threshold")), threshold[1]


def _class_names(model: Any) -> Any:
    several = model.cases_.outcomes.labels is None
    return _target_names(model, len(model.classes_)) if several else model.classes_


def _by_target(model: Any, stem: str, values: Array, as_labels: bool = False) -> dict[str, Array]:
    values = values.reshape(len(values), -1)
    if values.shape[1] == 1:
        return {stem: values[:, 0]}
    labels = roles_of(model).labels if as_labels and hasattr(model, "classes_") else {}
    return {
        f"{stem}_{name}": np.array(labels[name])[cells.astype(int)] if labels else cells
        for name, cells in zip(_target_names(model, values.shape[1]), values.T, strict=True)
    }


def _target_names(model: Any, count: int) -> list[str]:
    if hasattr(model, "predict_survival"):
        return roles_of(model).targets or list(model.cases_.outcomes.outcome_names)
    return roles_of(model).targets or [str(position) for position in range(count)]
