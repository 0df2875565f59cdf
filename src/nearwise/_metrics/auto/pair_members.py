"""An ensemble of linear maps that put near pairs closer than far ones.

Each member leaves out a share of the rows. It starts from a closed form, summed over random sets
of columns, and is then refined by gradient steps for as long as the rows left out gain by it.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from nearwise._math import linalg
from nearwise._math.optimize import descend
from nearwise._supervision.contrasts import Contrasts
from nearwise._utils.types import Array, Rng

N_TESTS = 512  # drawn for each member
N_MEMBERS = 6
_BATCH = 192
_PATIENCE = 3
_RIDGES = (1.2, 0.15, 0.02)  # times the mean eigenvalue of the near pairs' scatter
_CLEAR_GAIN = 0.9  # a smaller ridge must cut the misses to this share
_FLOOR = 0.1  # what an axis keeps that does not tell near from far, as a share of the best one's
_UNREFINED = 0.1  # the closed form's share of the result: refining narrows a map to a few axes
_CHECKS = (4, 8, 14, 22, 34, 50, 75, 110, 160, 230)  # steps after which the members are tested


def learn_members(
    Z: Array, source: Array, contrasts: Contrasts, fold: Array, rng: Rng
) -> tuple[Array, list[Array]]:
    """Each member's Mahalanobis matrix, and the (n, 4) rows of the pairs that it did not see.

    The metric is the mean of the matrices, under each of which the variances add up to 1. ``fold``
    gives the member that leaves out each row. ``Z`` is centred, and its columns of one ``source``
    are drawn together.
    """
    Z = Z.astype(np.float32)
    count = int(np.clip(2 * len(contrasts.ends()), 2 * _BATCH, 8192))
    seen, validation = [], []
    for member in range(N_MEMBERS):
        train = contrasts.draw(count, fold != member, rng)
        test = contrasts.draw(N_TESTS, fold == member, rng)
        seen.append(train if len(train) else contrasts.draw(count, fold >= 0, rng))
        validation.append(test if len(train) else test[:0])
    total = (Z.T @ Z).astype(np.float64) / len(Z)
    tests = {
        m: _gaps(Z, rows).reshape(-1, len(total)) for m, rows in enumerate(validation) if len(rows)
    }
    scatters = [_scatters(Z, rows) for rows in seen]
    halves = [(rng.permutation(source.max() + 1) % 2)[source] == 0 for _ in seen]

    def closed_form(ridge: float) -> Array:
        maps = [
            _start(near, far, total, half, ridge)
            for (near, far), half in zip(scatters, halves, strict=True)
        ]
        return np.array(maps, dtype=np.float32)

    starts = closed_form(_RIDGES[0])
    for ridge in _RIDGES[1:] if tests else ():
        if _misses(bolder := closed_form(ridge), tests) >= _CLEAR_GAIN * _misses(starts, tests):
            break
        starts = bolder
    refined = _refine(Z, starts, np.stack(seen), tests, rng) if tests else starts

    def matrices(maps: Array) -> Array:
        products = maps.mT.astype(np.float64) @ maps
        return np.asarray(products / (products * total).sum(axis=(1, 2), keepdims=True))

    mixed = _UNREFINED * matrices(starts) + (1 - _UNREFINED) * matrices(refined)
    return mixed, validation


def quick_map(Z: Array, seen: Array) -> Array:
    """The closed form alone, from the (n, 4) rows ``seen``: a map of shape (width, width)."""
    total = Z.T @ Z / len(Z)
    near, far = _scatters(Z, seen)
    return _start(near, far, total, np.ones(len(total), dtype=bool), _RIDGES[0])


def _scatters(Z: Array, rows: Array) -> Array:
    """Those of the near pairs and of the far ones: (2, width, width)."""
    both = _gaps(Z, rows[:3000]).swapaxes(0, 1)
    return np.asarray((both.mT @ both).astype(np.float64) / both.shape[1])


def _start(near: Array, far: Array, total: Array, half: Array, ridge: float) -> Array:
    """A map that whitens the near pairs, and keeps most the axes on which far pairs differ more."""
    matrix = np.zeros_like(total)
    for columns in (half | ~half, half, ~half):
        if columns.any():
            block = np.ix_(columns, columns)
            # The total scatter adds a scale where the near pairs do not differ at all.
            white = linalg.whitener(near[block] + 0.01 * total[block], ridge)
            ratios, axes = np.linalg.eigh(white @ (far[block] - near[block]) @ white)
            ratios = np.maximum(ratios, 0)
            gain = (ratios / (1 + ratios)) ** 1.5
            axes = white @ axes
            matrix[block] += (axes * (gain + _FLOOR * (gain.max() or 1.0))) @ axes.T
    return linalg.factor(matrix / np.sum(matrix * total))


def _gaps(Z: Array, rows: Array) -> Array:
    """The near and the far pair's difference: (..., 2, width) from (..., 4) rows."""
    return Z.take(rows[..., ::2], axis=0) - Z.take(rows[..., 1::2], axis=0)


