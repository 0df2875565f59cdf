"""A model's predictions and their reasons, as tables. Import this inside a command's body."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nearwise._cli.memory import recalled, recalled_column, recalled_ids
from nearwise._cli.outcomes import find_class
from nearwise._cli.queries import Queries
from nearwise._columns.parsing.text import spell
from nearwise._utils.types import Array, Table


@dataclass(frozen=True)
class Asked:
    """What to give beside the prediction."""

    coverage: float | None = None
    far: bool = False
    threshold: tuple[str, float] | None = None

    def check(self, model: Any, path: Path) -> None:
        """Refuse what this kind of model cannot give."""
        for flag, given, method, kind in (
            ("--interval", self.coverage, "predict_interval", "that predicts numbers"),
            ("--threshold", self.threshold, "predict_proba", "that predicts classes"),
            ("--far", self.far, "is_far", "from `nearwise fit`"),
        ):
            if given and not hasattr(model, method):
                held = type(model).__name__
                raise ValueError(f"{flag} needs a model {kind}, but {path} holds a {held}.")


def answer(model: Any, X: Table, asked: Asked) -> pd.DataFrame:
    """A row for each of X's. With several targets, each column's name ends in a target's."""
    if hasattr(model, "predict_table"):  # a treatment's benefit
        columns = _benefits(model, X, asked.coverage or 0.95)
    elif hasattr(model, "predict_proba"):
        columns = _classes(model, X, asked.threshold)
    else:
        columns = _by_target(model, "prediction", model.predict(X))
    if asked.coverage and not hasattr(model, "predict_table"):
        bounds = model.predict_interval(X, asked.coverage)
        columns |= _by_target(model, "lower", bounds[..., 0])
        columns |= _by_target(model, "upper", bounds[..., 1])
    if asked.far:
        columns["far"] = model.is_far(X)
    return pd.DataFrame(columns)


def reasons(model: Any, rows: Queries, n_cases: int) -> pd.DataFrame:
    """A line for each row and case. A row's score is baseline + contributions + rest."""
    explained = model.explain(rows.X, n_cases)
    lines = explained.to_frame()
    row, rank = lines["row"].to_numpy(), lines["rank"].to_numpy() - 1
    predicted = model.predict(rows.X)[row]
    parts = {"contribution": explained.contributions[row, rank]}
    parts |= {name: getattr(explained, name)[row] for name in ("rest", "baseline", "score")}
    if hasattr(model, "classes_") and predicted.ndim == 1:  # the score of the predicted class
        chosen = np.arange(len(row)), pd.Index(model.classes_).get_indexer(predicted)
        parts = {name: values[chosen] for name, values in parts.items()}
    columns = {"query_id": rows.ids[row], **_by_target(model, "prediction", predicted, True)}
    columns |= {"rank": rank + 1, "neighbor_id": recalled_ids(model, lines["position"].to_numpy())}
    columns |= _by_target(model, "outcome", explained.outcomes[row, rank], True)
    columns |= {name: lines[name].to_numpy() for name in ("distance", "near_in", "weight")}
    for name, values in parts.items():
        columns |= _by_target(model, name, values)
    return pd.DataFrame(columns)


def _benefits(model: Any, X: Table, coverage: float) -> dict[str, Any]:
    table = model.predict_table(X, coverage=coverage, names=_training_ids(model))
    columns = dict(table.reset_index(drop=True))
    ends = [name.removeprefix("effect") for name in columns if name.startswith("effect")]
    return {f"prediction{end}": columns[f"effect{end}"] for end in ends} | columns


def _classes(model: Any, X: Table, threshold: tuple[str, float] | None) -> dict[str, Array]:
    chances = model.predict_proba(X)
    predicted = model._decide(chances)
    several = predicted.ndim == 2
    names = _target_names(model, chances.shape[1]) if several else model.classes_
    if threshold is not None:
        named = find_class(threshold[0], names, "--threshold")
        reached = chances[:, named] >= threshold[1]
        if several:
            predicted[:, named] = reached
        else:
            others = chances.copy()
            others[:, named] = -1
            predicted = np.where(reached, model.classes_[named], model._decide(others))
    columns = _by_target(model, "prediction", predicted, True)
    return columns | {f"probability_{spell(n)}": p for n, p in zip(names, chances.T, strict=True)}


def _by_target(model: Any, stem: str, values: Array, as_labels: bool = False) -> dict[str, Array]:
    values = values.reshape(len(values), -1)
    if values.shape[1] == 1:
        return {stem: values[:, 0]}
    labels = recalled(model)["labels"] if as_labels else {}
    return {
        f"{stem}_{name}": np.array(labels[name])[cells.astype(int)] if labels else cells
        for name, cells in zip(_target_names(model, values.shape[1]), values.T, strict=True)
    }


def _training_ids(model: Any) -> Array | None:
    memory = recalled(model)
    return recalled_column(model, memory["id"]) if memory["id"] in memory["columns"] else None


def _target_names(model: Any, count: int) -> list[str]:
    return recalled(model)["targets"] or [str(position) for position in range(count)]
