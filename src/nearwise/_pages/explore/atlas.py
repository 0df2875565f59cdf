"""The map of all cases: the two main directions of the learned space."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from nearwise._report.blocks import INK, Chart, Curve, Figures
from nearwise._report.drawing import view_of
from nearwise._report.sections.picture import Colours
from nearwise._utils.checks import make_rng
from nearwise._utils.types import Array

_MOST_FITTED, _OUTLYING = 5000, 0.001


class Atlas:
    """The few cases that lie far out are drawn at its edge, or they would be the whole map."""

    def __init__(self, points: Array) -> None:
        sample = points[make_rng(0).permutation(len(points))[:_MOST_FITTED]].astype(np.float64)
        self._centre, self._axes = sample.mean(axis=0), np.zeros((2, points.shape[1]))
        axes = randomized_svd(sample - self._centre, min(2, *sample.shape), random_state=0)[2]
        self._axes[: len(axes)] = axes
        dots = self._flat(points)
        self._view = view_of(Chart("", dots=np.quantile(dots, [_OUTLYING, 1 - _OUTLYING], 0)), [])
        self._dots = dots.clip(*self._view)

    def everyone(self, colours: Colours) -> Figures:
        chart = Chart("All cases", None, self._dots, colours.kinds, colours.shades, view=self._view)
        chart = replace(chart, size=float(np.clip(80 / np.sqrt(len(self._dots)), 1, 3)))
        return Figures([chart], colours.key, colours.ramp)

    def around(self, point: Array, cohort: Array, colours: Colours) -> Chart:
        """A layer to lay over ``everyone``: these cases, and lines that cross at this point."""
        (x, y), ((left, bottom), (right, top)) = self._flat(point), self._view
        lines = [[left, y], [right, y]], [[x, bottom], [x, top]]
        kinds, shades = (
            own if own is None else own[cohort] for own in (colours.kinds, colours.shades)
        )
        chart = Chart("This person and the similar cases", None, self._dots[cohort], kinds, shades)
        cross = [Curve(np.array(line), INK, "dashed") for line in lines]
        return replace(chart, curves=cross, view=self._view, size=4.5)

    def nearest(self, across: float, down: float) -> int:
        """The case nearest to a place, given as shares of the map's width and height."""
        place = self._view[0] + np.array([across, 1 - down]) * np.ptp(self._view, axis=0)
        return int(np.square(self._dots - place).sum(axis=1).argmin())

    def _flat(self, points: Array) -> Array:
        return np.asarray(points @ self._axes.T - self._centre @ self._axes.T)
