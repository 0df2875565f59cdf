"""What each kind of column provides, and the register of kinds."""

from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from nearwise._columns.parsing.column import Column
from nearwise._math.linalg import reciprocal
from nearwise._supervision.cross_fitting import CrossFit
from nearwise._utils.schema import stored
from nearwise._utils.types import Array


class ColumnEncoder:
    """Turns one column into finite numbers. A subclass is registered by ``column_kind``."""

    kind: ClassVar[str]  # its name in ``column_types_``
    noun: ClassVar[str]  # in the report
    reads_as: ClassVar[str]  # how its cells are parsed: "number", "date", "category" or "vector"
    is_indicator: ClassVar[bool] = False  # whether it writes 0/1 flags
    takes_pretrained: ClassVar[bool] = False
    may_be_wild: ClassVar[bool] = True  # whether an extreme value that it writes can be a slip

    @classmethod
    def claims(cls, column: Column) -> bool:
        """Whether a column, parsed as ``reads_as``, is of this kind though no one said so."""
        return True

    @classmethod
    def suits(cls, pretrained: Any) -> bool:
        """Whether this kind, and no other in the table, is to have the pretrained model."""
        return False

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

    def supervised(self, column: Column, told: CrossFit) -> tuple[Self, Array] | None:
        """For a kind that learns from a target: an encoder with further columns, which come last.

        Beside it, their values for these rows, (n_rows, n_further), each with nothing of the
        targets of its own fold or of the spared one.
        """
        return None

    def indicators(self, width: int) -> Array:
        """Which of its ``width`` encoded columns are 0/1 flags."""
        return np.full(width, self.is_indicator)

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

    def describe(self) -> list[dict[str, Any]] | None:
        """How an export's consumer makes each encoded column, or None if that cannot be stated."""
        return None


Kind = TypeVar("Kind", bound=type[ColumnEncoder])
KINDS: dict[str, type[ColumnEncoder]] = {}


def column_kind(cls: Kind) -> Kind:
    """Make a kind known to the encoder, the reader, the command, the report and the model file."""
    KINDS[cls.kind] = cls
    return stored(f"{cls.kind}-column")(cls)


def kind_of(column: Column) -> type[ColumnEncoder] | None:
    """The last registered kind that claims the column, or None if it is empty."""
    if np.isnan(column.values).all():
        return None
    kinds = reversed(KINDS.values())
    return next(
        (kind for kind in kinds if kind.reads_as == column.kind and kind.claims(column)), None
    )


def codes_of(column: Column) -> Array:
    """Each row's position among a column's labels, and -1 for a gap."""
    return np.where(np.isnan(column.values), -1, column.values).astype(np.intp)


def parsed_as(kind: str) -> str:
    """How the cells of a column of this type are parsed."""
    return KINDS[kind].reads_as if kind in KINDS else kind
