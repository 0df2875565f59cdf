"""What members see of a table: scaled columns, and ramps that let a member bend each one."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Self

import numpy as np

from nearwise._math.linalg import reciprocal
from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_N_RAMPS = 8
_MOST_BENT = 200  # with more columns of numbers than this, none gets ramps


@stored("robust-scaler")
@dataclass
class RobustScaler:
    """Brings columns to one scale. A heavy tail is drawn in, and a rare flag is not blown up."""

    centre: Annotated[Array, "centre: float[n]"]
    slope: Annotated[Array, "slope: float[n]"]
    shift: Annotated[Array, "shift: float[n]"]
    gain: Annotated[Array, "gain: float[n]"]

    @classmethod
    def fit(cls, X: Array, indicator: Array) -> Self:
        """A column keeps its shape within about one spread of its median.

        ``indicator`` marks the flags of categories, two of which differ between two rows.
        """
        low, lower, centre, upper, high = np.quantile(X, [0, 0.1, 0.5, 0.9, 1], axis=0)
        spread = np.maximum((upper - lower) / 2.56, 0.1 * (X - centre).std(axis=0))
        # Rounded to a hundredth of the spread, a median is seldom any one row's own cell.
        grain = 2.0 ** np.floor(np.log2(np.maximum(spread, 1e-300) / 100))
        centre = np.where(spread > 0, np.round(centre / grain) * grain, centre)
        scaler = cls(centre, reciprocal(spread), np.zeros(len(low)), np.ones(len(low)))
        scaled = scaler.apply(X)
        two_valued = ((low == X) | (high == X)).all(axis=0)
        step = np.where(indicator, 1.4, 2.0) * reciprocal(np.ptp(scaled, axis=0))
        scaler.shift = scaled.mean(axis=0)
        scaler.gain = np.where(two_valued, step, reciprocal(scaled.std(axis=0)))
        return scaler

    def apply(self, X: Array, dtype: type = np.float64) -> Array:
        # Centring comes before rounding to ``dtype``, so that a huge offset loses nothing.
        scaled = ((X - self.centre) * self.slope).clip(-1e30, 1e30).astype(dtype, copy=False)
        np.arcsinh(scaled, out=scaled)
        scaled -= self.shift.astype(dtype)
        scaled *= self.gain.astype(dtype)
        return scaled


@stored("piecewise-linear")
@dataclass
class PiecewiseLinear:
    """Functions of one column each that rise by 1 between two of its quantiles, and are centred."""

    source: Annotated[Array, "source: int[n]"]  # columns
    middle: Annotated[Array, "middle: float[n]"]  # where each crosses zero
    slope: Annotated[Array, "slope: float[n]"]
    floor: Annotated[Array, "floor: float[n]"]  # its lowest value

    @classmethod
    def fit(cls, scaled: Array) -> Self:
        knots = [_knots(column) for column in scaled.T]
        if sum(len(own) > 0 for own in knots) > _MOST_BENT:
            knots = [own[:0] for own in knots]
        source = np.repeat(np.arange(len(knots)), [len(own[1:]) for own in knots])
        low = np.concatenate([own[:-1] for own in knots])
        slope = 1 / np.concatenate([np.diff(own) for own in knots])
        mean = np.clip((scaled[:2000, source] - low) * slope, 0, 1).mean(axis=0)
        return cls(source, low + mean / slope, slope, -mean)

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.intp), *np.empty((3, 0)))

    def expand(self, scaled: Array) -> Array:
        """The features: the scaled columns, then the ramps."""
        if not len(self.source):
            return scaled
        middle, slope, floor, ceiling = self._rounded[scaled.dtype.char]
        ramps = scaled.take(self.source, axis=1)
        ramps -= middle
        ramps *= slope
        np.maximum(ramps, floor, out=ramps)
        np.minimum(ramps, ceiling, out=ramps)
        return np.concatenate([scaled, ramps], axis=1)

    @cached_property
    def _rounded(self) -> dict[str, list[Array]]:
        """The middles, slopes, floors and ceilings, in single and in double precision."""
        parts = self.middle, self.slope, self.floor, self.floor + 1
        return {dtype: [part.astype(dtype) for part in parts] for dtype in "fd"}

    def columns(self, n_columns: int) -> Array:
        """The column of each feature."""
        return np.concatenate([np.arange(n_columns), self.source])


def _knots(column: Array) -> Array:
    """Quantiles in which a repeated value counts by the root of its count. None for a flag."""
    values, counts = np.unique(column.round(4), return_counts=True)
    if len(values) < 3:
        return values[:0]
    ends = np.cumsum(np.sqrt(counts))
    return values[np.unique(np.searchsorted(ends, np.linspace(0, ends[-1], _N_RAMPS + 1)))]
