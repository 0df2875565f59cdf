"""A dictionary of simple functions of one column: lines, steps, ramps and humps.

Each is a + b r + c r², where r rises from 0 to 1 as its column goes from ``low`` to ``high``.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from nearwise._utils.schema import stored
from nearwise._utils.types import Array

SIZE = 1200  # about this many shapes, shared among the columns
_RISING, _FALLING, _HUMP = (0.0, 1.0, 0.0), (1.0, -1.0, 0.0), (0.0, 4.0, -4.0)


@stored("basis-functions")
@dataclass(frozen=True)
class Shapes:
    """Shape 0 is the constant 1, and shape j + 1 is the line of column j, centred."""

    columns: Annotated[Array, "columns: int[n]"]
    knots: Annotated[Array, "knots: float[n, 2]"]  # low and high
    polynomials: Annotated[Array, "polynomials: float[n, 3]"]  # a, b and c

    def __call__(self, Z: Array) -> Array:
        """The shapes' values at the rows Z: (n_shapes, n_rows), float32."""
        low, high = self.knots.T.astype(np.float32)[:, :, None]
        a, b, c = self.polynomials.T.astype(np.float32)[:, :, None]
        r = np.array(np.clip(Z.T, -1e18, 1e18), dtype=np.float32, order="C")[self.columns]
        r -= low
        r /= high - low
        np.clip(r, 0, 1, out=r)
        values = c * r
        values += b
        values *= r
        values += a
        return np.asarray(values)

    def take(self, positions: Array) -> "Shapes":
        return Shapes(self.columns[positions], self.knots[positions], self.polynomials[positions])


def make_shapes(Z: Array, size: int = SIZE) -> tuple[Shapes, Array]:
    """Shapes with knots at the quantiles of Z's columns, and each one's prior probability.

    The columns must be of about unit size. Each has the same share of the prior, which sums to 1.
    """
    n_rows, n_columns = Z.shape
    ordered = np.sort(Z, axis=0)
    mean, spread = Z.mean(axis=0), np.maximum(Z.std(axis=0), 1e-4)
    ends = np.stack([ordered[0], np.maximum(ordered[-1], ordered[0] + 1e-4)], axis=1)
    curved = np.flatnonzero((np.diff(ordered, axis=0) > 0).sum(axis=0) > 1)
    # A line has the spread of a balanced flag, so that one prior suits every coefficient.
    unit = np.diff(ends)[:, 0]
    unit[curved] = 2 * spread[curved]
    lines = np.stack([ends[:, 0] - mean, np.diff(ends)[:, 0], 0 * mean], axis=1) / unit[:, None]
    flags = np.setdiff1d(np.arange(n_columns), curved)
    each = min(size // max(len(curved), 1), n_rows // 3)
    families = [(np.arange(n_columns), ends, lines, 0.3)]
    families += [(flags, ends[flags], form, 0.35) for form in (_RISING, _FALLING)]
    for knots, form, share in _curves(ordered[:, curved], mean[curved], each):
        table = np.column_stack([np.tile(curved, len(knots)), knots.reshape(-1, 2)])
        table = np.unique(table[table[:, 2] > table[:, 1] + 1e-6], axis=0)
        families.append((table[:, 0].astype(int), table[:, 1:], form, share))
    columns, knots, forms, shares = zip(*families, strict=True)
    forms = tuple(np.broadcast_to(f, (len(c), 3)) for f, c in zip(forms, columns, strict=True))
    prior = np.concatenate([s / np.bincount(c)[c] for s, c in zip(shares, columns, strict=True)])
    shapes = Shapes(
        np.concatenate([[0], *columns]),
        np.vstack([[0, 1], *knots]),
        np.vstack([[1, 0, 0], *forms]),
    )
    return shapes, np.append(0.0, prior / prior.sum())


def _curves(ordered: Array, mean: Array, each: int) -> list[tuple[Array, tuple[float, ...], float]]:
    """Families of about ``each`` shapes a column: knots (n_knots, n_columns, 2), form, share."""

    def at(quantiles: Array) -> Array:
        return ordered[np.rint(np.clip(quantiles, 0, 1) * (len(ordered) - 1)).astype(int)]

    def inner(count: int) -> Array:
        return np.arange(1, count + 1) / (count + 1)

    def between(low: Array, high: Array) -> Array:
        return np.stack(np.broadcast_arrays(low, high), axis=-1)

    cuts = at(inner(int(np.clip(each // 4, 1, 31)) | 1))
    steps = between(cuts, np.where(cuts < ordered[-1], cuts + 1e-4, cuts))
    half_width = np.maximum(ordered[-1] - mean, mean - ordered[0])
    families: list[tuple[Array, tuple[float, ...], float]] = [
        (steps, _RISING, 0.12),
        (steps, _FALLING, 0.12),
        (between(mean - half_width, mean + half_width)[None], _HUMP, 0.04),
    ]
    if each >= 12:
        middles = inner(min(each // 10, 9) | 1)
        wide, narrow = (between(at(middles - half), at(middles + half)) for half in (0.4, 0.2))
        families += [
            (between(at(middles), ordered[-1]), _RISING, 0.07),
            (between(ordered[0], at(middles)), _FALLING, 0.07),
            (np.concatenate([wide, narrow]), _RISING, 0.2),
            (np.concatenate([wide, narrow]), _HUMP, 0.08),
        ]
    return families
