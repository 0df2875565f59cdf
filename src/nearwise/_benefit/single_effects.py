"""Bayesian regression as a sum of single effects, over a dense ridge.

Each single effect is one term out of many, and is averaged over which term it might be, or none
(after Wang, Sarkar, Carbonetto and Stephens's SuSiE). So a step is averaged over where it might
lie, and a pattern that chance explains adds next to nothing.
"""

from typing import NamedTuple

import numpy as np

from nearwise._utils.types import Array

MAX_EFFECTS = 24
_SWEEPS = 3
_NEW_EFFECTS = 6  # in one call
_RIDGES = np.geomspace(1e-6, 1e1, 29)  # as shares of the total weight
_RIDGE_COST = 1.5  # in log likelihood, of having a dense part at all


class Posterior(NamedTuple):
    """The posterior mean, split into its parts."""

    effects: Array  # (n_effects, n_terms) coefficients of each single effect
    chances: Array  # (n_effects, n_terms) that the effect is this term
    coefficients: Array  # (n_terms,) the effects, the dense part and the free terms together
    noise: float  # variance of a row of weight 1


def fit_effects(
    values: Array,
    y: Array,
    weight: Array,
    log_prior: Array,
    effects: Array,
    *,
    n_free: int,
    n_dense: int,
    noise: float | None,
    design_effect: float = 1.0,
) -> Posterior:
    """Improve ``effects`` by coordinate ascent, and add more while the data ask for them.

    ``values`` is (n_terms, n_rows). Its first ``n_free`` terms have no penalty, and the next
    ``n_dense`` have a ridge besides their chance of being a single effect. A ``noise`` of None is
    estimated, from rows of which ``design_effect`` count as one.
    """
    rooted = np.vstack([values, y]) * np.sqrt(weight)
    full = rooted @ rooted.T
    free, dense = slice(n_free), slice(n_free, n_free + n_dense)
    centred, to_free = _absorb(full, free, 1e-9 * weight.sum())
    # The floor keeps a term that few rows show from taking a huge coefficient.
    sizes = np.diag(centred)[:-1] + 0.02 * weight.sum()
    # Counting the free terms' rows too would reward a wide table's ridge for fitting y exactly.
    freedom, ridge = max(int(len(y) / design_effect) - n_free, 1), np.inf
    if len(effects):
        ridge = _ridge(centred, dense, effects.sum(axis=0), weight.sum(), freedom, noise)
    gram, to_dense = _absorb(centred, dense, ridge)
    effects, chances, noise = _ascend(gram, sizes, log_prior, effects, freedom, noise)
    coefficients = effects.sum(axis=0)
    for block, regression in ((dense, to_dense), (free, to_free)):
        coefficients[block] += regression @ np.append(-coefficients, 1)
    return Posterior(effects, chances, coefficients, noise)


def _absorb(gram: Array, block: slice, ridge: float) -> tuple[Array, Array]:
    """The Gram matrix with a ridge regression on ``block`` integrated out, and that regression."""
    rows = gram[block]
    if np.isinf(ridge):
        return gram, np.zeros_like(rows)
    regression = np.linalg.solve(rows[:, block] + ridge * np.eye(len(rows)), rows)
    return gram - rows.T @ regression, regression


def _ridge(
    gram: Array, block: slice, known: Array, total: float, freedom: int, noise: float | None
) -> float:
    """The likeliest ridge for what the coefficients ``known`` leave; inf for no dense part."""
    contrast = np.append(-known, 1)
    left = gram @ contrast
    values, vectors = np.linalg.eigh(gram[block, block])
    ridges = np.append(_RIDGES * total, np.inf)
    fits = log_evidence(values, vectors.T @ left[block], contrast @ left, freedom, ridges, noise)
    fits[-1] += _RIDGE_COST
    return float(ridges[fits.argmax()])


def log_evidence(
    values: Array, scores: Array, total: float, n_rows: int, ridges: Array, noise: float | None
) -> Array:
    """A ridge regression's log marginal likelihood at each of ``ridges``, up to a constant.

    ``values`` are the Gram matrix's eigenvalues, ``scores`` the target's products with the
    matching features and ``total`` its sum of squares.
    """
    values = np.maximum(values, 0.0)[:, None]
    left = np.maximum(total - (scores[:, None] ** 2 / (values + ridges)).sum(axis=0), 1e-300)
    misfit = n_rows * np.log(left) if noise is None else left / noise
    return np.asarray(-0.5 * (misfit + np.log1p(values / ridges).sum(axis=0)))


def _ascend(
    gram: Array, sizes: Array, log_prior: Array, start: Array, freedom: int, noise: float | None
) -> tuple[Array, Array, float]:
    """``gram`` has the target as its last row and column."""
    products, target, total = gram[:-1, :-1], gram[-1, :-1], max(gram[-1, -1], 1e-30)
    precision = np.maximum(np.diag(products), 0.0) + 1e-9 * sizes
    most = min(len(start) + _NEW_EFFECTS, MAX_EFFECTS, max(freedom // 8, 1))
    effects = list(start)
    chances = [np.zeros_like(target) for _ in effects]
    scores = target - products @ start.sum(axis=0)

    def variance() -> float:
        left = total - (target + scores) @ sum(effects, 0 * target)
        return noise or max(left, 1e-8 * total) / max(freedom - 2 * len(effects), 1)

    for _ in range(_SWEEPS):
        position, level = 0, variance()
        while position < most:
            if position == len(effects):
                if effects and chances[-1].sum() < 0.5:
                    break
                effects.append(0 * target)
                chances.append(0 * target)
                level = variance()
            scores += products @ effects[position]
            effects[position], chances[position] = _single_effect(
                scores, precision, sizes, log_prior, level
            )
            scores -= products @ effects[position]
            position += 1
    # Two effects that found nothing would count the same faint pattern twice.
    found = np.sum(chances, axis=1)
    kept = np.argsort(-found, kind="stable")[: int((found >= 0.5).sum()) + 1]
    return np.array(effects)[kept], np.array(chances)[kept], variance()


def _single_effect(
    scores: Array, precision: Array, sizes: Array, log_prior: Array, noise: float
) -> tuple[Array, Array]:
    """One effect's mean coefficients, and the chance that it is each term."""
    squares = scores * scores / noise
    # The prior's width follows the strongest signal, so that a clear effect is hardly shrunk.
    ridge = sizes / max((squares / (precision + 0.1 * sizes)).max(), 16.0)
    shrunk = precision + ridge
    odds = log_prior + 0.5 * (squares / shrunk + np.log(ridge / shrunk))
    top = max(odds.max(), 0.0)
    chance = np.exp(np.maximum(odds - top, -60))
    chance /= chance.sum() + np.exp(-top)
    return chance * scores / shrunk, chance
