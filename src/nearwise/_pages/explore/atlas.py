"""The map of all cases: the two main directions of the learned space."""

import numpy as np

from nearwise._report.blocks import INK, Chart, Curve, Figures
from nearwise._report.drawing import corners
from nearwise._report.sections.picture import Colours, leading_plane
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array

_MOST_FITTED, _OUTLYING = 5000, 0.001


class Atlas:
    """The few cases that lie far out are drawn at its edge, or they would be the whole map."""

    def __init__(self, points: Array) -> None:
        sample = points[make_rng(0).permutation(len(points))[:_MOST_FITTED]]
        self._axes = leading_plane(sample.astype(np.float64))
        dots = points @ self._axes
        self._view = corners(Chart("", dots=np.quantile(dots, [_OUTLYING, 1 - _OUTLYING], 0)))
        self._dots = dots.clip(*self._view)

    def everyone(self, colours: Colours) -> Figures:
        size = float(np.clip(80 / np.sqrt(len(self._dots)), 1, 3))
        chart = Chart("All cases", None, self._dots, colours.kinds, view=self._view, size=size)
        return Figures([chart], colours.key)

    def around(self, point: Array, cohort: Array, colours: Colours) -> Chart:
        """A layer to lay over ``everyone``: these cases, and lines that cross at this point."""
        (x, y), ((left, bottom), (right, top)) = point @ self._axes, self._view
        lines = np.array([[[left, y], [right, y]], [[x, bottom], [x, top]]])
        cross, title = [Curve(line, INK, "dashed") for line in lines], "This person and the cohort"
        dots, kinds = self._dots[cohort], None if colours.kinds is None else colours.kinds[cohort]
        return Chart(title, None, dots, kinds, curves=cross, view=self._view, size=4.5)

    def nearest(self, across: float, down: float) -> int:
        """The case nearest to a place, given as shares of the map's width and height."""
        place = self._view[0] + np.array([across, 1 - down]) * np.ptp(self._view, axis=0)
        return int(np.square(self._dots - place).sum(axis=1).argmin())
