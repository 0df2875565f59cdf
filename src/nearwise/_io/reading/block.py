"""What every format's reader gives: some rows of a table, column by column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearwise._columns.parsing.readings import Where
from nearwise._utils.types import Array


@dataclass(frozen=True)
class Block:
    """Arrow arrays of one length: text as it was typed, or values that the format has typed."""

    names: list[str]
    columns: list[Any]
    where: Where
    separator: str | None = None  # it hints at the decimal mark
    is_last: bool = True  # False if more may follow

    def __len__(self) -> int:
        return len(self.columns[0])

    def without(self, unwanted: Array) -> Self:
        """The other rows, which keep their names in messages."""
        if not unwanted.any():
            return self
        kept, where = np.flatnonzero(~unwanted), self.where
        columns = [column.take(kept) for column in self.columns]
        return replace(self, columns=columns, where=lambda position: where(int(kept[position])))
