"""What every iterative solver returns."""

from typing import NamedTuple

from nearwise._utils.types import Array


class Solution(NamedTuple):
    """A linear map and how its solver stopped. A closed form leaves ``n_iter`` as None."""

    components: Array  # (n_outputs, n_columns)
    n_iter: int | None = None
    converged: bool = True
    gap: float = 0.0  # how far from the optimum it may be, if the solver can tell
