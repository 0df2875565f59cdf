"""One or more columns of numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from nearwise._math.measures import Measure, mean, r_squared, rmse
from nearwise._supervision.targets.base import (
    Predictions,
    Target,
    check_any_known,
    checked_array,
    target_array,
    target_kind,
)
from nearwise._supervision.targets.durations import warn_of_censoring
from nearwise._utils.types import Array


@target_kind
@dataclass(frozen=True, eq=False)
class Numbers(Target):
    kind = "numbers"
    per_row = ("known", "as_given")

    is_flat: Annotated[bool, "is_flat"]  # whether y had one axis
    as_given: Annotated[Array, "given: float[_, _]"]  # ``known`` may have wild values drawn in

    @classmethod
    def read(cls, y: Any, n_rows: int) -> Self:
        warn_of_censoring(y)
        values = varying_numbers(y, n_rows)
        return cls(values, target_array(y).ndim == 1, values)

    def read_more(self, y: Any, n_rows: int) -> Self:
        array, width = target_array(y), self.n_outputs
        if len(array) != n_rows or array.size != n_rows * width:
            raise ValueError(f"y must have {n_rows} rows of {width} number(s), not {array.shape}.")
        values = as_numbers(array, n_rows)
        return replace(self, known=values, as_given=values)

    def outcomes(self, rows: Array) -> Array:
        return self.as_given[rows][..., 0] if self.n_outputs == 1 else self.as_given[rows]

    def winsorized(self, values: Array) -> Self:
        """With these values in place of its own, wherever they are known."""
        return replace(self, known=np.where(np.isnan(values), self.known, values))

    def guess(self, weight: Array | None, count: int) -> Predictions:
        return Predictions(np.tile(self.mean(weight), (count, 1)))

    def measures(
        self, given: Predictions, weight: Array, names: Any
    ) -> Iterator[tuple[str, Measure]]:
        for name, actual, answer in zip(names, self.known.T, given.predicted.T, strict=True):
            of = f" of {name}" if len(names) > 1 else ""
            yield f"RMSE{of}", rmse(actual, answer, weight)
            yield f"mean absolute error{of}", mean(np.abs(actual - answer), weight)
            if np.ptp(actual):
                yield f"R2{of}", r_squared(actual, answer, weight)


def as_numbers(y: Any, n_rows: int) -> Array:
    """(n_rows, n_columns), with a whole row of NaN where any is missing."""
    array, missing = checked_array(y, n_rows)
    values = np.full((len(array), array[0:1].size), np.nan)
    try:
        values[~missing] = array[~missing].astype(np.float64).reshape(-1, values.shape[1])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The target must be numbers here ({error}). Classes go in one column, to a classifier."
        ) from None
    checked_array(values, n_rows)  # text may spell an infinity
    return values


def varying_numbers(y: Any, n_rows: int) -> Array:
    """As ``as_numbers``, for a fit, which has nothing to learn from a constant."""
    values = as_numbers(y, n_rows)
    check_any_known(missing := np.isnan(values[:, 0]))
    if not np.ptp(values[~missing], axis=0).any():
        count = int((~missing).sum())
        raise ValueError(f"The target is constant over its {count} sample(s): nothing to learn.")
    return values
