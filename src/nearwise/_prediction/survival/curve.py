"""One row's survival curve, as a function of time."""

from dataclasses import dataclass
from typing import Any

from nearwise._math.survival import Curves
from nearwise._utils.types import Array


@dataclass(frozen=True, eq=False)
class SurvivalCurve:
    """A step function that is ``y`` from each time in ``x``, as scikit-survival's are."""

    x: Array
    y: Array

    def __call__(self, times: Any) -> Any:
        return Curves(self.x, self.y).at(times)[()]
