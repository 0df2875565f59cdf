"""Compiled loops that take distances, Matérn's kernel of them and its sums in one pass.

Rows come as ``kriging.kernel`` pads them, so that a product of two is their squared distance.
This module imports Numba.
"""

import math
from typing import Any

import numpy as np

from nearwise._utils import simd
from nearwise._utils.compiled import aligned, inner, jit
from nearwise._utils.simd import LANES, broadcast, full, load
from nearwise._utils.types import Array

TOGETHER = 4  # rows that meet a panel at once
_FARTHEST = 40.0  # beyond it, products of kernels turn denormal, and those are slow
_LOG_2 = math.log(2)
# Adding one of these rounds a number to a whole one, and leaves that in the last bits.
_ROUNDER_32, _ROUNDER_64 = 1.5 * 2**23, 1.5 * 2**52
_SERIES_32 = tuple(np.float32(1 / math.factorial(power)) for power in range(6, -1, -1))
_SERIES_64 = tuple(1 / math.factorial(power) for power in range(11, -1, -1))


@inner
def exp32(x: Any) -> Any:
    """eˣ of a float32 vector, for x from −80 to 0, to six digits."""
    rounded = x * full(np.float32(1 / _LOG_2)) + full(np.float32(_ROUNDER_32))
    rest = x - (rounded - full(np.float32(_ROUNDER_32))) * full(np.float32(_LOG_2))
    value = full(_SERIES_32[0])
    for term in _SERIES_32[1:]:
        value = value * rest + full(term)
    return simd.scaled(value, rounded)


@inner
def _exp64(x: Any) -> Any:
    rounded = x * full(1 / _LOG_2) + full(_ROUNDER_64)
    rest = x - (rounded - full(_ROUNDER_64)) * full(_LOG_2)
    square, even, odd = rest * rest, full(_SERIES_64[1]), full(_SERIES_64[0])
    for at in range(2, len(_SERIES_64), 2):  # two short chains run side by side
        even, odd = even * square + full(_SERIES_64[at + 1]), odd * square + full(_SERIES_64[at])
    return simd.scaled(even + odd * rest, rounded)


@inner
def _tile(left: Array, first: int, panels: Array, panel: int, smooth: bool, tile: Array) -> None:
    """The kernel of TOGETHER rows and a panel."""
    a = b = c = d = full(0.0)
    for column in range(left.shape[1]):
        right = load(panels, (panel, column, 0))
        a = a + right * broadcast(left, (first, column))
        b = b + right * broadcast(left, (first + 1, column))
        c = c + right * broadcast(left, (first + 2, column))
        d = d + right * broadcast(left, (first + 3, column))
    for at, squares in enumerate((a, b, c, d)):
        squares = simd.maximum(squares, full(0.0) - squares)
        distances = simd.minimum(simd.sqrt(squares), full(_FARTHEST))
        values = _exp64(full(0.0) - distances)
        simd.store(tile, (at, 0), values + values * distances if smooth else values)


@jit
def fill(left: Array, panels: Array, smooth: bool, upper: bool, out: Array) -> None:
    """Write the kernel. ``upper`` skips the panels that lie wholly below the diagonal."""
    tile = np.empty((TOGETHER, LANES), np.float64)
    for first in range(0, len(out), TOGETHER):
        for panel in range(first // LANES if upper else 0, len(panels)):
            _tile(left, first, panels, panel, smooth, tile)
            count = min(LANES, out.shape[1] - panel * LANES)
            for at in range(min(TOGETHER, len(out) - first)):
                if count == LANES:
                    simd.store(out, (first + at, panel * LANES), load(tile, (at, 0)))
                else:
                    for lane in range(count):
                        out[first + at, panel * LANES + lane] = tile[at, lane]


@jit
def add_up(left: Array, panels: Array, smooth: bool, coefficients: Array, out: Array) -> None:
    """Write the kernel times ``coefficients``, which lie in panels too."""
    tile = np.empty((TOGETHER, LANES), np.float64)
    sums = np.zeros((len(left), out.shape[1], LANES), np.float64)
    for panel in range(len(panels)):
        for first in range(0, len(left), TOGETHER):
            _tile(left, first, panels, panel, smooth, tile)
            for target in range(out.shape[1]):
                own = load(coefficients, (panel, target, 0))
                for at in range(TOGETHER):
                    place = first + at, target, 0
                    simd.store(sums, place, load(sums, place) + own * load(tile, (at, 0)))
    for row in range(len(out)):
        for target in range(out.shape[1]):
            out[row, target] = simd.total(load(sums, (row, target, 0)))


def padded(left: Array) -> Array:
    """These rows, and zeros up to a multiple of TOGETHER."""
    rows = np.zeros((-(-len(left) // TOGETHER) * TOGETHER, left.shape[1]))
    rows[: len(left)] = left
    return rows


def in_panels(rows: Array) -> Array:
    """(n_panels, width, LANES): each LANES rows transposed, the last followed by zeros."""
    whole, width = len(rows) // LANES, rows.shape[1]
    panels = aligned((-(-len(rows) // LANES), width, LANES), np.float64)
    panels[:whole] = rows[: whole * LANES].reshape(whole, LANES, width).transpose(0, 2, 1)
    panels[whole:, :, : len(rows) % LANES] = rows[whole * LANES :].T
    return panels
