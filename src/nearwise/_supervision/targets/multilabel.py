"""Several labels at once: columns of 0 and 1."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._math.measures import Measure, auc, average_precision, mean
from nearwise._supervision.targets.base import Predictions, Target, target_array, target_kind
from nearwise._supervision.targets.numbers import as_numbers, varying_numbers
from nearwise._utils.types import Array


@target_kind
@dataclass(frozen=True, eq=False)
class MultiLabel(Target):
    kind = "multilabel"

    like: Annotated[Array, "like: array[0]"]  # has the dtype that y had

    @classmethod
    def claims(cls, y: Any) -> bool:
        array = target_array(y)
        return array.ndim == 2 and array.shape[1] > 1 and _holds_flags(array)

    @classmethod
    def read(cls, y: Any, n_rows: int) -> Self:
        array = _flags(y)
        like = np.zeros(0, int if array.dtype == object else array.dtype)
        return cls(varying_numbers(array, n_rows), like)

    def read_more(self, y: Any, n_rows: int) -> Self:
        if (shape := target_array(y).shape) != (n_rows, self.n_outputs):
            raise ValueError(f"y must have shape {(n_rows, self.n_outputs)}, not {shape}.")
        return replace(self, known=as_numbers(_flags(y), n_rows))

    def outcomes(self, rows: Array) -> Array:
        values = self.known[rows]
        return values if np.isnan(values).any() else values.astype(self.like.dtype)

    def guess(self, weight: Array | None, count: int) -> Predictions:
        means = np.tile(self.mean(weight), (count, 1))
        return Predictions(1.0 * (means > 0.5), means)

    def measures(
        self, given: Predictions, weight: Array, names: Any
    ) -> Iterator[tuple[str, Measure]]:
        assert given.probabilities is not None
        columns = names, self.known.T, given.predicted.T, given.probabilities.T
        for name, actual, answer, probability in zip(*columns, strict=True):
            yield f"accuracy of {name}", mean(actual == answer, weight)
            if np.ptp(actual):
                yield f"ROC AUC of {name}", auc(actual == 1, probability, weight)
                precision = average_precision(actual == 1, probability, weight)
                yield f"average precision of {name}", precision
                yield f"recall of {name}", mean(answer == 1, weight * (actual == 1))


def _holds_flags(array: Array) -> bool:
    return bool(np.isin(array[~pd.isna(array)], (0, 1)).all())


def _flags(y: Any) -> Array:
    if not _holds_flags(array := target_array(y)):
        raise ValueError(
            "Unknown label type: several target columns must each hold only 0 and 1. Fit a "
            "classifier for each column, or MetricRegressor for numbers."
        )
    return array
