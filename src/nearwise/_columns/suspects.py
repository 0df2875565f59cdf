"""Columns that would mislead a metric: IDs, and copies of the target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._columns.gaps import survey_rows
from nearwise._columns.parsing.codes import names_labels
from nearwise._columns.parsing.column import Column, holds_vectors
from nearwise._columns.parsing.text import names_a_diagnosis, names_an_id
from nearwise._columns.parts import ParsedTable
from nearwise._supervision.copies import row_number_columns
from nearwise._supervision.targets import kind_of_target, target_array
from nearwise._utils.messages import either, warn
from nearwise._utils.types import Array, Table

_ENOUGH_ROWS = 10  # fewer can agree, or all differ, by chance
_FEW = 8


def coded_columns(X: Table, names: list[str]) -> set[str]:
    """The columns whose numbers are labels, as their names say: store_id, zip, icd9."""
    if not isinstance(X, pd.DataFrame):
        return set()
    found, spared = set(), X.attrs.get("numbers", ())  # those that read_table was told are numbers
    for at, name in enumerate(names):
        if names_labels(name) and name not in spared:
            cells = X.iloc[:, at].dropna()
            if cells.dtype.kind in "iufO" and not holds_vectors(cells):
                numbers = pd.to_numeric(
                    cells.drop_duplicates().iloc[:1000].astype(object), "coerce"
                )
                are_codes = numbers.notna() if names_a_diagnosis(name) else numbers % 1 == 0
                found |= {name} if len(numbers) > 2 and are_codes.mean() > 0.9 else set()
    return found


def warn_if_id(column: Column) -> bool:
    """Whether categories hardly repeat, as in an ID or free text, so that no two rows share one."""
    n_known, n_labels = int(np.count_nonzero(~column.gaps)), len(column.labels)
    if names_an_id(column.name):
        is_id = n_labels > max(2, n_known / 2)
    else:
        is_id = n_known >= _ENOUGH_ROWS and n_labels > 0.9 * n_known
    if is_id:
        remedy = f"free text, name it in {either('free_text=', '--free-text')}"
        if column.labels[0].isdecimal():
            remedy = f"a quantity, name it in {either('the types= of read_table', '--numeric')}"
        warn(
            f"Column {column.name!r} is ignored: its values hardly repeat, as in an ID. If it is "
            f"{remedy}."
        )
    return is_id


def warn_of_suspects(parts: ParsedTable, names: Sequence[str], y: Any) -> None:
    """Warn of numbers that count the rows, and of columns that copy the target y."""
    if sparse.issparse(parts.numbers):
        return
    rows = survey_rows(len(parts.numbers), len(names))
    single = {at: column for at, column in parts.others.items() if column.values.ndim == 1}
    if not (labels := [names[at] for at in (*parts.plain, *single)]):
        return
    sample = np.column_stack([parts.numbers[rows], *(c.values[rows] for c in single.values())])
    for at in row_number_columns(parts.numbers):
        if "year" not in labels[at].lower() and not names_labels(labels[at]):  # that was asked for
            warn(
                f"Column {labels[at]!r} looks like an ID, yet it is used as a number. "
                f"Unless it measures something, name it in {either('ignore=', '--id or --ignore')}."
            )
    for at in _copying(sample, y, rows, len(parts.numbers))[:5] if y is not None else ():
        warn(
            f"Column {labels[at]!r} copies the target, so scores will be too good. "
            f"Unless it is known before the target is, name it in {either('ignore=', '--ignore')}."
        )


def copies_of_target(X: pd.DataFrame, y: Any) -> list[int]:
    """The positions of a frame's columns that ``warn_of_suspects`` takes for copies of y."""
    rows = survey_rows(*X.shape)
    sample = np.full((len(rows), X.shape[1]), np.nan)
    for at, (_, cells) in enumerate(X.iloc[rows].items()):
        if cells.dtype.kind in "biuf":
            sample[:, at] = cells.to_numpy(float, na_value=np.nan)
        elif not holds_vectors(cells):
            sample[:, at] = np.where(cells.isna(), np.nan, pd.factorize(cells)[0])
    return _copying(sample, y, rows, len(X))


def _copying(sample: Array, y: Any, rows: Array, n_rows: int) -> list[int]:
    """``sample`` holds these rows of the table's numbers and category codes."""
    target = target_array(y)
    if target.dtype.names or target.ndim not in (1, 2) or len(target) != n_rows:
        return []  # whoever reads the target refuses it
    copies = np.zeros(sample.shape[1], dtype=bool)
    for column in target[rows].reshape(len(rows), -1).T[:20]:
        known = ~pd.isna(column)
        if known.sum() >= _ENOUGH_ROWS:
            copies |= _copies(sample if known.all() else sample[known], column[known])
    return list(np.flatnonzero(copies).tolist())


def _copies(sample: Array, target: Array) -> Array:
    """Which columns rename the target's classes, or are a straight line in its numbers."""
    codes, classes = pd.factorize(target)
    copies = np.zeros(sample.shape[1], dtype=bool)
    if len(classes) < 2:
        return copies
    gaps = np.isnan(sample)
    n_known = len(target) - gaps.sum(axis=0)
    # Where each patient has a number of their own, any column of the patient's would rename it.
    if len(classes) <= len(target) / 3 and (
        len(classes) <= _FEW or kind_of_target(target) == "classes"
    ):
        order = np.argsort(codes, kind="stable")
        typical = np.fmax.reduceat(sample[order], np.unique(codes[order], return_index=True)[1])
        for position in np.flatnonzero(((sample == typical[codes]) | gaps).all(axis=0)):
            copies[position] = len(np.unique(typical[:, position])) == len(classes)
    numbers = pd.Series(target).infer_objects().to_numpy()
    if len(classes) > 2 and numbers.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            x = np.where(gaps, 0, sample - np.nansum(sample, axis=0, dtype=np.float64) / n_known)
            t = numbers - numbers.mean()
            spread = t**2 @ ~gaps - (t @ ~gaps) ** 2 / n_known
            copies |= (t @ x) ** 2 > (1 - 1e-6) * spread * np.einsum("ij,ij->j", x, x)
    return copies & (n_known >= max(_ENOUGH_ROWS, len(target) / 2))
