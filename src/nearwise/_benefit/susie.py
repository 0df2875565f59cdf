"""Bayesian regression as a sum of single effects (SuSiE), over a dense ridge.

Each single effect is one term out of many, and is averaged over which term it might be, or none.
So a step is averaged over where it might lie, and a pattern that chance explains adds next to
nothing.
"""

from typing import NamedTuple

import numpy as np

from nearwise._benefit.kriging import ridge_likelihoods
from nearwise._utils.types import Array

_MOST_EFFECTS, _NEW_EFFECTS = 24, 6  # in all, and in one call
_SWEEPS = 3
_RIDGES = np.append(np.geomspace(1e-6, 10, 29), np.inf)  # as shares of the total weight


class Posterior(NamedTuple):
    """The posterior mean, split into its parts."""

    effects: Array  # (n_effects, n_terms) coefficients of each single effect
    inclusion: Array  # (n_effects, n_terms) the probability that the effect is this term
    coefficients: Array  # (n_terms,) the effects, the dense part and the free terms together
    noise: float  # variance of a row of weight 1


def fit_susie(
    gram: Array,
    log_prior: Array,
    effects: Array,
    blocks: tuple[slice, slice],
    freedom: int,
    noise: float | None,
) -> Posterior:
    """Improve ``effects`` by coordinate ascent, and add more while the data ask for them.

    ``gram`` is the weighted Gram matrix of the terms, the constant first, and then the target. The
    first of the ``blocks`` of terms has no penalty, and the second has a ridge besides its part in
    the single effects. A ``noise`` of None is estimated, with these degrees of ``freedom``.
    """
    (free, dense), total_weight, ridge = blocks, gram[0, 0], np.inf
    gram, to_free = _integrate_out(gram, free, 1e-9 * total_weight)
    # The floor keeps a term that few rows show from taking a huge coefficient.
    sizes = np.diag(gram)[:-1] + 0.02 * total_weight
    if len(effects):  # the likeliest ridge for what they leave
        contrast, ridges = np.append(-effects.sum(axis=0), 1), _RIDGES * total_weight
        left, (values, vectors) = gram @ contrast, np.linalg.eigh(gram[dense, dense])
        scores = left[dense] @ vectors
        fits = ridge_likelihoods(values, scores, contrast @ left, freedom, ridges, noise)
        ridge = ridges[np.argmax(fits + 1.5 * np.isinf(ridges))]
    gram, to_dense = _integrate_out(gram, dense, ridge)
    effects, inclusion, noise = _ascend(gram, sizes, log_prior, effects, freedom, noise)
    coefficients = effects.sum(axis=0)
    for block, regression in ((dense, to_dense), (free, to_free)):
        coefficients[block] += regression @ np.append(-coefficients, 1)
    return Posterior(effects, inclusion, coefficients, noise)


def _integrate_out(gram: Array, block: slice, ridge: float) -> tuple[Array, Array]:
    """What a ridge regression on ``block`` leaves of the Gram matrix, and that regression."""
    rows = gram[block]
    if np.isinf(ridge):
        return gram, np.zeros_like(rows)
    regression = np.linalg.solve(rows[:, block] + ridge * np.eye(len(rows)), rows)
    return gram - rows.T @ regression, regression


def _ascend(
    gram: Array, sizes: Array, log_prior: Array, start: Array, freedom: int, noise: float | None
) -> tuple[Array, Array, float]:
    products, target, total = gram[:-1, :-1], gram[-1, :-1], max(gram[-1, -1], 1e-30)
    precision = np.maximum(np.diag(products), 0.0) + 1e-9 * sizes
    most = min(len(start) + _NEW_EFFECTS, _MOST_EFFECTS, max(freedom // 8, 1))
    effects, inclusion = np.zeros((2, most, len(target)))
    effects[: len(start)], count = start, len(start)
    scores = target - products @ start.sum(axis=0)

    def variance() -> float:
        left = total - (target + scores) @ effects.sum(axis=0)
        return noise or max(left, 1e-8 * total) / max(freedom - 2 * count, 1)

    for _ in range(_SWEEPS):
        for at in range(most):
            if 0 < at == count and inclusion[at - 1].sum() < 0.5:
                break
            count, level = max(count, at + 1), variance()
            scores += products @ effects[at]
            squares = scores * scores / level
            # The prior's width follows the strongest signal, so a clear effect is hardly shrunk.
            ridge = sizes / max((squares / (precision + 0.1 * sizes)).max(), 16.0)
            shrunk = precision + ridge
            odds = log_prior + 0.5 * (squares / shrunk + np.log(ridge / shrunk))
            inclusion[at] = np.exp(np.maximum(odds - np.logaddexp.reduce(odds, initial=0.0), -60))
            effects[at] = inclusion[at] * scores / shrunk
            scores -= products @ effects[at]
    # Two effects that found nothing would count the same faint pattern twice.
    found = inclusion[:count].sum(axis=1)
    kept = np.argsort(-found, kind="stable")[: int((found >= 0.5).sum()) + 1]
    return effects[kept], inclusion[kept], variance()
