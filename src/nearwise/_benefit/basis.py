"""Basis functions of one column each: lines, steps, ramps and humps.

Each is a + b r + c r², where r rises from 0 to 1 as its column goes from one knot to the other.
"""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np

from nearwise._utils.schema import stored
from nearwise._utils.types import Array

_SIZE = 1200  # about this many functions, shared among the columns
_RISING, _FALLING, _HUMP = (0.0, 1.0, 0.0), (1.0, -1.0, 0.0), (0.0, 4.0, -4.0)
_STEP = 1e-4  # a ramp this narrow is a step


@stored("basis-functions")
@dataclass(frozen=True)
class Basis:
    """Function 0 is the constant 1, and function j + 1 is the line of column j, centred."""

    columns: Annotated[Array, "columns: int[n]"]
    knots: Annotated[Array, "knots: float[n, 2]"]
    polynomials: Annotated[Array, "polynomials: float[n, 3]"]  # a, b and c

    def __call__(self, Z: Array) -> Array:
        """The values at the rows Z: (n_functions, n_rows), float32."""
        low, high = self.knots.T.astype(np.float32)[:, :, None]
        a, b, c = self.polynomials.T.astype(np.float32)[:, :, None]
        r = np.array(np.clip(Z.T, -1e18, 1e18), dtype=np.float32, order="C")[self.columns]
        r -= low  # in place: a fit's table of values is its largest array
        r /= high - low
        values = c * r.clip(0, 1, out=r)
        values += b
        values *= r
        return np.add(values, a, out=values)

    def take(self, positions: Array) -> Self:
        return type(self)(*(part[positions] for part in vars(self).values()))


def make_basis(Z: Array) -> tuple[Basis, Array]:
    """Functions with knots at the quantiles of standardised columns, and their log priors.

    Each column has the same share of the prior, which it divides among its families of functions.
    """
    ordered = np.sort(Z, axis=0)
    is_flag = (np.diff(ordered, axis=0) > 0).sum(axis=0) < 2
    each = min(_SIZE // max((~is_flag).sum(), 1), len(Z) // 3)
    cuts = np.linspace(0, 1, (min(each // 4, 31) | 1) + 2)[1:-1]
    middles = np.linspace(0, 1, (min(each // 10, 9) | 1) + 2)[1:-1, None]
    spans = np.vstack([middles + np.r_[-half, half] for half in (0.4, 0.2)]).clip(0, 1)
    cuts, spans = (np.rint(part * (len(Z) - 1)).astype(int) for part in (cuts, spans))
    lines, curves = [(0, 0, 1, 1, 0, 0, 1e-300)], []
    for column, values in enumerate(ordered.T):
        low, high = values[0], max(values[-1], values[0] + _STEP)
        # A line has the spread of a balanced flag, so that one prior suits every coefficient.
        unit = high - low if is_flag[column] else 2 * max(values.std(), _STEP)
        lines.append((column, low, high, (low - values.mean()) / unit, (high - low) / unit, 0, 0.3))
        highest_cut = values[values < values[-1]].max(initial=low)
        steps = {(cut, cut + _STEP) for cut in np.minimum(values[cuts], highest_cut).tolist()}
        ramps = {(a, b) for a, b in values[spans].tolist() if b > a + _STEP and not is_flag[column]}
        families = (steps, _RISING, 0.15), (steps, _FALLING, 0.15)
        for knots, form, share in (*families, (ramps, _RISING, 0.28), (ramps, _HUMP, 0.12)):
            curves += [(column, *pair, *form, share / len(knots)) for pair in sorted(knots)]
    table = np.array(lines + curves)
    basis = Basis(table[:, 0].astype(int), table[:, 1:3], table[:, 3:6])
    return basis, np.log(table[:, 6] / table[:, 6].sum())
