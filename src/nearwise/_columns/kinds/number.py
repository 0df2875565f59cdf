"""Numbers in their own units, and lists of them such as embeddings. A gap is the median."""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from nearwise._columns.gaps import gappy_columns, medians
from nearwise._columns.kinds.base import ColumnEncoder, column_kind
from nearwise._columns.parsing.column import Column
from nearwise._utils.types import Array


@column_kind
@dataclass
class NumberEncoder(ColumnEncoder):
    kind, noun, reads_as = "number", "numbers", "number"

    fill: Annotated[Array, "fill: float[_]"]

    @classmethod
    def fit(cls, column: Column) -> Self:
        values = column.values.reshape(len(column.values), -1)
        gappy = gappy_columns(values, lambda _: column.name, column.index)
        return cls(np.nan_to_num(medians(values, gappy)))

    def write(self, out: Array, column: Column) -> None:
        values = column.values.reshape(len(out), -1)
        out[:] = values
        if gappy_columns(values, lambda _: column.name, column.index).any():
            np.copyto(out, self.fill, where=np.isnan(values), casting="same_kind")

    def describe(self) -> list[dict[str, Any]] | None:
        return [{"fill": float(self.fill[0])}]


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