def _refine(Z: Array, starts: Array, seen: Array, tests: dict[int, Array], rng: Rng) -> Array:
    """The members (1 + A) · start · diag(exp s), at the step best for the validation rows."""
    n_members, width = starts.shape[:2]
    turn = np.tile(np.eye(width, dtype=np.float32), (n_members, 1, 1))
    stretch = np.zeros((n_members, 1, width), np.float32)
    sharpness = np.ones((n_members, 1), np.float32)
    best = starts

    def gradients() -> list[Array]:
        rows = seen[:, rng.integers(seen.shape[1], size=_BATCH)]
        gaps = _gaps(Z, rows).reshape(n_members, -1, width)
        scaled = starts * np.exp(stretch)
        by_map, by_sharpness = ranking_gradients(turn @ scaled, sharpness, gaps)
        by_stretch = (turn.mT @ by_map * scaled).sum(axis=1, keepdims=True)
        return [by_map @ scaled.mT, by_stretch, by_sharpness]

    def until_no_better() -> Iterator[float]:
        nonlocal best
        least, idle = _misses(starts, tests), 0
        for step in range(1, _CHECKS[-1] + 1):
            yield min(1.0, 60 / step)
            if step in _CHECKS:
                maps = turn @ (starts * np.exp(stretch))
                if (missed := _misses(maps, tests)) < least:
                    best, least, idle = maps, missed, 0
                elif (idle := idle + 1) == _PATIENCE:
                    return

    rates = [0.13 / width**0.5, 0.04, 0.05]
    descend(gradients, [turn, stretch, sharpness], rates, until_no_better())
    return best


def _misses(maps: Array, tests: dict[int, Array]) -> float:
    """The share of validation near pairs that are farther than their far pair, smoothed."""
    leads = np.concatenate([_leads(gaps @ maps[member].T)[0] for member, gaps in tests.items()])
    return float(expit(-8 * leads / (leads.std() or 1.0)).mean())


def _leads(mapped: Array) -> tuple[Array, Array]:
    """log(far² / near²) for mapped gaps in the order near, far, near, ...; and those squares."""
    squares = np.einsum("...j,...j->...", mapped, mapped) + 0.02  # rows are about 1 from the centre
    return np.log(squares[..., 1::2] / squares[..., ::2]), squares


def ranking_gradients(maps: Array, sharpness: Array, gaps: Array) -> tuple[Array, Array]:
    """Gradients of Σ log(1 + exp(−exp(sharpness) × lead)), by each member's map and sharpness."""
    mapped = gaps @ maps.mT
    leads, squares = _leads(mapped)
    slope = np.exp(sharpness)
    pull = slope * expit(-np.clip(slope * leads, -20, 20))
    force = 2 * pull.repeat(2, axis=1) / squares
    force[:, 1::2] *= -1
    return (mapped * force[..., None]).mT @ gaps, -(pull * leads).sum(axis=1, keepdims=True)
