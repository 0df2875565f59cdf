"""What each kind of column provides, and the register of kinds."""

from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from nearwise._columns.parsing.column import Column
from nearwise._math.linalg import reciprocal
from nearwise._math.ridge import cross_fitted_ridge
from nearwise._supervision.cross_fitting import SPARED, CrossFit
from nearwise._utils.schema import stored
from nearwise._utils.types import Array, Matrix

REMOVED = "(removed {})"  # in place of a level that only removed rows had


class ColumnEncoder:
    """Turns one column into finite numbers. A subclass is registered by ``column_kind``."""

    kind: ClassVar[str]  # its name in ``column_types_``
    noun: ClassVar[str]  # in the report
    reads_as: ClassVar[str]  # how its cells are parsed: "number", "date", "category" or "vector"
    may_be_wild: ClassVar[bool] = True  # whether an extreme value that it writes can be a slip

    @classmethod
    def claims(cls, column: Column) -> bool:
        """Whether a column, parsed as ``reads_as``, is of this kind though no one said so."""
        return True

    @classmethod
    def fit(cls, column: Column) -> Self:
        """Learn from a column that is not empty."""
        raise NotImplementedError

    @classmethod
    def fit_with(cls, column: Column, options: dict[str, Any]) -> Self:
        """As ``fit``, for a kind that reads the estimator's arguments, such as ``pretrained``."""
        return cls.fit(column)

    @property
    def learns_from_target(self) -> bool:
        return False

    def supervised(self, column: Column, cross_fit: CrossFit) -> tuple[Self, Array] | None:
        """For a kind that learns from a target: an encoder with further columns, which come last.

        Beside it, their values for these rows, (n_rows, n_further), each with nothing of the
        targets of its own fold or of the spared one.
        """
        return None

    @property
    def n_flags(self) -> int:
        """How many of its encoded columns are 0/1 flags. They come first."""
        return 0

    def scales(self, spreads: Array) -> Array:
        """The factor of each encoded column in plain distance, given their standard deviations."""
        return reciprocal(spreads)

    def levels_of(self, width: int) -> Array:
        """Sums of the encoded columns, (width, n), each of which takes one value for each level."""
        return np.empty((width, 0))

    def quantities(self, width: int) -> Array:
        """Which of the encoded columns are quantities, that can be subtracted and divided."""
        return np.zeros(width, bool)

    def names(self, name: str) -> list[str]:
        """The names of the encoded columns."""
        return [name]

    def write(self, out: Array, column: Column) -> None:
        """Fill ``out``, which is (n_rows, n_encoded) of zeros."""
        raise NotImplementedError

    def write_cell(self, out: Array, cell: Any) -> bool:
        """A short way to ``write`` a lone row, (n_encoded,). False if the cell needs parsing."""
        return False

    @property
    def choices(self) -> list[str]:
        """The cells that it knows, for a kind that has a list of them."""
        return []

    def unknown(self, column: Column) -> list[str]:
        """The labels that it can make nothing of, or not of all."""
        return []

    @property
    def is_worded(self) -> bool:
        """Whether it holds something of the training cells that their encoded rows do not show."""
        return False

    def restricted(self, rows: Array, labels: list[str] | None) -> Self:
        """With no trace of any cell but those that remain, and of the same width.

        ``rows`` are these, encoded and without the gaps. ``labels`` are their text, if known.
        """
        return self

    def describe(self) -> list[dict[str, Any]] | None:
        """How an export's consumer makes each encoded column, or None if that cannot be stated."""
        return None


Kind = TypeVar("Kind", bound=type[ColumnEncoder])
KINDS: dict[str, type[ColumnEncoder]] = {}


def column_kind(cls: Kind) -> Kind:
    """Make a kind known to the encoder, the reader, the command, the report and the model file."""
    KINDS[cls.kind] = cls
    return stored(f"{cls.kind}-column")(cls)


def claiming_kind(column: Column) -> type[ColumnEncoder] | None:
    """The last registered kind that claims the column, or None if it is empty."""
    if np.isnan(column.values).all():
        return None
    kinds = reversed(KINDS.values())
    return next(
        (kind for kind in kinds if kind.reads_as == column.kind and kind.claims(column)), None
    )


def ridge_scores(vectors: Matrix, codes: Array, cross_fit: CrossFit) -> tuple[Array, ...] | None:
    """A linear score of the target, from a sparse vector for each label. None if it tells nothing.

    Gives its weights, its origin, and each row's score out of fold. A row of code -1 scores 0.
    """
    rows = np.flatnonzero((codes >= 0) & (cross_fit.weight > 0))
    if len(np.unique(cross_fit.folds[rows])) < 3 or not vectors.nnz:
        return None
    if (found := cross_fitted_ridge(vectors, codes[rows], *cross_fit.take(rows), SPARED)) is None:
        return None
    weights, origin, own = found
    crossed = np.pad(vectors @ weights - origin, ((0, 1), (0, 0)))[codes].astype(np.float32)
    crossed[rows] = own
    return weights.astype(np.float16), origin, crossed


def parsed_as(kind: str) -> str:
    """How the cells of a column of this type are parsed."""
    return KINDS[kind].reads_as if kind in KINDS else kind
