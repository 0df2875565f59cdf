"""Cases from a file: added to a model, or searched in place of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from nearwise._cases.neighbors import MetricNeighbors
from nearwise._metrics.table_estimator import Roles, roles_of
from nearwise._utils.messages import listing, warn
from nearwise._workflows.dataset import Dataset
from nearwise._workflows.outcomes import outcomes_like
from nearwise._workflows.queries import read_queries


def add_file(
    model: Any,
    table: Path,
    reading: dict[str, Any],
    targets: Sequence[str],
    labels: Path | None,
    replace: bool,
) -> int:
    """Add a file's rows to a model as cases, and count the rows. See ``add_cases``."""
    known, records, predicts = roles_of(model), model.cases_.records, hasattr(model, "predict")
    names = list(targets or known.targets) if predicts else []
    if predicts and (not names or len(names) != len(known.targets or names)):
        raise ValueError("Name each target of the model with --target.")
    if replace and known.id is None:
        raise ValueError("--replace needs a model that was fitted with --id.")
    roles = known.id, known.group, known.weight if predicts else None
    measured = names[:1] if hasattr(model, "predict_survival") else names  # a status may be words
    numbers = [*filter(None, [known.weight]), *([] if hasattr(model, "classes_") else measured)]
    columns: dict[str, Any] = {"needed": [*names, *filter(None, roles)], "numbers": numbers}
    columns |= {"wanted": list(records.columns), "labels": labels}
    (rows,) = read_queries(model, table, reading, whole=True, **columns)
    data = Dataset(table, rows.frame, names, *roles, labels=labels)
    ids, last = data.ids, records.names(np.array([records.n_rows - 1]))
    if ids is None and records.ids is not None and last.dtype.kind == "i":
        ids = last + 1 + np.arange(len(rows.frame))  # the positions in a sampled file go on
    elif ids is not None and not replace and data.group != data.id_column:
        present = records.id_codes[0][model.positions_]
        if len(again := pd.unique(ids[np.isin(records.find(ids), present[present >= 0])])):
            warn(
                f"The model already has ID {listing(again, 3)}. It now has both rows. To keep "
                "only the new, add --replace."
            )
    renamed = {old: rows.frame[new] for old, new in zip(known.targets, names, strict=False)}
    arguments = {"groups": data.groups, "ids": ids, "show": rows.frame.assign(**renamed)}
    if predicts:
        y = outcomes_like(model, data, known.labels)
        if pd.DataFrame(y).isna().any(axis=1).all():
            raise ValueError(f"No row of {table} has a target, so there is no case to add.")
        arguments |= {"y": y, "sample_weight": data.weights}
    model.add_cases(rows.X, replace=replace, **arguments)
    return len(rows.frame)


def finder_among(
    model: Any, path: Path, reading: dict[str, Any], id_column: str | None, show: Sequence[str]
) -> MetricNeighbors:
    """A search of another table's rows, under the model's metric."""
    targets = roles_of(model).targets
    (rows,) = read_queries(
        model, path, reading, id_column=id_column, needed=show, wanted=targets, whole=True
    )
    targets = [name for name in targets if name in rows.frame]
    shown = rows.frame[list(dict.fromkeys(filter(None, (*targets, rows.group, *show))))]
    finder = MetricNeighbors(
        FrozenEstimator(model),
        search=getattr(model, "search", "auto"),
        random_state=0,
        n_jobs=getattr(model, "n_jobs", None),
    ).fit(rows.X, groups=rows.groups, ids=rows.ids, show=shown)
    finder.roles_ = Roles(rows.id_column, rows.group, targets=targets)
    return finder
