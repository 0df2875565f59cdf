"""A list of numbers in each cell, such as an embedding."""

from typing import Any

from nearwise._columns.kinds.base import column_kind
from nearwise._columns.kinds.number import NumberEncoder
from nearwise._columns.parsing.column import Column
from nearwise._utils.types import Array


@column_kind
class VectorEncoder(NumberEncoder):
    kind, noun, reads_as = "vector", "vectors", "vector"

    def names(self, name: str) -> list[str]:
        return [f"{name}[{index}]" for index in range(len(self.fill))]

    def write(self, out: Array, column: Column) -> None:
        if not column.values.size:
            out[:] = self.fill
        elif column.values.shape != out.shape:
            raise ValueError(
                f"Column {column.name!r} holds vectors of {column.values.shape[1]} numbers, but "
                f"the model was fitted on vectors of {out.shape[1]}."
            )
        else:
            super().write(out, column)

    def describe(self) -> list[dict[str, Any]]:
        return [{"fill": fill, "index": at} for at, fill in enumerate(self.fill.tolist())]
