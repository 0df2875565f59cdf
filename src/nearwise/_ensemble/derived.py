"""Derived features: statistics of levels, and arithmetic on pairs of quantities."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearwise._ensemble.scaling import RobustScaler
from nearwise._math.hashing import row_hashes
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

OPERATIONS = "difference", "ratio", "product"


@stored("level-table")
@dataclass(eq=False)
class LevelTable:
    """Of each level of a variable, or combination of levels: its mean target, and its log count."""

    variables: Annotated[list[int], "variables"]
    keys: Annotated[Array, "keys: int[levels]"]  # sorted
    values: Annotated[Array, "values: float[levels, _]"]

    @staticmethod
    def keys_of(levels: Array) -> Array:
        """A 32-bit hash of each row, to seven digits."""
        return (row_hashes(levels.astype(np.float32)) >> 32).astype(np.int32)

    def look_up(self, levels: Array) -> Array:
        """Zeros for a level that no case had."""
        keys = self.keys_of(levels[:, self.variables])
        places = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.asarray(self.values[places] * (self.keys[places] == keys)[:, None])


@stored("derived-features")
@dataclass(eq=False)
class DerivedFeatures:
    sums: Annotated[Array, "sums: float[_, _]"]  # from encoded columns to variables with levels
    tables: Annotated[list[LevelTable], "tables"]
    pairs: Annotated[Array, "pairs: int[_, 3]"]  # two encoded columns, and one of OPERATIONS
    scaler: Annotated[RobustScaler, "scaler"]

    def columns(self, encoded: Array) -> Array:
        levels = encoded @ self.sums
        found = [table.look_up(levels) for table in self.tables]
        return self.scaler.apply(np.hstack([*found, combined(encoded, self.pairs)]), np.float32)


def combined(encoded: Array, pairs: Array) -> Array:
    """(n_rows, n_pairs). A ratio is kept as an angle, so that it is finite."""
    if not len(pairs):
        return np.empty((len(encoded), 0))
    first, second = (encoded[:, side].astype(np.float64) for side in pairs.T[:2])
    with np.errstate(over="ignore"):
        results = first - second, np.arctan2(first, np.abs(second)), first * second
    return np.clip(np.choose(pairs[:, 2], results), -1e100, 1e100)
