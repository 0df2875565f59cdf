"""All that a predictor learns from, read and checked once."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from nearwise._cases.records import Records
from nearwise._columns.encoder import Encoded
from nearwise._supervision.supervision import Supervision
from nearwise._supervision.targets import Target
from nearwise._utils.types import Array, Rng


class TrainingData(NamedTuple):
    """Every row of the table. Those that have a target are the cases."""

    table: Encoded
    target: Target
    supervision: Supervision
    records: Records
    groups: Any  # as they were named
    weight_unit: float  # the sample_weight that counts as 1
    # Makes again any columns of the table that were learned from the target.
    encode: Callable[[Supervision, Rng], Encoded]

    @property
    def units(self) -> Array:
        """Each row's set of those that no split may part."""
        units = self.supervision.units
        return np.arange(self.supervision.n_rows) if units is None else units

    def cases(self) -> Self:
        """The rows that have a target."""
        rows = self.supervision.labelled()
        return self if len(rows) == self.supervision.n_rows else self._of(self.table, rows)

    def split(self, train: Array, test: Array, rng: Rng) -> tuple[Self, Any]:
        """The rows to learn from, blind to the others' targets, and the encoded test rows."""
        reads_target = self.table.cross_fitted is not None
        table = self.encode(self.supervision.only(train), rng) if reads_target else self.table
        return self._of(table, train), table.rows[test]

    def _of(self, table: Encoded, rows: Array) -> Self:
        known = self.supervision.take(rows)
        parts = table.take(rows), self.target.take(rows), known, Records(len(rows)), known.groups
        return type(self)(*parts, 1.0, self.encode)


def weight_unit(sample_weight: Any, used: Array | None) -> float:
    """The given weight that is 1 among those ``used``, in which the heaviest may be capped."""
    if sample_weight is None:
        return 1.0
    given = np.asarray(sample_weight, dtype=float)
    lightest = np.where(given > 0, given, np.inf).argmin()
    return float(given[lightest] / (1.0 if used is None else used[lightest]))
