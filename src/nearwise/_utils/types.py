"""Names for the types that recur in signatures."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Rng: TypeAlias = np.random.Generator
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Matrix: TypeAlias = Any  # rows by columns of numbers: an array, a memory map or a sparse matrix
Table: TypeAlias = Any  # a Matrix, or a pandas or polars frame
