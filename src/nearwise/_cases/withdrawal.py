"""What a model holds of a row outside its case store, and how that is dropped."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from nearwise._cases.records import numbering_column
from nearwise._cases.store import CaseStore
from nearwise._columns.encoder import Encoder
from nearwise._metrics.influence import shuffled_sample
from nearwise._metrics.table_estimator import TableEstimator
from nearwise._supervision.splits import others
from nearwise._supervision.targets import Classes
from nearwise._utils.checks import make_rng
from nearwise._utils.messages import either, listing, warn
from nearwise._utils.types import Array


def named_rows(cases: CaseStore, ids: Any, groups: Any, by_position: bool = False) -> Array:
    """The training rows that have one of these IDs, or are in one of these groups."""
    if ids is None and groups is None:
        raise ValueError("Name the cases to remove, by ids= or by groups=.")
    if ids is not None and not by_position:
        _refuse_positions(cases)
    chosen = np.zeros(cases.records.n_rows, dtype=bool)
    for noun, given in (("ID", ids), ("group", groups)):
        if given is None:
            continue
        names = np.asarray(list(given) if isinstance(given, set) else given, dtype=object).ravel()
        if noun == "ID":
            codes, of_rows = cases.records.find(names), cases.records.id_codes[0]
        else:
            codes, of_rows = cases.find_groups(names, len(names)), cases.row_groups
        if (codes < 0).any():
            message = f"The model has no {noun} {listing(names[codes < 0])}, so nothing is removed."
            if noun == "ID" and cases.groups is not None:
                message += f" Name a group with {either('groups=', '--group')}."
            if noun == "ID" and cases.records.ids is None:
                message += " It has no IDs, so rows go by their positions, from 0."
            raise ValueError(message)
        chosen |= np.isin(of_rows, codes)
    return np.flatnonzero(chosen)


def _refuse_positions(cases: CaseStore) -> None:
    """Where the table numbered its rows, 17 may mean the ID 17 or the position 17."""
    records = cases.records
    name = records.numbered_by
    if name is None and records.ids is None:  # what fit was not shown, and what was added since
        kept = pd.DataFrame({column: records.cells(column) for column in records.columns})
        name = numbering_column(kept)
    if name is not None:
        grouped = f"name a group with {either('groups=', '--group')}, " * (cases.groups is not None)
        raise ValueError(
            f"The model knows its rows by position, not by {name!r}, so nothing is removed. Fit "
            f"it again with {either('ids=', f'--id {name!r}')}, {grouped}or add "
            f"{either('by_position=True', '--by-position')} if you mean positions, from 0."
        )


def without_traces(encoder: Encoder, metric: Any, cases: CaseStore) -> tuple[Encoder, Any]:
    """An encoder and a metric that hold no level, word or cell but those of the store."""
    if isinstance(metric, FrozenEstimator) and isinstance(metric.estimator, TableEstimator):
        return encoder, metric
    records, kept = cases.records, others(cases.records.n_rows, cases.records.erased)
    cells = {name: records.cells(name, kept) for name in encoder.worded if name in records.columns}
    new = encoder.keeping(cases.rows[kept], cells) if encoder.encoders else encoder
    if isinstance(metric, TableEstimator) and metric.encoder_ is encoder:
        metric, rng = copy.copy(metric), make_rng(0)
        metric.encoder_ = new
        if hasattr(metric, "shuffled_"):
            sample = cases.rows[rng.permutation(cases.positions)[:256]]
            metric.shuffled_ = shuffled_sample(sample, new.source, rng)
    return new, metric


def warn_of_traces(metric: Any) -> None:
    """Say what a removal cannot reach."""
    if isinstance(metric, FrozenEstimator) and isinstance(metric.estimator, TableEstimator):
        warn("The frozen metric is not changed, and may hold cells of these rows. Fit it again.")
    elif _has_landmarks(metric):
        warn("The kernel metric's landmarks are training rows, and may be these. Fit again.")


def without_empty_classes(cases: CaseStore, class_weight: Any) -> CaseStore:
    """With another name for each class of text that has no case left: it may be a diagnosis."""
    if not isinstance(target := cases.target, Classes):
        return cases
    classes, weighted = target.classes, class_weight if isinstance(class_weight, dict) else {}
    for at in others(target.n_outputs, target.known[target.is_labelled]):
        if isinstance(classes[at], str) and classes[at] not in weighted:
            classes = classes.astype(object)
            classes[at] = f"removed class {at}"
        else:
            warn(f"No case of the class '{classes[at]}' is left. Its name stays until a new fit.")
    return replace(cases, target=replace(target, classes=classes))


def _has_landmarks(metric: Any) -> bool:
    metric = metric.estimator if isinstance(metric, FrozenEstimator) else metric
    members = (member for _, member, _ in getattr(metric, "members_", ()))
    return hasattr(metric, "landmarks_") or any(map(_has_landmarks, members))
