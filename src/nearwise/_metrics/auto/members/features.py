"""What members see of a table: tamed columns, and ramps that let a member bend each one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearwise._math.linalg import reciprocal
from nearwise._utils.schema import register
from nearwise._utils.types import Array

_N_RAMPS = 8
_MOST_BENT = 200  # with more columns of numbers than this, none gets ramps


@register
@dataclass
class Taming:
    """Brings columns to one scale. A heavy tail is drawn in, and a rare flag is not blown up."""

    centre: Array
    slope: Array
    shift: Array
    gain: Array

    @classmethod
    def fit(cls, X: Array, indicator: Array, reach: float = 1.0) -> Self:
        """A column keeps its shape within about ``reach`` spreads of its median.

        ``indicator`` marks the flags of categories, two of which differ between two rows.
        """
        low, lower, centre, upper, high = np.quantile(X, [0, 0.1, 0.5, 0.9, 1], axis=0)
        spread = np.maximum((upper - lower) / 2.56, 0.1 * (X - centre).std(axis=0))
        taming = cls(centre, reciprocal(reach * spread), np.zeros(len(low)), np.ones(len(low)))
        tamed = taming.apply(X)
        two_valued = ((low == X) | (high == X)).all(axis=0)
        step = np.where(indicator, 1.4, 2.0) * reciprocal(np.ptp(tamed, axis=0))
        taming.shift = tamed.mean(axis=0)
        taming.gain = np.where(two_valued, step, reciprocal(tamed.std(axis=0)))
        return taming

    def apply(self, X: Array, dtype: type = np.float64) -> Array:
        # Centring comes before rounding to ``dtype``, so that a huge offset loses nothing.
        tamed = np.clip((X - self.centre) * self.slope, -1e30, 1e30).astype(dtype, copy=False)
        np.arcsinh(tamed, out=tamed)
        tamed -= self.shift.astype(dtype)
        tamed *= self.gain.astype(dtype)
        return tamed


@register
@dataclass
class Ramps:
    """Functions of one column each that rise by 1 between two of its quantiles, and are centred."""

    source: Array  # (n_ramps,) columns
    middle: Array  # where each crosses zero
    slope: Array
    floor: Array  # its lowest value

    @classmethod
    def fit(cls, tamed: Array) -> Self:
        knots = [_knots(column) for column in tamed.T]
        if sum(len(own) > 0 for own in knots) > _MOST_BENT:
            knots = [own[:0] for own in knots]
        source = np.repeat(np.arange(len(knots)), [len(own[1:]) for own in knots])
        low = np.concatenate([own[:-1] for own in knots])
        slope = 1 / np.concatenate([np.diff(own) for own in knots])
        mean = np.clip((tamed[:2000, source] - low) * slope, 0, 1).mean(axis=0)
        return cls(source, low + mean / slope, slope, -mean)

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.intp), *np.empty((3, 0)))

    def expand(self, tamed: Array) -> Array:
        """The features: the tamed columns, then the ramps."""
        if not len(self.source):
            return tamed
        middle, slope, floor = (
            part.astype(tamed.dtype) for part in (self.middle, self.slope, self.floor)
        )
        ramps = tamed.take(self.source, axis=1)
        ramps -= middle
        ramps *= slope
        np.maximum(ramps, floor, out=ramps)
        np.minimum(ramps, floor + 1, out=ramps)
        return np.hstack([tamed, ramps])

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
