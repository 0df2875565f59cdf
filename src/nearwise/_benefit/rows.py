"""The rows of a study alone, in an order that owes nothing to the table's, with copies joined."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from nearwise._benefit.outcomes import Outcome
from nearwise._benefit.scores import Scaler
from nearwise._benefit.study import MIN_ARM, Study, check_sizes, smallest_arm
from nearwise._cases.records import checked_ids
from nearwise._columns.inputs import as_table
from nearwise._supervision.copies import Copies, find_copies
from nearwise._supervision.supervision import Supervision
from nearwise._utils.blocks import slices
from nearwise._utils.messages import warn
from nearwise._utils.types import Array, Matrix, Rng, Table

_LEAST_PASTED = 12  # distinct rows, whose counts chance would not make all even


def some_rows(X: Table, rows: Array) -> Table:
    """Only these rows, in order, so that the encoder keeps no category or median of the others."""
    table, names = as_table(X)
    if len(rows) == table.shape[0]:
        return X
    if isinstance(table, pd.DataFrame):
        return table.iloc[rows] if names else table.to_numpy()[rows]
    return X.iloc[rows] if names else table[rows]


def ids_of(ids: Any, rows: Array, n_rows: int) -> Any:
    """The IDs, with a gap for each row that is not among these."""
    if ids is None or len(rows) == n_rows:
        return ids
    return checked_ids(ids, n_rows).astype(object).where(np.isin(np.arange(n_rows), rows), None)


def arrange(
    encoded: Matrix, study: Study, outcomes: list[Outcome], rng: Rng
) -> tuple[Matrix, Study, list[Outcome]]:
    """Sort the rows by what they hold, join copies in groups, and shuffle.

    So the folds, and which of some tied patients are shown, are the same however the table was
    sorted, and are not tied to the arm or the outcome.
    """
    numbers = [part for own in outcomes for part in (own.seen, own.time) if part is not None]
    ranks = [pd.factorize(part, sort=True)[0] for part in (_fingerprints(encoded), *numbers)]
    keys = np.column_stack([ranks[0], study.arm, *ranks[1:]])
    order = np.lexsort((study.groups, study.weight, *keys.T[::-1]))
    is_new = np.append(True, np.diff(keys[order], axis=0).any(axis=1))
    searches = find_copies(encoded, keys[:, 1:]), _equal_rows(keys, is_new), _pasted(order, is_new)
    study = _with_copies(study, [found for found in searches if found is not None])
    order = rng.permutation(order)
    return encoded[order], study.reordered(order), [own.reordered(order) for own in outcomes]


def _fingerprints(encoded: Matrix) -> Array:
    """A number for each row, equal for equal rows, whose order no change of units moves."""
    scaler = Scaler.fit(encoded)
    direction = np.random.default_rng(0).normal(size=encoded.shape[1])
    blocks = slices(encoded.shape[0], 2**21 // encoded.shape[1])
    # Not a matrix product, whose rounding depends on a row's place.
    return np.concatenate([(scaler(encoded[block]) * direction).sum(axis=1) for block in blocks])


def _equal_rows(keys: Array, is_new: Array) -> Copies | None:
    """Where the columns are a few flags, only an outcome of many values gives copies away."""
    found = None if is_new.all() else find_copies(keys + 0.5)  # not to be taken for row numbers
    return found if found is not None and found.n_copies else None


def _pasted(order: Array, is_new: Array) -> Copies | None:
    """A table pasted k times has every row a multiple of k times, however common the row is."""
    counts = np.diff(np.flatnonzero(is_new), append=len(order))
    if len(counts) < _LEAST_PASTED or (times := int(np.gcd.reduce(counts))) < 2:
        return None
    return Copies(np.argsort(order) // times, len(order) - len(order) // times)


def _with_copies(study: Study, searches: list[Copies]) -> Study:
    """Copies share a group, so that they share a fold and count as one patient."""
    n_rows, groups = len(study.rows), study.groups
    for found in searches:
        groups = pd.factorize(Supervision(n_rows, groups=groups, copies=found.sets).units)[0]
    joined, n_copies = replace(study, groups=groups), max((f.n_copies for f in searches), default=0)
    was_grouped = study.groups.max() + 1 < n_rows
    if groups.max() == study.groups.max() or (
        smallest_arm(joined)[0] < MIN_ARM and (was_grouped or not n_copies)
    ):
        return study  # where equal rows chain the groups together, the groups are what is known
    if n_copies:
        warn(
            f"{n_copies:,} of the {n_rows:,} rows are copies of another, arm and outcome too. Each "
            "counts as one patient with its copies, in the tests and the intervals."
        )
    check_sizes(joined, outcome="an outcome, once copies are joined")
    return joined
