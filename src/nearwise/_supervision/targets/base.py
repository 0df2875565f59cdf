"""What each kind of target provides, and the register of kinds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from nearwise._math.measures import Measure
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


class Predictions(NamedTuple):
    """One method's answers for some rows."""

    predicted: Array  # like Target.known
    probabilities: Array | None = None  # (n_rows, n_outputs)


@dataclass(frozen=True, eq=False)
class Target:
    """Each row's outcome. A subclass is registered by ``target_kind``.

    Whatever its kind, a learner sees it as class numbers, ``labels``, or as numbers, ``values``.
    """

    kind: ClassVar[str]
    per_row: ClassVar[tuple[str, ...]] = ("known",)  # the fields that have an entry for each row

    # (n_rows,) class numbers, -1 where unlabelled; or (n_rows, n_outputs) numbers, NaN where so.
    known: Annotated[Array, "known: array"]

    @classmethod
    def claims(cls, y: Any) -> bool:
        """Whether y is of this kind though no one said so."""
        return False

    @classmethod
    def read(cls, y: Any, n_rows: int) -> Self:
        """Check the y of a fit."""
        raise NotImplementedError

    def read_more(self, y: Any, n_rows: int) -> Self:
        """Check the y of further rows."""
        raise NotImplementedError

    def outcomes(self, rows: Array) -> Array:
        """These rows' targets as the user gave them."""
        raise NotImplementedError

    def columns(self, rows: Array) -> dict[str, Array]:
        """``outcomes`` as the columns of a table."""
        outcomes = self.outcomes(rows)
        names = ["outcome"] if outcomes.ndim == 1 else self.outcome_names
        return dict(zip(names, np.atleast_2d(outcomes.T), strict=True))

    def guess(self, weight: Array | None, count: int) -> Predictions:
        """The best answer that looks at no column, ``count`` times. Every row must be labelled."""
        raise NotImplementedError

    def measures(
        self, given: Predictions, weight: Array, names: Any
    ) -> Iterator[tuple[str, Measure]]:
        """How good these answers for its rows are. ``names`` are those of the target's columns."""
        raise NotImplementedError

    @property
    def labels(self) -> Array | None:
        return self.known if self.known.ndim == 1 else None

    @property
    def values(self) -> Array | None:
        return self.known if self.known.ndim == 2 else None

    @property
    def n_outputs(self) -> int:
        """How many numbers a score has."""
        return int(self.known.shape[1])

    @property
    def outcome_names(self) -> list[str]:
        """The headings of ``outcomes``, where that has several columns."""
        return [f"outcome_{at}" for at in range(self.n_outputs)]

    @property
    def is_labelled(self) -> Array:
        return self.known >= 0 if self.known.ndim == 1 else ~np.isnan(self.known[:, 0])

    def coded(self, rows: Array | slice = slice(None)) -> Array:
        """The numbers that scores are sums of: (..., n_outputs)."""
        return self.known[rows]

    def mean(self, weight: Array | None) -> Array:
        """The mean of ``coded()``: (n_outputs,). Every row must be labelled."""
        return np.asarray(np.average(self.known, axis=0, weights=weight))

    def take(self, rows: Array) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self.per_row})

    def joined(self, other: Self) -> Self:
        parts = {name: [getattr(own, name) for own in (self, other)] for name in self.per_row}
        return replace(self, **{name: np.concatenate(both) for name, both in parts.items()})


Kind = TypeVar("Kind", bound=type[Target])
KINDS: dict[str, type[Target]] = {}


def target_kind(cls: Kind) -> Kind:
    """Make a kind known to every fit, the case store, the held-out scores and the model file."""
    KINDS[cls.kind] = cls
    return stored(f"{cls.kind}-target")(cls)


def target_array(y: Any) -> Array:
    """y as an array. A gap among text labels stays a gap, not the word "nan"."""
    if sparse.issparse(y):
        return np.asarray(y.toarray())
    array = np.asarray(y)
    if array.dtype.kind in "US" and isinstance(y, list | tuple):
        mixed = np.array(y, dtype=object)
        return mixed if pd.isna(mixed).any() else array
    return array


def checked_array(y: Any, n_rows: int) -> tuple[Array, Array]:
    """y as an array of real, finite values, with no needless axis; and which rows lack one."""
    array = target_array(y)
    if array.ndim not in (1, 2) or len(array) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows, and y of shape "
            f"{array.shape}."
        )
    if array.dtype.names:
        raise ValueError(
            "The target is a structured array. For censored times, use MetricSurvival."
        )
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported: the target must be real.")
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise ValueError("The target holds an infinity (inf). Correct it or leave it empty.")
    array = array[:, 0] if array.shape[1:] == (1,) else array
    return array, np.asarray(pd.isna(array).reshape(n_rows, -1).any(axis=1))


def check_any_known(missing: Array) -> None:
    if missing.all():
        raise ValueError("No row has a target: every value is missing (NaN).")
