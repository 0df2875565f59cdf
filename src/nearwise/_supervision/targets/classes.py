"""One column of classes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Number
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd

from nearwise._math.measures import Measure, auc, average, average_precision, mean
from nearwise._supervision.targets.base import (
    Predictions,
    Target,
    check_any_known,
    checked_array,
    target_array,
    target_kind,
)
from nearwise._utils.messages import listing
from nearwise._utils.types import Array


@target_kind
@dataclass(frozen=True, eq=False)
class Classes(Target):
    kind = "classes"

    classes: Annotated[Array, "classes: array[_]"]  # sorted
    order: Annotated[Array | None, "order?: int[_]"] = None  # of ordered classes: each one's rank

    @classmethod
    def claims(cls, y: Any) -> bool:
        """Text, categories and two-valued columns are classes.

        So are whole numbers that repeat, if there are at most 20 of them, or if they look like
        codes: small, and each of them common.
        """
        array = target_array(y)
        if array.ndim == 2 and array.shape[1] > 1:
            return False
        known = array[~pd.isna(array)]
        if known.dtype == object:
            known = pd.Series(known).infer_objects().to_numpy()
        if str(getattr(y, "dtype", "")) == "category" or known.dtype.kind not in "iuf":
            return True
        values, counts = np.unique(known, return_counts=True)
        if len(values) <= 2:
            return True
        if np.any(values != np.floor(values)) or counts.mean() < 2:
            return False
        small = values[0] >= -1 and values[-1] <= 2 * len(values)
        common = counts.min() >= max(2, counts.mean() / 10)
        return bool(len(values) <= 20 or (small and common))

    @classmethod
    def read(cls, y: Any, n_rows: int) -> Self:
        array, missing = checked_array(y, n_rows)
        check_any_known(missing)
        known = array[~missing]
        if known.dtype == object and all(isinstance(value, Number | np.bool_) for value in known):
            known = np.array(known.tolist())
        try:
            codes, classes = pd.factorize(known)
            order = np.argsort(classes)
        except TypeError:
            raise ValueError("The target mixes text and numbers. Use labels of one kind.") from None
        if len(classes) < 2:
            raise ValueError(
                f"The target has only one class, '{classes[0]}', so there is nothing to tell apart."
            )
        labels = np.full(len(array), -1)
        labels[~missing] = np.argsort(order)[codes]
        return cls(labels, np.asarray(classes, dtype=known.dtype)[order]).ordered_as(y)

    def ordered_as(self, y: Any) -> Self:
        """In the order of y, if that is an ordered categorical of more than two classes."""
        dtype = y.dtypes.iloc[0] if isinstance(y, pd.DataFrame) else getattr(y, "dtype", None)
        if not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered) or self.n_outputs < 3:
            return self
        return replace(self, order=dtype.categories.get_indexer(self.classes).argsort().argsort())

    @property
    def shown(self) -> Array:
        """The classes' positions, in the order in which to show them."""
        return np.arange(self.n_outputs) if self.order is None else self.order.argsort()

    def read_more(self, y: Any, n_rows: int) -> Self:
        if (array := target_array(y)).shape != (n_rows,):
            raise ValueError(f"y must have shape {(n_rows,)}, not {array.shape}.")
        labels = pd.Index(self.classes).get_indexer(array)
        if (new := (labels < 0) & ~pd.isna(array)).any():
            raise ValueError(
                f"The model has no class {listing(pd.unique(array[new]))}. Fit it again with them."
            )
        return replace(self, known=labels)

    def outcomes(self, rows: Array) -> Array:
        labels = self.known[rows]
        named = self.classes[labels]
        return np.where(labels < 0, np.array(None), named) if (labels < 0).any() else named

    @property
    def n_outputs(self) -> int:
        return len(self.classes)

    def coded(self, rows: Array | slice = slice(None)) -> Array:
        """A class is a 1 in its own column."""
        return np.asarray(self.known[rows][..., None] == np.arange(self.n_outputs), np.float64)

    def mean(self, weight: Array | None) -> Array:
        counts = np.bincount(self.known, weight, self.n_outputs)
        return np.asarray(counts / counts.sum())

    def rarer(self, weight: Array | None) -> int:
        """Of two classes, the event: the rarer one, or the second."""
        prior = self.mean(weight)
        return int(prior[1] <= prior[0])

    def guess(self, weight: Array | None, count: int) -> Predictions:
        prior = self.mean(weight)
        return Predictions(np.full(count, prior.argmax()), np.tile(prior, (count, 1)))

    def measures(
        self, given: Predictions, weight: Array, names: Any
    ) -> Iterator[tuple[str, Measure]]:
        truth, present, (predicted, probabilities) = self.known, np.unique(self.known), given
        assert probabilities is not None
        yield "accuracy", mean(predicted == truth, weight)
        if len(present) > 1:
            areas = [auc(truth == at, probabilities[:, at], weight) for at in present]
            yield "ROC AUC", average(areas)
        if len(present) == self.n_outputs == 2:
            rare = self.rarer(weight)
            found = average_precision(truth == rare, probabilities[:, rare], weight)
            yield f"average precision of {self.classes[rare]}", found
        if self.order is not None:
            yield "mean steps off", mean(np.abs(self.order[predicted] - self.order[truth]), weight)
            gaps = (probabilities - self.coded())[:, self.shown].cumsum(axis=1)[:, :-1]
            yield "ranked probability score", mean(np.square(gaps).mean(axis=1), weight)
        for at in self.shown[np.isin(self.shown, present)]:
            recall = mean(predicted == at, weight * (truth == at))
            yield f"recall of {self.classes[at]}", recall
